/* A small thread pool for apps that have none. Compile and link with -pthread.
 *
 *   convc_pool* pool = convc_create_pool(4);
 *   convc_use_pool(&context, pool);
 *   ...
 *   convc_destroy_pool(pool);
 *
 * It serves one run at a time. The calling thread is one of its threads. The others spin briefly
 * between the steps of a run, and sleep between runs.
 */
#ifndef CONVC_POOL_H
#define CONVC_POOL_H

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "convc.h"

/* Looks of an idle thread before it yields its core, and before it sleeps: about a millisecond. */
enum { CONVC_POOL_SPINS = 1 << 10, CONVC_POOL_YIELDS = 1 << 11 };

typedef struct convc_pool_thread {
  struct convc_pool* pool;
  pthread_t handle;
  int index;
  /* Set by the caller, and cleared by whoever takes the task. */
  int offered;
  char own_cache_line[128];
} convc_pool_thread;

typedef struct convc_pool {
  int threads;
  convc_pool_thread* helpers; /* from index 1 */
  convc_task task;
  void* argument;
  int unfinished, sleepers, stopping;
  pthread_mutex_t lock;
  pthread_cond_t wake;
} convc_pool;

static inline void convc_pool_pause(int looks) {
  if (looks >= CONVC_POOL_SPINS) {
    sched_yield();
    return;
  }
#if defined(__x86_64__)
  __asm__ volatile("pause");
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static inline int convc_pool_take(convc_pool* pool, convc_pool_thread* thread) {
  if (!__atomic_load_n(&thread->offered, __ATOMIC_RELAXED) ||
      !__atomic_exchange_n(&thread->offered, 0, __ATOMIC_ACQUIRE)) {
    return 0;
  }
  pool->task(pool->argument, thread->index);
  __atomic_fetch_sub(&pool->unfinished, 1, __ATOMIC_RELEASE);
  return 1;
}

static inline void* convc_pool_serve(void* argument) {
  convc_pool_thread* self = (convc_pool_thread*)argument;
  convc_pool* pool = self->pool;
  for (int looks = 0;;) {
    if (convc_pool_take(pool, self)) looks = 0;
    convc_pool_pause(looks);
    if (++looks < CONVC_POOL_SPINS + CONVC_POOL_YIELDS) continue;
    looks = 0;
    pthread_mutex_lock(&pool->lock);
    __atomic_fetch_add(&pool->sleepers, 1, __ATOMIC_SEQ_CST);
    if (!pool->stopping && !__atomic_load_n(&self->offered, __ATOMIC_SEQ_CST)) {
      pthread_cond_wait(&pool->wake, &pool->lock);
    }
    __atomic_fetch_sub(&pool->sleepers, 1, __ATOMIC_SEQ_CST);
    const int stopping = pool->stopping;
    pthread_mutex_unlock(&pool->lock);
    if (stopping) return NULL;
  }
}

static inline void convc_pool_parallel_for(void* context_pool, int count, convc_task task,
                                           void* argument) {
  convc_pool* pool = (convc_pool*)context_pool;
  const int shared = count < pool->threads ? count : pool->threads;
  if (count < 1) return;
  pool->task = task;
  pool->argument = argument;
  __atomic_store_n(&pool->unfinished, shared - 1, __ATOMIC_RELAXED);
  for (int i = 1; i < shared; ++i) __atomic_store_n(&pool->helpers[i].offered, 1, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&pool->sleepers, __ATOMIC_SEQ_CST)) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
  }
  task(argument, 0);
  for (int i = shared; i < count; ++i) task(argument, i);
  /* A thread that has not woken yet is not waited for. */
  for (int i = 1; i < shared; ++i) convc_pool_take(pool, &pool->helpers[i]);
  for (int looks = 0; __atomic_load_n(&pool->unfinished, __ATOMIC_ACQUIRE);) {
    convc_pool_pause(looks);
    if (looks < CONVC_POOL_SPINS) ++looks;
  }
}

static inline void convc_destroy_pool(convc_pool* pool) {
  if (!pool) return;
  pthread_mutex_lock(&pool->lock);
  pool->stopping = 1;
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->lock);
  for (int i = 1; i < pool->threads; ++i) pthread_join(pool->helpers[i].handle, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->lock);
  free(pool);
}

/* NULL if the threads cannot be started. */
static inline convc_pool* convc_create_pool(int threads) {
  if (threads < 1) threads = 1;
  convc_pool* pool =
      (convc_pool*)calloc(1, sizeof(convc_pool) + (size_t)threads * sizeof(convc_pool_thread));
  if (!pool) return NULL;
  pool->helpers = (convc_pool_thread*)(void*)(pool + 1);
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->wake, NULL);
  for (pool->threads = 1; pool->threads < threads; ++pool->threads) {
    convc_pool_thread* helper = &pool->helpers[pool->threads];
    helper->pool = pool;
    helper->index = pool->threads;
    if (pthread_create(&helper->handle, NULL, convc_pool_serve, helper) != 0) {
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
