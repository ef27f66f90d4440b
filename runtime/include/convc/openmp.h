/* Runs kernels on OpenMP's threads. Compile and link with -fopenmp, and set
 *
 *   context.threads = 4;
 *   context.parallel_for = convc_openmp_parallel_for;
 */
#ifndef CONVC_OPENMP_H
#define CONVC_OPENMP_H

#include "convc.h"

static inline void convc_openmp_parallel_for(void* pool, int count, convc_task task,
                                             void* argument) {
  (void)pool;
#pragma omp parallel for num_threads(count) schedule(static, 1)
  for (int index = 0; index < count; ++index) task(argument, index);
}

#endif
