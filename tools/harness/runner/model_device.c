#include "model_device.h"

#include <stdlib.h>

#include "buffer.h"
#include "convc/opencl_model.h"
#include "queue.h"
#include "timing.h"

typedef struct resident_steps {
  convc_opencl_model* prepared;
  const convc_opencl_array* arrays;
  int first, end;
} resident_steps;

static void enqueue(const void* argument) {
  const resident_steps* call = argument;
  check(call->prepared->enqueue_steps(call->prepared, call->arrays,
                                      call->arrays + call->prepared->model->input_count,
                                      call->first, call->end));
}

void time_on_device(const convc_model* model, const convc_array* arrays, double seconds,
                    struct model_reply* reply, double* step_seconds) {
  const int count = model->input_count + model->output_count;
  convc_opencl_array* resident = calloc((size_t)count, sizeof *resident);
  if (!resident) fail("the runner is out of memory");
  for (int i = 0; i < count; ++i) {
    const int64_t bytes = (int64_t)convc_array_bytes(&arrays[i]);
    const convc_tensor host =
        convc_dense_tensor(arrays[i].data, CONVC_U8, convc_make_shape(1, 1, 1, bytes));
    convc_opencl_tensor device = {0};
    if (bytes > 0) check(convc_opencl_allocate(NULL, host.dtype, host.shape, &device));
    if (bytes > 0) check(convc_opencl_upload(NULL, &host, &device));
    resident[i] = (convc_opencl_array){device.buffer, 0, arrays[i].dtype, arrays[i].dims};
  }
  resident_steps call = {NULL, resident, 0, model->step_count};
  check(model->prepare_opencl(NULL, NULL, 0, &call.prepared));
  reply->timing = time_calls(enqueue, finish_queue, &call, seconds);
  reply->launches = call.prepared->launches;
  reply->device_bytes = (int64_t)call.prepared->device_bytes;
  for (; call.first < model->step_count; ++call.first) {
    call.end = call.first + 1;
    step_seconds[call.first] =
        time_calls(enqueue, finish_queue, &call, seconds / model->step_count).median_seconds;
  }
  convc_opencl_release_model(call.prepared);
  for (int i = 0; i < count; ++i)
    convc_opencl_free(&(convc_opencl_tensor){.buffer = resident[i].buffer});
  free(resident);
}
