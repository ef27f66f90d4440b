/* Runs a whole model on host arrays: copies them to the device, enqueues, and waits for the
 * outputs.
 *
 * A model's weights are always its own, so one prepared copy on the default queue serves every
 * caller. The caller's prepared memory only holds that copy, which goes with the last hold. */
#include <stdlib.h>
#include <string.h>

#include "../model/device_hold.h"
#include "loaded.h"

static void release_hold(void* owner) {
  convc_rt_host_calls* calls = (convc_rt_host_calls*)owner;
  convc_rt_begin_host_call();
  if (--calls->holds == 0) {
    convc_opencl_release_model(calls->loaded);
    calls->loaded = NULL;
  }
  convc_rt_end_host_call();
}

CONVC_RT_COMMON const convc_opencl_model* convc_opencl_model_of(const void* prepared) {
  convc_rt_device_hold hold = {0, NULL, NULL, NULL};
  if (prepared) memcpy(&hold, prepared, sizeof hold);
  return hold.on_device ? *hold.on_device : NULL;
}

CONVC_RT_SHARED convc_status convc_rt_device_prepare(const convc_rt_model* model,
                                                     const void* weights, size_t weights_size,
                                                     void* memory, size_t size) {
  const char* name = model->described->name;
  convc_rt_host_calls* calls = model->host_calls;
  convc_rt_queue queue;
  convc_status status = convc_rt_check_memory(name, memory, size, CONVC_RT_ALIGNMENT);
  if (status == CONVC_OK) status = convc_rt_check_weights(model, weights, weights_size);
  if (status == CONVC_OK) status = convc_rt_resolve_queue(name, NULL, &queue);
  if (status != CONVC_OK) return status;
  convc_rt_begin_host_call();
  const convc_rt_loaded_model* last = (const convc_rt_loaded_model*)calls->loaded;
  if (!last || last->queue.handle != queue.handle) {
    convc_opencl_release_model(calls->loaded);
    status = convc_rt_prepare_model_on(NULL, model, weights, weights_size, &calls->loaded);
  }
  if (status == CONVC_OK) {
    const convc_rt_device_hold hold = {model->identity, release_hold, calls, &calls->loaded};
    memcpy(memory, &hold, sizeof hold);
    ++calls->holds;
  }
  convc_rt_end_host_call();
  return status;
}

/* All that a run needs is on the device, so the host's memory is only a token. */
CONVC_RT_SHARED size_t convc_rt_device_prepared_size(const convc_rt_model* model) {
  (void)model;
  return CONVC_RT_ALIGNMENT;
}

CONVC_RT_SHARED size_t convc_rt_device_memory(const convc_rt_model* model, int64_t* computed,
                                              const convc_dims* inputs, int threads) {
  const convc_rt_pass pass = {model, NULL, computed, threads, NULL, NULL, NULL, NULL, NULL, NULL};
  if (convc_rt_compute_sizes(model, computed, inputs, sizeof *inputs) != CONVC_OK) return 0;
  return CONVC_RT_ALIGNMENT + (size_t)convc_rt_value(&pass, model->arena_size);
}

CONVC_RT_SHARED size_t convc_rt_device_workspace_size(const convc_rt_model* model,
                                                      int64_t* computed, const convc_dims* inputs,
                                                      int threads) {
  return convc_rt_device_memory(model, computed, inputs, threads) > 0 ? CONVC_RT_ALIGNMENT : 0;
}

static convc_status copy_and_run_model(convc_rt_loaded_model* self, const convc_array* inputs,
                                       convc_array* outputs) {
  convc_opencl_array* arrays = self->ports;
  const convc_model* described = self->handle.model;
  const int input_count = described->input_count;
  const convc_rt_pass pass = {self->model, NULL,   self->computed, 1,    NULL,
                              NULL,        inputs, outputs,        NULL, NULL};
  convc_status status = convc_rt_accept_arrays(&pass);
  for (int i = 0; i < input_count + described->output_count && status == CONVC_OK; ++i) {
    const convc_array* host = i < input_count ? &inputs[i] : &outputs[i - input_count];
    status = convc_rt_grow(self, &self->copies[i], convc_array_bytes(host));
    const convc_opencl_array array = {self->copies[i].buffer, 0, host->dtype, host->dims};
    arrays[i] = array;
    if (status == CONVC_OK && i < input_count)
      status = convc_rt_write_buffer(described->name, &self->queue, array.buffer, host->data,
                                     convc_array_bytes(host));
  }
  if (status != CONVC_OK) return status;
  status = convc_opencl_enqueue_model(&self->handle, arrays, arrays + input_count);
  if (status == CONVC_ERROR_BUFFER_TOO_SMALL)
    convc_values_of_thread()->needed_workspace = CONVC_RT_ALIGNMENT;
  for (int i = 0; i < described->output_count; ++i) outputs[i].dims = self->output_dims[i];
  for (int i = 0; i < described->output_count && status == CONVC_OK; ++i) {
    const size_t bytes = convc_array_bytes(&outputs[i]);
    const int error = bytes == 0 ? 0
                                 : convc_rt_cl.EnqueueReadBuffer(
                                       self->queue.handle, arrays[input_count + i].buffer, 1, 0,
                                       bytes, outputs[i].data, 0, NULL, NULL);
    status = convc_rt_driver_status(described->name, error, "running it");
  }
  return status == CONVC_OK ? convc_opencl_check_run(&self->handle) : status;
}

CONVC_RT_SHARED convc_status convc_rt_device_run(const convc_rt_model* model,
                                                 const int64_t* computed,
                                                 const convc_context* context, const void* prepared,
                                                 const convc_array* inputs, convc_array* outputs,
                                                 const convc_observer* observer,
                                                 convc_rt_tile* tile) {
  (void)computed;
  (void)context;
  const convc_rt_host_calls* calls = model->host_calls;
  const char* name = model->described->name;
  if (!prepared)
    return convc_rt_fail(name, CONVC_ERROR_NULL_POINTER, "the prepared memory is null");
  convc_rt_begin_host_call();
  convc_rt_loaded_model* self = (convc_rt_loaded_model*)calls->loaded;
  convc_status status = CONVC_OK;
  if (self && memcmp(prepared, &model->identity, sizeof model->identity) == 0) {
    self->observer = observer;
    self->tile = tile;
    status = copy_and_run_model(self, inputs, outputs);
  } else {
    status =
        convc_rt_fail(name, CONVC_ERROR_PACKED_WEIGHTS,
                      "the memory was not prepared for this model; fill it with %s_prepare", name);
  }
  convc_rt_end_host_call();
  return status;
}
