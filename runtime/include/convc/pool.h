/* A small thread pool for apps that have none. Except on Windows, compile and link with -pthread.
 *
 *   convc_pool* pool = convc_create_pool(4);
 *   convc_use_pool(&context, pool);
 *   ...
 *   convc_destroy_pool(pool);
 *
 * It serves one run at a time. The calling thread is one of its threads. The others spin briefly
 * between the steps of a run, and sleep between runs. It has no more threads than cores, since one
 * that spins would keep another from its work. A forked child may use and destroy its parent's
 * pool, which there runs on the calling thread alone.
 */
#ifndef CONVC_POOL_H
#define CONVC_POOL_H

#include <stdlib.h>

#include "convc.h"
#include "pool_system.h"

/* Looks of an idle thread before it yields its core, and before it sleeps: about a millisecond. */
enum { CONVC_POOL_SPINS = 1 << 10, CONVC_POOL_YIELDS = 1 << 11 };

typedef struct convc_pool_thread {
  struct convc_pool* pool;
  convc_pool_handle handle;
  int index;
  /* Set by the caller, and cleared by whoever takes the task. */
  int offered;
  char own_cache_line[128];
} convc_pool_thread;

typedef struct convc_pool {
  int threads;                /* as asked for, and so the tasks that a step is cut into */
  int running;                /* the threads that share those, with the caller */
  long process;               /* the one that has the threads */
  convc_pool_thread* helpers; /* from index 1 */
  convc_task task;
  void* argument;
  int count, unfinished, sleepers, stopping;
  convc_pool_gate gate;
} convc_pool;

static inline void convc_pool_pause(int looks) {
  if (looks >= CONVC_POOL_SPINS) {
    convc_pool_yield();
  } else {
    convc_pool_relax();
  }
}

static inline void convc_pool_run_share(const convc_pool* pool, int thread) {
  for (int i = thread; i < pool->count; i += pool->running) pool->task(pool->argument, i);
}

static inline int convc_pool_take(convc_pool* pool, convc_pool_thread* thread) {
  if (!CONVC_POOL_LOAD(&thread->offered, RELAXED) ||
      !CONVC_POOL_EXCHANGE(&thread->offered, 0, ACQUIRE)) {
    return 0;
  }
  convc_pool_run_share(pool, thread->index);
  CONVC_POOL_ADD(&pool->unfinished, -1, RELEASE);
  return 1;
}

static inline convc_pool_result convc_pool_serve(void* argument) {
  convc_pool_thread* self = (convc_pool_thread*)argument;
  convc_pool* pool = self->pool;
  for (int looks = 0;;) {
    if (convc_pool_take(pool, self)) looks = 0;
    convc_pool_pause(looks);
    if (++looks < CONVC_POOL_SPINS + CONVC_POOL_YIELDS) continue;
    looks = 0;
    convc_pool_lock(&pool->gate);
    CONVC_POOL_ADD(&pool->sleepers, 1, SEQ_CST);
    if (!pool->stopping && !CONVC_POOL_LOAD(&self->offered, SEQ_CST)) {
      convc_pool_wait(&pool->gate);
    }
    CONVC_POOL_ADD(&pool->sleepers, -1, SEQ_CST);
    const int stopping = pool->stopping;
    convc_pool_unlock(&pool->gate);
    if (stopping) return 0;
  }
}

static inline void convc_pool_parallel_for(void* context_pool, int count, convc_task task,
                                           void* argument) {
  convc_pool* pool = (convc_pool*)context_pool;
  const int shared = count < pool->running ? count : pool->running;
  if (count < 1) return;
  pool->task = task;
  pool->argument = argument;
  pool->count = count;
  CONVC_POOL_STORE(&pool->unfinished, shared - 1, RELAXED);
  for (int i = 1; i < shared; ++i) CONVC_POOL_STORE(&pool->helpers[i].offered, 1, SEQ_CST);
  /* In a forked child, the gate is as threads that are gone have left it. */
  if (CONVC_POOL_LOAD(&pool->sleepers, SEQ_CST) && pool->process == convc_pool_process()) {
    convc_pool_lock(&pool->gate);
    convc_pool_wake_all(&pool->gate);
    convc_pool_unlock(&pool->gate);
  }
  convc_pool_run_share(pool, 0);
  /* A thread that has not woken yet is not waited for. */
  for (int i = 1; i < shared; ++i) convc_pool_take(pool, &pool->helpers[i]);
  for (int looks = 0; CONVC_POOL_LOAD(&pool->unfinished, ACQUIRE);) {
    convc_pool_pause(looks);
    if (looks < CONVC_POOL_SPINS) ++looks;
  }
}

static inline void convc_destroy_pool(convc_pool* pool) {
  if (!pool) return;
  if (pool->process == convc_pool_process()) {
    convc_pool_lock(&pool->gate);
    pool->stopping = 1;
    convc_pool_wake_all(&pool->gate);
    convc_pool_unlock(&pool->gate);
    for (int i = 1; i < pool->running; ++i) convc_pool_join(pool->helpers[i].handle);
    convc_pool_destroy_gate(&pool->gate);
  }
  free(pool);
}

/* NULL if the threads cannot be started. */
static inline convc_pool* convc_create_pool(int threads) {
  if (threads < 1) threads = 1;
  const long cores = convc_pool_cores();
  const int running = cores > 0 && cores < threads ? (int)cores : threads;
  convc_pool* pool =
      (convc_pool*)calloc(1, sizeof(convc_pool) + (size_t)running * sizeof(convc_pool_thread));
  if (!pool) return NULL;
  pool->helpers = (convc_pool_thread*)(void*)(pool + 1);
  convc_pool_create_gate(&pool->gate);
  pool->threads = threads;
  pool->process = convc_pool_process();
  for (pool->running = 1; pool->running < running; ++pool->running) {
    convc_pool_thread* helper = &pool->helpers[pool->running];
    helper->pool = pool;
    helper->index = pool->running;
    if (!convc_pool_start(&helper->handle, convc_pool_serve, helper)) {
      convc_destroy_pool(pool);
      return NULL;
    }
  }
  return pool;
}

/* A NULL pool means the calling thread alone. */
static inline void convc_use_pool(convc_context* context, convc_pool* pool) {
  context->threads = pool ? pool->threads : 1;
  context->parallel_for = pool ? convc_pool_parallel_for : NULL;
  context->pool = pool;
}

#endif
