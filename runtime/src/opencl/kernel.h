/* What lies behind a convc_opencl_kernel. */
#ifndef CONVC_RT_OPENCL_KERNEL_H
#define CONVC_RT_OPENCL_KERNEL_H

#include "launch.h"

typedef struct convc_rt_prepared {
  convc_opencl_kernel handle;
  const convc_rt_layer* layer;
  const convc_rt_option* option;
  convc_rt_queue queue;
  convc_rt_limits limits; /* that the program was built for */
  cl_program program;
  convc_rt_entries entries;
  cl_mem buffers[CONVC_RT_OWN_BUFFERS];
  char failure[CONVC_RT_FAILURE_SIZE];
} convc_rt_prepared;

convc_status convc_rt_enqueue(convc_opencl_kernel* kernel, const convc_opencl_tensor* input,
                              const convc_opencl_tensor* residual,
                              const convc_opencl_tensor* output);

#endif
