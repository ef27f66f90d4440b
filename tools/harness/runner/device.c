#include "device.h"

#include <string.h>

#include "queue.h"
#include "timing.h"

enum { INPUT, RESIDUAL, OUTPUT, IMAGES };

typedef struct resident_call {
  convc_opencl_kernel* kernel;
  convc_opencl_tensor images[IMAGES];
} resident_call;

void use_device(const struct runner_request* request, struct runner_reply* reply) {
  memcpy(reply->device, use_queue_on(request->device)->name, sizeof reply->device);
}

static convc_tensor whole_region(const buffer* memory) {
  return convc_dense_tensor(memory->region, CONVC_U8,
                            convc_make_shape(1, 1, 1, (int64_t)memory->region_size));
}

static convc_opencl_tensor mirror(const tensor* host) {
  const convc_tensor region = whole_region(host->memory);
  convc_opencl_tensor device;
  check(convc_opencl_allocate(NULL, region.dtype, region.shape, &device));
  check(convc_opencl_upload(NULL, &region, &device));
  device.dtype = host->view.dtype;
  device.shape = host->view.shape;
  device.offset =
      (host->memory->data - host->memory->region) / (int64_t)convc_dtype_size(device.dtype);
  memcpy(device.strides, host->view.strides, sizeof device.strides);
  return device;
}

static void enqueue(const void* argument) {
  const resident_call* call = argument;
  const convc_opencl_tensor* residual = &call->images[RESIDUAL];
  check(convc_opencl_enqueue(call->kernel, &call->images[INPUT], residual->buffer ? residual : NULL,
                             &call->images[OUTPUT]));
}

struct runner_timing run_resident(const convc_kernel* kernel, const void* packed,
                                  const tensor* input, const tensor* residual, const tensor* output,
                                  double timing_seconds, struct runner_reply* reply) {
  resident_call call = {NULL, {mirror(input), {0}, mirror(output)}};
  if (residual) call.images[RESIDUAL] = mirror(residual);
  check(kernel->prepare(NULL, packed, &call.kernel));
  reply->plan_index = call.kernel->plan_index;
  copy_choice(&call.kernel->choice, &reply->choice);
  enqueue(&call);
  convc_tensor region = whole_region(output->memory);
  const convc_opencl_tensor written =
      convc_opencl_dense_tensor(call.images[OUTPUT].buffer, region.dtype, region.shape);
  check(convc_opencl_download(NULL, &written, &region));

  struct runner_timing timing = {0, 0, 0};
  if (timing_seconds > 0) timing = time_calls(enqueue, finish_queue, &call, timing_seconds);
  convc_opencl_release(call.kernel);
  for (int i = 0; i < IMAGES; ++i) convc_opencl_free(&call.images[i]);
  return timing;
}
