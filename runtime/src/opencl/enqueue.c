/* Enqueues one run. The kernel's pipeline runs on the host, where all it does is launch stages. */
#include <string.h>

#include "kernel.h"

/* The user context of a pipeline. */
typedef struct device_run {
  const convc_rt_prepared* kernel;
  const convc_opencl_tensor* images[CONVC_RT_IMAGES];
  int64_t first_item;
  int aligned;
  int error;
} device_run;

CONVC_RT_SHARED int convc_rt_launch(void* context, int index, int work_groups,
                                    const int32_t* ints) {
  device_run* run = (device_run*)context;
  const convc_rt_stage* stage = &run->kernel->description->stages[index];
  cl_kernel entry = run->kernel->entries[index][run->aligned && stage->aligned_entry];
  const uint32_t first_offset = CONVC_RT_IMAGES + OWN_BUFFERS;
  for (uint32_t i = 0; i < CONVC_RT_IMAGES && !run->error; ++i) {
    const convc_opencl_tensor* image = run->images[i];
    const int64_t offset = image->offset + run->first_item * image->strides[0];
    run->error = convc_rt_cl.SetKernelArg(entry, i, sizeof(void*), &image->buffer);
    convc_rt_cl.SetKernelArg(entry, first_offset + i, sizeof offset, &offset);
  }
  for (int i = 0; i < stage->int_count; ++i) {
    convc_rt_cl.SetKernelArg(entry, first_offset + CONVC_RT_IMAGES + (uint32_t)i, sizeof ints[i],
                             &ints[i]);
  }
  const size_t work_items = (size_t)work_groups * stage->work_group_size;
  if (!run->error) {
    run->error =
        convc_rt_cl.EnqueueNDRangeKernel(run->kernel->queue.handle, entry, 1, NULL, &work_items,
                                         &stage->work_group_size, 0, NULL, NULL);
  }
  return 0;
}

static int is_aligned(const convc_opencl_tensor* image) {
  void* host_memory = NULL;
  convc_rt_cl.GetMemObjectInfo(image->buffer, CL_MEM_HOST_PTR, sizeof(void*), &host_memory, NULL);
  int64_t bits = image->offset | (int64_t)((uintptr_t)host_memory / convc_dtype_size(image->dtype));
  for (int axis = 0; axis < 3; ++axis) {
    if (image->shape.sizes[axis] > 1) bits |= image->strides[axis];
  }
  return bits % CONVC_RT_IMAGE_ALIGNMENT == 0;
}

CONVC_RT_SHARED convc_status convc_rt_enqueue(convc_opencl_kernel* kernel,
                                              const convc_opencl_tensor* input,
                                              const convc_opencl_tensor* residual,
                                              const convc_opencl_tensor* output) {
  static const char* const roles[CONVC_RT_IMAGES] = {"input", "residual", "output"};
  const convc_rt_prepared* self = (const convc_rt_prepared*)kernel;
  const convc_rt_layer* layer = self->layer;
  device_run run = {self, {input, residual, output}, 0, 1, 0};

  /* The checks and the pipeline take host tensors, but never read their data. */
  int32_t stand_ins[CONVC_RT_IMAGES] = {0};
  convc_tensor views[CONVC_RT_IMAGES];
  const convc_tensor* tensors[CONVC_RT_IMAGES] = {NULL, NULL, NULL};
  for (int i = 0; i < CONVC_RT_IMAGES; ++i) {
    const convc_opencl_tensor* image = run.images[i];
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
    if (!run.images[i]) continue;
    status = convc_rt_check_device_tensor(layer, roles[i], &self->queue, run.images[i]);
    run.aligned = run.aligned && is_aligned(run.images[i]);
  }
  if (status != CONVC_OK) return status;
  if (!residual) {
    run.images[CONVC_RT_RESIDUAL] = output;
    tensors[CONVC_RT_RESIDUAL] = tensors[CONVC_RT_OUTPUT];
  }

  const convc_rt_plan* plan = layer->plans;
  convc_rt_buffer weights, terms, images[CONVC_RT_IMAGES];
  convc_rt_section_buffer(&weights, stand_ins, &plan->weights);
  convc_rt_section_buffer(&terms, stand_ins, &plan->terms);
  const int64_t items = convc_rt_items_per_call(tensors);
  for (; run.first_item < input->shape.sizes[0] && !run.error; run.first_item += items) {
    convc_rt_batch_buffers(images, layer, tensors, run.first_item, items);
    if (plan->run(&run, 1, &images[CONVC_RT_INPUT].halide, &images[CONVC_RT_RESIDUAL].halide,
                  &weights.halide, &terms.halide, &images[CONVC_RT_OUTPUT].halide)) {
      return CONVC_ERROR_ARGUMENT;
    }
  }
  return convc_rt_driver_status(layer, run.error, "enqueuing it");
}

CONVC_RT_PUBLIC convc_status convc_opencl_enqueue(convc_opencl_kernel* kernel,
                                                  const convc_opencl_tensor* input,
                                                  const convc_opencl_tensor* residual,
                                                  const convc_opencl_tensor* output) {
  if (kernel) return kernel->enqueue(kernel, input, residual, output);
  return convc_rt_fail(NULL, CONVC_ERROR_NULL_POINTER, "the prepared kernel is null");
}
