/* Gives a pipeline its scratch memory, and spreads its tasks over the caller's threads. */
#include "float_mode.h"
#include "runtime.h"

typedef struct task_queue {
  const convc_rt_worker* parent;
  int (*task)(void*, int, uint8_t*);
  uint8_t* closure;
  int first, count, workers;
  int failure;
  uint64_t float_mode; /* the caller's, so that it does not matter which thread takes a task */
} task_queue;

/* Each worker's share of the tasks begins with this count of those already taken. */
static int* taken_tasks(const task_queue* queue, int worker) {
  const convc_rt_worker* parent = queue->parent;
  return (int*)(void*)(parent->tasks_scratch + (size_t)worker * parent->task_scratch);
}

/* A worker starts on its own contiguous share, whose data it has in cache from the last run and
 * its previous task, and then helps the others. */
static void work(void* argument, int index) {
  task_queue* queue = (task_queue*)argument;
  convc_rt_worker worker = {(uint8_t*)taken_tasks(queue, index) + CONVC_RT_ALIGNMENT, NULL, 0,
                            NULL};
  const uint64_t own_mode = convc_rt_swap_float_mode(queue->float_mode);
  for (int visited = 0; visited < queue->workers; ++visited) {
    const int share = (index + visited) % queue->workers;
    const int begin = (int)((int64_t)queue->count * share / queue->workers);
    const int end = (int)((int64_t)queue->count * (share + 1) / queue->workers);
    int* taken = taken_tasks(queue, share);
    while (__atomic_load_n(taken, __ATOMIC_RELAXED) < end - begin) {
      const int task = begin + __atomic_fetch_add(taken, 1, __ATOMIC_RELAXED);
      if (task >= end) break;
      const int failure = queue->task(&worker, queue->first + task, queue->closure);
      if (failure) __atomic_store_n(&queue->failure, failure, __ATOMIC_RELAXED);
    }
  }
  convc_rt_swap_float_mode(own_mode);
}

CONVC_RT_SHARED void* convc_rt_scratch(void* worker, uint64_t offset) {
  return ((convc_rt_worker*)worker)->scratch + offset;
}

CONVC_RT_SHARED int convc_rt_parallel_for(void* worker, int (*task)(void*, int, uint8_t*),
                                          int first, int count, uint8_t* closure) {
  convc_rt_worker* parent = (convc_rt_worker*)worker;
  const convc_context* context = parent->context;
  task_queue queue = {parent, task, closure, first, count, 1, 0, 0};
  if (context && context->parallel_for) {
    queue.workers = context->threads < count ? context->threads : count;
  }
  if (queue.workers > 1) {
    queue.float_mode = convc_rt_float_mode();
    for (int i = 0; i < queue.workers; ++i) *taken_tasks(&queue, i) = 0;
    context->parallel_for(context->pool, queue.workers, work, &queue);
    return queue.failure;
  }
  convc_rt_worker only = *parent;
  if (context) only.scratch = parent->tasks_scratch + CONVC_RT_ALIGNMENT;
  only.context = NULL;
  for (int i = 0; i < count && !queue.failure; ++i) queue.failure = task(&only, first + i, closure);
  return queue.failure;
}
