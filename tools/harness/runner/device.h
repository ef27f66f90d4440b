/* Runs a kernel on resident data, as an OpenCL app would. */
#ifndef CONVC_RUNNER_DEVICE_H
#define CONVC_RUNNER_DEVICE_H

#include "buffer.h"
#include "convc/convc.h"

/* A tensor and the memory that it lies in. */
typedef struct tensor {
  convc_tensor view;
  buffer* memory;
} tensor;

/* Makes the request's device the default one, and names it in the reply. */
void use_device(const struct runner_request* request, struct runner_reply* reply);

/* Copies each tensor's whole region to the device, so that offsets, strides and poison carry over.
 * `residual` may be NULL. Times the kernel where `timing_seconds` is above 0. Says in the reply
 * which program ran. */
struct runner_timing run_resident(const convc_kernel* kernel, const void* packed,
                                  const tensor* input, const tensor* residual, const tensor* output,
                                  double timing_seconds, struct runner_reply* reply);

#endif
