/* The threads, locks and atomics under pool.h. Apps use only that. */
#ifndef CONVC_POOL_SYSTEM_H
#define CONVC_POOL_SYSTEM_H

#if defined(_WIN32)
#ifndef NOMINMAX
#define NOMINMAX
#endif
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>

typedef HANDLE convc_pool_handle;
typedef DWORD convc_pool_result;
typedef struct convc_pool_gate {
  SRWLOCK lock;
  CONDITION_VARIABLE wake;
} convc_pool_gate;

#define convc_pool_start(handle, serve, argument) \
  ((*(handle) = CreateThread(NULL, 0, serve, argument, 0, NULL)) != NULL)
#define convc_pool_join(handle) (WaitForSingleObject(handle, INFINITE), CloseHandle(handle))
#define convc_pool_yield() SwitchToThread()
#define convc_pool_relax() YieldProcessor()
#define convc_pool_cores() ((long)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS))
#define convc_pool_process() 0L
#define convc_pool_create_gate(gate) \
  (InitializeSRWLock(&(gate)->lock), InitializeConditionVariable(&(gate)->wake))
#define convc_pool_destroy_gate(gate) ((void)(gate))
#define convc_pool_lock(gate) AcquireSRWLockExclusive(&(gate)->lock)
#define convc_pool_unlock(gate) ReleaseSRWLockExclusive(&(gate)->lock)
#define convc_pool_wait(gate) SleepConditionVariableSRW(&(gate)->wake, &(gate)->lock, INFINITE, 0)
#define convc_pool_wake_all(gate) WakeAllConditionVariable(&(gate)->wake)

/* These keep the strictest order, whichever is asked for. */
static inline int convc_pool_load(const volatile int* at) {
  const int value = *at;
  MemoryBarrier();
  return value;
}
#define CONVC_POOL_LOAD(at, order) convc_pool_load(at)
#define CONVC_POOL_EXCHANGE(at, value, order) InterlockedExchange((volatile LONG*)(at), value)
#define CONVC_POOL_STORE(at, value, order) CONVC_POOL_EXCHANGE(at, value, order)
#define CONVC_POOL_ADD(at, value, order) InterlockedExchangeAdd((volatile LONG*)(at), value)

#else
#define CONVC_POOL_LOAD(at, order) __atomic_load_n(at, __ATOMIC_##order)
#define CONVC_POOL_EXCHANGE(at, value, order) __atomic_exchange_n(at, value, __ATOMIC_##order)
#define CONVC_POOL_STORE(at, value, order) __atomic_store_n(at, value, __ATOMIC_##order)
#define CONVC_POOL_ADD(at, value, order) __atomic_fetch_add(at, value, __ATOMIC_##order)
typedef void* convc_pool_result;

#if defined(__x86_64__)
#define convc_pool_relax() __asm__ volatile("pause")
#elif defined(__aarch64__)
#define convc_pool_relax() __asm__ volatile("yield")
#else
#define convc_pool_relax() ((void)0)
#endif

/* The cores that a new thread may run on, or less than 1 where the system does not say. */
#if defined(__wasm__)
#define convc_pool_process() 0L
#define convc_pool_cores() 0L
#else
#include <unistd.h>

#define convc_pool_process() ((long)getpid())
#if defined(__linux__)
/* <sched.h> declares it only for apps that define _GNU_SOURCE. */
int convc_pool_affinity(int thread, size_t size, unsigned long* mask) __asm__("sched_getaffinity");

static inline long convc_pool_cores(void) {
  unsigned long mask[128] = {0};
  long cores = 0;
  convc_pool_affinity(0, sizeof mask, mask);
  for (size_t i = 0; i < sizeof mask / sizeof mask[0]; ++i) cores += __builtin_popcountl(mask[i]);
  return cores;
}
#elif defined(_SC_NPROCESSORS_ONLN)
#define convc_pool_cores() sysconf(_SC_NPROCESSORS_ONLN)
#else
#define convc_pool_cores() 0L
#endif
#endif

#if defined(__wasm__) && !defined(_REENTRANT)
/* Without -pthread no thread starts, so a pool can have only the caller. */
typedef int convc_pool_handle;
typedef int convc_pool_gate;

#define convc_pool_start(handle, serve, argument) ((void)(serve), 0)
#define convc_pool_join(handle) ((void)(handle))
#define convc_pool_yield() ((void)0)
#define convc_pool_create_gate(gate) ((void)(gate))
#define convc_pool_destroy_gate(gate) ((void)(gate))
#define convc_pool_lock(gate) ((void)(gate))
#define convc_pool_unlock(gate) ((void)(gate))
#define convc_pool_wait(gate) ((void)(gate))
#define convc_pool_wake_all(gate) ((void)(gate))

#else
#include <pthread.h>
#include <sched.h>

typedef pthread_t convc_pool_handle;
typedef struct convc_pool_gate {
  pthread_mutex_t lock;
  pthread_cond_t wake;
} convc_pool_gate;

#define convc_pool_start(handle, serve, argument) \
  (pthread_create(handle, NULL, serve, argument) == 0)
#define convc_pool_join(handle) pthread_join(handle, NULL)
#define convc_pool_yield() sched_yield()
#define convc_pool_create_gate(gate) \
  (pthread_mutex_init(&(gate)->lock, NULL), pthread_cond_init(&(gate)->wake, NULL))
#define convc_pool_destroy_gate(gate) \
  (pthread_cond_destroy(&(gate)->wake), pthread_mutex_destroy(&(gate)->lock))
#define convc_pool_lock(gate) pthread_mutex_lock(&(gate)->lock)
#define convc_pool_unlock(gate) pthread_mutex_unlock(&(gate)->lock)
#define convc_pool_wait(gate) pthread_cond_wait(&(gate)->wake, &(gate)->lock)
#define convc_pool_wake_all(gate) pthread_cond_broadcast(&(gate)->wake)

#endif
#endif
#endif
