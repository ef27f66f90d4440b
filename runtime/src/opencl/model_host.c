/* Runs a whole model on host arrays: copies them to the device, enqueues, and waits for the
 * outputs.
 *
 * A model's weights are always its own, so one prepared copy on the default queue serves every
 * caller. The caller's prepared memory only holds that copy, which goes with the last hold. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "../model/device_hold.h"
#include "loaded_model.h"

static pthread_mutex_t one_model_at_a_time = PTHREAD_MUTEX_INITIALIZER;

static void release_hold(void* owner) {
  convc_rt_model_code* code = (convc_rt_model_code*)owner;
  pthread_mutex_lock(&one_model_at_a_time);
  if (--code->holds == 0) {
    convc_opencl_release_model(code->for_host_arrays);
    code->for_host_arrays = NULL;
  }
  pthread_mutex_unlock(&one_model_at_a_time);
}

CONVC_RT_PUBLIC const convc_opencl_model* convc_opencl_model_of(const void* prepared) {
  convc_rt_device_hold hold = {0, NULL, NULL, NULL};
  if (prepared) memcpy(&hold, prepared, sizeof hold);
  return hold.on_device ? *hold.on_device : NULL;
}

CONVC_RT_SHARED convc_status convc_rt_prepare_for_host(const convc_rt_model* model,
                                                       convc_rt_model_code* code,
                                                       const void* weights, size_t weights_size,
                                                       void* memory, size_t size) {
  const char* name = model->described->name;
  if (!memory)
    return convc_rt_fail_in(name, CONVC_ERROR_NULL_POINTER, "the memory to prepare is null");
  if (size < CONVC_RT_ALIGNMENT) {
    return convc_rt_fail_in(name, CONVC_ERROR_BUFFER_TOO_SMALL,
                            "the memory to prepare has %zu bytes, but the model needs %d", size,
                            CONVC_RT_ALIGNMENT);
  }
  convc_rt_queue queue;
  convc_status status = convc_rt_check_weights(model, weights, weights_size);
  if (status == CONVC_OK) status = convc_rt_resolve_queue(name, NULL, &queue);
  if (status != CONVC_OK) return status;
  pthread_mutex_lock(&one_model_at_a_time);
  const convc_rt_loaded_model* last = (const convc_rt_loaded_model*)code->for_host_arrays;
  if (!last || last->queue.handle != queue.handle) {
    convc_opencl_release_model(code->for_host_arrays);
    status = convc_rt_prepare_device_model(model, code, NULL, weights, weights_size,
                                           &code->for_host_arrays);
  }
  if (status == CONVC_OK) {
    const convc_rt_device_hold hold = {model->identity, release_hold, code, &code->for_host_arrays};
    memcpy(memory, &hold, sizeof hold);
    ++code->holds;
  }
  pthread_mutex_unlock(&one_model_at_a_time);
  return status;
}

/* What fits is known for sure only once it is built. */
CONVC_RT_SHARED int convc_rt_device_variant_index(const convc_rt_model* model,
                                                  const convc_rt_model_code* code) {
  cl_device_id device = NULL;
  convc_rt_limits limits;
  if (convc_rt_default_device(&device) != CONVC_OK ||
      convc_rt_device_limits(model->described->name, device, &limits) != CONVC_OK) {
    return -1;
  }
  pthread_mutex_lock(&one_model_at_a_time);
  const convc_rt_loaded_model* last = (const convc_rt_loaded_model*)code->for_host_arrays;
  const int index = last && last->queue.device == device
                        ? last->handle.variant_index
                        : convc_rt_variant_for(model, code, &limits);
  pthread_mutex_unlock(&one_model_at_a_time);
  return index;
}

static convc_status run_watched(convc_rt_loaded_model* self, const convc_opencl_array* arrays,
                                const convc_observer* observer) {
  const convc_model* described = self->handle.model;
  convc_status status = CONVC_OK;
  for (int i = 0; i < described->step_count && status == CONVC_OK; ++i) {
    const convc_rt_step* step = &self->own_steps[i];
    if (observer->before) observer->before(observer->user, i);
    status =
        convc_rt_enqueue_steps(&self->handle, arrays, arrays + described->input_count, i, i + 1);
    convc_part part;
    void* copy = NULL;
    if (status == CONVC_OK)
      status = convc_rt_download_access(self, step->first_access + step->read_count, &part, &copy);
    if (status == CONVC_OK && observer->after) observer->after(observer->user, i, &part);
    free(copy);
  }
  return status;
}

static convc_status copy_and_run_model(convc_rt_loaded_model* self, const convc_array* inputs,
                                       convc_array* outputs, const convc_observer* observer,
                                       convc_opencl_array* arrays) {
  const convc_model* described = self->handle.model;
  const int input_count = described->input_count;
  const convc_rt_pass pass = {self->model, NULL,   self->computed, 1,   NULL,
                              NULL,        inputs, outputs,        NULL};
  convc_status status = convc_rt_compute_sizes(self->model, self->computed,
                                               inputs ? &inputs->dims : NULL, sizeof *inputs);
  if (status == CONVC_OK) status = convc_rt_check_arrays(&pass);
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
  status = observer ? run_watched(self, arrays, observer)
                    : convc_opencl_enqueue_model(&self->handle, arrays, arrays + input_count);
  for (int i = 0; i < described->output_count && status == CONVC_OK; ++i) {
    const size_t bytes = convc_array_bytes(&outputs[i]);
    const int error = bytes == 0 ? 0
                                 : convc_rt_cl.EnqueueReadBuffer(
                                       self->queue.handle, arrays[input_count + i].buffer, 1, 0,
                                       bytes, outputs[i].data, 0, NULL, NULL);
    status = convc_rt_driver_status(described->name, error, "running it");
  }
  return status == CONVC_OK ? convc_rt_check_device_run(&self->handle) : status;
}

CONVC_RT_SHARED convc_status convc_rt_run_for_host(const convc_rt_model* model,
                                                   const convc_rt_model_code* code,
                                                   const void* prepared, const convc_array* inputs,
                                                   convc_array* outputs,
                                                   const convc_observer* observer) {
  const convc_model* described = model->described;
  const char* name = described->name;
  if (!prepared || !outputs || (!inputs && described->input_count > 0)) {
    return convc_rt_fail_in(name, CONVC_ERROR_NULL_POINTER, "%s null",
                            !prepared  ? "the prepared memory is"
                            : !outputs ? "outputs are"
                                       : "inputs are");
  }
  convc_opencl_array* arrays = (convc_opencl_array*)calloc(
      (size_t)described->input_count + (size_t)described->output_count, sizeof *arrays);
  if (!arrays) return convc_rt_driver_status(name, CL_OUT_OF_HOST_MEMORY, "running it");
  pthread_mutex_lock(&one_model_at_a_time);
  const convc_status status =
      code->for_host_arrays && memcmp(prepared, &model->identity, sizeof model->identity) == 0
          ? copy_and_run_model((convc_rt_loaded_model*)code->for_host_arrays, inputs, outputs,
                               observer, arrays)
          : convc_rt_fail_in(name, CONVC_ERROR_PACKED_WEIGHTS,
                             "the memory was not prepared for this model; fill it with %s_prepare",
                             name);
  pthread_mutex_unlock(&one_model_at_a_time);
  free(arrays);
  return status;
}
