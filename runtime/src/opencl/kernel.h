/* What lies behind a convc_opencl_kernel. */
#ifndef CONVC_RT_OPENCL_KERNEL_H
#define CONVC_RT_OPENCL_KERNEL_H

#include "driver.h"
#include "program.h"

enum { WEIGHTS_BUFFER, TERMS_BUFFER, OWN_BUFFERS = 2 + CONVC_RT_INTERMEDIATES };

typedef struct convc_rt_prepared {
  convc_opencl_kernel handle;
  const convc_rt_layer* layer;
  const convc_rt_program* description;
  convc_rt_queue queue;
  cl_program program;
  cl_kernel entries[CONVC_RT_MOST_STAGES][2]; /* for any images, and for aligned ones */
  cl_mem buffers[OWN_BUFFERS];
} convc_rt_prepared;

convc_status convc_rt_enqueue(convc_opencl_kernel* kernel, const convc_opencl_tensor* input,
                              const convc_opencl_tensor* residual,
                              const convc_opencl_tensor* output);

#endif
