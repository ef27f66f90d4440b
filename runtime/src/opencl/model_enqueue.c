/* Checks a whole model's arrays, and enqueues its steps. */
#include <stdlib.h>
#include <string.h>

#include "loaded.h"

static convc_status check_port(const convc_rt_loaded_model* self, int index) {
  const convc_model* described = self->handle.model;
  const int inputs = described->input_count;
  const char* port =
      (index < inputs ? described->inputs[index] : described->outputs[index - inputs]).name;
  const convc_opencl_array* array = &self->ports[index];
  const size_t bytes = convc_array_bytes(&self->views[index]),
               element = convc_dtype_size(array->dtype);
  if (bytes == 0) return CONVC_OK;
  size_t room = 0;
  const convc_status status =
      convc_rt_buffer_size(described->name, port, &self->queue, array->buffer, &room);
  if (status != CONVC_OK) return status;
  if (array->offset < 0 || bytes > room || (uint64_t)array->offset > (room - bytes) / element) {
    return convc_rt_fail(described->name, CONVC_ERROR_BUFFER_TOO_SMALL,
                         "\"%.1024s\" takes %zu bytes from element %lld on, but its buffer has %zu",
                         port, bytes, (long long)array->offset, room);
  }
  void* host_memory = NULL;
  convc_rt_cl.GetMemObjectInfo(array->buffer, CL_MEM_HOST_PTR, sizeof(void*), &host_memory, NULL);
  if (((uintptr_t)host_memory | (size_t)array->offset * element) % CONVC_RT_DEVICE_ALIGNMENT == 0)
    return CONVC_OK;
  return convc_rt_fail(described->name, CONVC_ERROR_ALIGNMENT,
                       "\"%.1024s\" does not begin at a multiple of %d bytes", port,
                       CONVC_RT_DEVICE_ALIGNMENT);
}

static convc_status take_ports(convc_rt_loaded_model* self, const convc_opencl_array* inputs,
                               const convc_opencl_array* outputs) {
  const convc_model* described = self->handle.model;
  const int count = described->input_count + described->output_count;
  if (!outputs || (!inputs && described->input_count > 0)) {
    return convc_rt_fail(described->name, CONVC_ERROR_NULL_POINTER, "%s are null",
                         outputs ? "inputs" : "outputs");
  }
  for (int i = 0; i < count; ++i) {
    const convc_opencl_array given =
        i < described->input_count ? inputs[i] : outputs[i - described->input_count];
    convc_array* view = &self->views[i];
    if (memcmp(view->dims.sizes, given.dims.sizes, sizeof given.dims.sizes) != 0) ++self->changes;
    view->data = convc_rt_place_port(self, i, given);
    view->dtype = given.dtype;
    view->dims = given.dims;
  }
  const convc_rt_pass pass = convc_rt_device_pass(self);
  convc_status status = convc_rt_accept_arrays(&pass);
  for (int i = 0; i < count && status == CONVC_OK; ++i) status = check_port(self, i);
  if (status != CONVC_OK) return status;
  return convc_rt_grow(self, &self->arena, (size_t)convc_rt_value(&pass, self->model->arena_size));
}

CONVC_RT_SHARED convc_status convc_rt_download_access(convc_rt_loaded_model* self, int access,
                                                      convc_part* part, void** copy) {
  const convc_rt_pass pass = convc_rt_device_pass(self);
  convc_rt_locate(&pass, &self->variant.accesses[access], NULL, part);
  if (convc_rt_is_empty(&pass, &self->variant.accesses[access])) return CONVC_OK;
  const int64_t element = (int64_t)convc_dtype_size(part->dtype);
  int64_t range[2] = {0, element};
  for (int axis = 0; axis < part->whole.rank; ++axis)
    range[part->strides[axis] > 0] += part->strides[axis] * (part->sizes[axis] - 1) * element;
  size_t offset = 0;
  cl_mem buffer = convc_rt_buffer_at(self, (const uint8_t*)part->data + range[0], &offset);
  const size_t bytes = (size_t)(range[1] - range[0]);
  *copy = malloc(bytes);
  const int error = !*copy ? CL_OUT_OF_HOST_MEMORY
                           : convc_rt_cl.EnqueueReadBuffer(self->queue.handle, buffer, 1, offset,
                                                           bytes, *copy, 0, NULL, NULL);
  if (!error) part->data = (const uint8_t*)*copy - range[0];
  return convc_rt_driver_status(self->handle.model->name, error, "reading a tensor");
}

static convc_status check_indices(convc_opencl_model* prepared) {
  convc_rt_loaded_model* self = (convc_rt_loaded_model*)prepared;
  const convc_rt_pass pass = convc_rt_device_pass(self);
  convc_status status = CONVC_OK;
  for (int i = 0; self->has_run && i < prepared->model->step_count && status == CONVC_OK; ++i) {
    const convc_rt_step* step = &self->own_steps[i];
    if (!step->indexer) continue;
    convc_part indices;
    void* copy = NULL;
    status = convc_rt_download_access(self, step->first_access + step->read_count, &indices, &copy);
    if (status == CONVC_OK) status = convc_rt_check_indices(&pass, step, &indices);
    free(copy);
  }
  return status;
}

/* Only the host can pack, so weights that come at run time go there and back. */
static convc_status pack_given_weights(convc_rt_loaded_model* self, convc_rt_loaded_step* step) {
  const int64_t bias = step->packing->bias;
  convc_part raw;
  void* copy = NULL;
  convc_status status = convc_rt_download_access(self, step->packing->raw_access, &raw, &copy);
  if (status == CONVC_OK)
    status =
        convc_rt_upload_layer(self, step, raw.data, bias < 0 ? NULL : self->host_constants + bias);
  free(copy);
  return status;
}

static convc_status enqueue_steps(convc_opencl_model* prepared, const convc_opencl_array* inputs,
                                  const convc_opencl_array* outputs, int first, int end) {
  convc_rt_loaded_model* self = (convc_rt_loaded_model*)prepared;
  const convc_model* described = prepared->model;
  if (first < 0 || end > described->step_count) {
    return convc_rt_fail(described->name, CONVC_ERROR_ARGUMENT,
                         "it has the steps 0 up to %d, not %d up to %d", described->step_count,
                         first, end);
  }
  convc_status status = take_ports(self, inputs, outputs);
  const convc_rt_pass pass = convc_rt_device_pass(self);
  convc_rt_launches run;
  memset(&run, 0, sizeof run);

  for (int i = first; i < end && status == CONVC_OK && !run.error; ++i) {
    convc_rt_loaded_step* step = &self->steps[i];
    if (step->packing && step->packing->weights < 0) status = pack_given_weights(self, step);
    if (status == CONVC_OK) convc_rt_enqueue_step(self, &pass, i, &run);
  }
  prepared->launches = run.count;
  self->has_run = status == CONVC_OK && !run.error && end == described->step_count;
  return status != CONVC_OK ? status
                            : convc_rt_driver_status(described->name, run.error, "enqueuing it");
}

CONVC_RT_SHARED convc_status convc_rt_prepare_model_on(const convc_opencl_options* options,
                                                       const convc_rt_model* model,
                                                       const void* weights, size_t weights_size,
                                                       convc_opencl_model** prepared) {
  if (!prepared)
    return convc_rt_fail(model->described->name, CONVC_ERROR_NULL_POINTER, "prepared is null");
  *prepared = NULL;
  if (!weights) weights = model->embedded;
  convc_rt_loaded_model* self = NULL;
  convc_status status = convc_rt_check_weights(model, weights, weights_size);
  if (status == CONVC_OK) status = convc_rt_load(options, model, weights, &self);
  if (status != CONVC_OK) return status;
  self->handle.enqueue_steps = enqueue_steps;
  self->handle.check_run = check_indices;
  const convc_rt_pass pass = convc_rt_device_pass(self);
  status = convc_rt_compute_sizes(model, self->computed, NULL, 0);
  if (status == CONVC_OK)
    status = convc_rt_grow(self, &self->arena, (size_t)convc_rt_value(&pass, model->arena_size));
  if (status == CONVC_OK) {
    *prepared = &self->handle;
  } else {
    convc_opencl_release_model(&self->handle);
  }
  return status;
}
