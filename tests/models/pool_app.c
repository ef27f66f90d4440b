/* Uses convc/pool.h across a fork, and with more threads than cores. */
#define _GNU_SOURCE
#include <dirent.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "convc/pool.h"

enum { TASKS = 7, HANG_SECONDS = 20 };

static void mark(void* marks, int index) {
  ++((int*)marks)[index];
}

static int runs_each_task_once(convc_pool* pool) {
  int marks[TASKS] = {0}, once = 0;
  convc_context context = {0};
  convc_use_pool(&context, pool);
  context.parallel_for(context.pool, TASKS, mark, marks);
  for (int i = 0; i < TASKS; ++i) once += marks[i] == 1;
  return context.threads == TASKS && once == TASKS;
}

static int thread_count(void) {
  int count = 0;
  DIR* folder = opendir("/proc/self/task");
  for (const struct dirent* entry; folder && (entry = readdir(folder));)
    count += entry->d_name[0] != '.';
  if (folder) closedir(folder);
  return count;
}

int main(void) {
  cpu_set_t all, one;
  sched_getaffinity(0, sizeof all, &all);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  convc_pool* pool = convc_create_pool(TASKS);
  printf("on one core: %d thread, tasks %d\n", thread_count(), runs_each_task_once(pool));
  convc_destroy_pool(pool);
  sched_setaffinity(0, sizeof all, &all);

  /* The worst moment to fork: the threads sleep, and the gate is locked. */
  pool = convc_create_pool(TASKS);
  while (CONVC_POOL_LOAD(&pool->sleepers, SEQ_CST) < thread_count() - 1) sched_yield();
  convc_pool_lock(&pool->gate);
  const pid_t child = fork();
  if (child == 0) {
    alarm(HANG_SECONDS);
    const int has_run = runs_each_task_once(pool);
    convc_destroy_pool(pool);
    _exit(!has_run);
  }
  convc_pool_unlock(&pool->gate);
  int status = -1;
  waitpid(child, &status, 0);
  printf("child's status: %d, parent's tasks %d\n", status, runs_each_task_once(pool));
  convc_destroy_pool(pool);
  return 0;
}
