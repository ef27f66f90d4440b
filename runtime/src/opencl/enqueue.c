/* Enqueues one run. The kernel's pipeline runs on the host, where all it does is launch stages. */
#include <string.h>

#include "kernel.h"

static int64_t misalignment(const convc_opencl_tensor* image) {
  void* host_memory = NULL;
  convc_rt_cl.GetMemObjectInfo(image->buffer, CL_MEM_HOST_PTR, sizeof(void*), &host_memory, NULL);
  int64_t bits = image->offset | (int64_t)((uintptr_t)host_memory / convc_dtype_size(image->dtype));
  for (int axis = 0; axis < 3; ++axis) {
    if (image->shape.sizes[axis] > 1) bits |= image->strides[axis];
  }
  return bits;
}

CONVC_RT_SHARED convc_status convc_rt_enqueue(convc_opencl_kernel* kernel,
                                              const convc_opencl_tensor* input,
                                              const convc_opencl_tensor* residual,
                                              const convc_opencl_tensor* output) {
  static const char* const roles[CONVC_RT_IMAGES] = {"input", "residual", "output"};
  const convc_rt_prepared* self = (const convc_rt_prepared*)kernel;
  const convc_rt_layer* layer = self->layer;
  const char* name = layer->kernel->name;
  const convc_opencl_tensor* given[CONVC_RT_IMAGES] = {input, residual, output};

  /* The checks and the pipeline take host tensors, but never read their data. */
  int32_t stand_ins[CONVC_RT_IMAGES] = {0};
  convc_tensor views[CONVC_RT_IMAGES];
  const convc_tensor* tensors[CONVC_RT_IMAGES] = {NULL, NULL, NULL};
  for (int i = 0; i < CONVC_RT_IMAGES; ++i) {
    const convc_opencl_tensor* image = given[i];
    if (!image) continue;
    const int is_input = input && image->buffer == input->buffer && image->offset == input->offset;
    views[i].data = image->buffer ? &stand_ins[is_input ? CONVC_RT_INPUT : i] : NULL;
    views[i].dtype = image->dtype;
    views[i].shape = image->shape;
    memcpy(views[i].strides, image->strides, sizeof image->strides);
    tensors[i] = &views[i];
  }
  convc_status status = convc_rt_check_tensors(layer, tensors[0], tensors[1], tensors[2]);
  for (int i = 0; i < CONVC_RT_IMAGES && status == CONVC_OK; ++i) {
    if (given[i]) status = convc_rt_check_device_tensor(name, roles[i], &self->queue, given[i]);
  }
  if (status != CONVC_OK) return status;
  if (!residual) {
    given[CONVC_RT_RESIDUAL] = output;
    tensors[CONVC_RT_RESIDUAL] = tensors[CONVC_RT_OUTPUT];
  }

  convc_rt_launches run;
  memset(&run, 0, sizeof run);
  run.queue = self->queue.handle;
  run.entries = &self->entries;
  for (int i = 0; i < CONVC_RT_IMAGES; ++i) {
    run.images[i] = given[i]->buffer;
    run.misalignments[i] = misalignment(given[i]);
  }
  const convc_rt_plan* plan = &layer->plans[self->option->plan];
  convc_rt_buffer weights, terms, images[CONVC_RT_IMAGES];
  convc_rt_section_buffer(&weights, stand_ins, &plan->weights);
  convc_rt_section_buffer(&terms, stand_ins, &plan->terms);
  const int64_t items = convc_rt_items_per_call(tensors);
  for (int64_t first = 0; first < input->shape.sizes[0] && !run.error; first += items) {
    for (int i = 0; i < CONVC_RT_IMAGES; ++i)
      run.offsets[i] = given[i]->offset + first * given[i]->strides[0];
    convc_rt_batch_buffers(images, layer, tensors, first, items);
    if (self->option->run(&run, 1, &images[CONVC_RT_INPUT].halide,
                          &images[CONVC_RT_RESIDUAL].halide, &weights.halide, &terms.halide,
                          &images[CONVC_RT_OUTPUT].halide)) {
      return CONVC_ERROR_ARGUMENT;
    }
  }
  return convc_rt_driver_status(name, run.error, "enqueuing it");
}

CONVC_RT_PUBLIC convc_status convc_opencl_enqueue(convc_opencl_kernel* kernel,
                                                  const convc_opencl_tensor* input,
                                                  const convc_opencl_tensor* residual,
                                                  const convc_opencl_tensor* output) {
  if (kernel) return kernel->enqueue(kernel, input, residual, output);
  return convc_rt_fail(NULL, CONVC_ERROR_NULL_POINTER, "the prepared kernel is null");
}
