/* Runs a layer's one step on the caller's tensors. */
#include "layer.h"

/* It serves every plan, so that it does not depend on the CPU. */
CONVC_RT_SHARED size_t convc_rt_workspace_size(const convc_rt_layer* layer, int threads) {
  size_t largest = 0;
  for (int i = 0; i < layer->model->variant_count; ++i) {
    const size_t size =
        convc_rt_step_bytes(layer->model->variants[i].steps, threads > 1 ? threads : 1);
    if (size > largest) largest = size;
  }
  return largest + CONVC_RT_ALIGNMENT;
}

static convc_status check_context(const convc_rt_layer* layer, const convc_context* context) {
  if (!context || !context->workspace) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_NULL_POINTER, "%s is null",
                         context ? "workspace" : "context");
  }
  if (context->threads < 0) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_ARGUMENT, "the context has %d threads",
                         context->threads);
  }
  const size_t needed = convc_rt_workspace_size(layer, context->threads);
  if (context->workspace_size >= needed) return CONVC_OK;
  return convc_rt_fail(layer->kernel->name, CONVC_ERROR_BUFFER_TOO_SMALL,
                       "workspace has %zu bytes, but the kernel needs %zu for %d threads",
                       context->workspace_size, needed, context->threads);
}

CONVC_RT_SHARED convc_status convc_rt_check_run(const convc_rt_layer* layer,
                                                const convc_context* context,
                                                const convc_tensor* input, const void* packed,
                                                const convc_tensor* residual,
                                                const convc_tensor* output) {
  convc_status status = convc_rt_check_tensors(layer, input, residual, output);
  if (status == CONVC_OK) status = convc_rt_check_header(layer, packed, layer->header.size);
  return status == CONVC_OK ? check_context(layer, context) : status;
}

static int64_t items_per_call(const convc_tensor* const images[CONVC_RT_IMAGES]) {
  int64_t items = images[CONVC_RT_INPUT]->shape.sizes[0];
  for (int i = 0; i < CONVC_RT_IMAGES && items > 1; ++i) {
    if (!images[i] || images[i]->strides[0] == 0) continue;
    const int64_t room = (INT32_MAX - convc_rt_span(images[i], 0)) / images[i]->strides[0];
    const int64_t fitting = 1 + (room < 0 ? -room : room);
    if (fitting < items) items = fitting;
  }
  return items;
}

static void fill_slots(const convc_rt_layer* layer, const convc_tensor* image, int64_t items,
                       int64_t* sizes) {
  int64_t* strides = sizes + 4;
  for (int axis = 0; axis < 4; ++axis) {
    sizes[axis] = axis == 0 ? items : image->shape.sizes[axis];
    strides[axis] = sizes[axis] == 1 ? 1 : image->strides[axis];
  }
  /* A single column takes the stride of the next axis, which can then join it. */
  const int columns = layer->order[1], rows = layer->order[2];
  if (sizes[columns] == 1) strides[columns] = strides[sizes[rows] > 1 ? rows : 0];
}

CONVC_RT_SHARED convc_status convc_rt_run_batch(const convc_rt_layer* layer,
                                                const convc_tensor* const images[CONVC_RT_IMAGES],
                                                convc_rt_pass pass,
                                                int (*run)(const convc_rt_pass*, void*),
                                                void* argument) {
  int64_t slots[CONVC_RT_IMAGES * CONVC_RT_SLOTS_PER_IMAGE];
  convc_array arrays[CONVC_RT_IMAGES];
  pass.computed = slots;
  pass.inputs = arrays;
  pass.outputs = &arrays[CONVC_RT_OUTPUT];
  const int64_t batch = images[CONVC_RT_INPUT]->shape.sizes[0], items = items_per_call(images);
  for (int64_t first = 0; first < batch; first += items) {
    for (size_t i = 0; i < CONVC_RT_IMAGES; ++i) {
      const convc_tensor* image = images[i];
      if (!image) continue;
      fill_slots(layer, image, batch - first < items ? batch - first : items,
                 &slots[i * CONVC_RT_SLOTS_PER_IMAGE]);
      arrays[i].data = (uint8_t*)image->data +
                       first * image->strides[0] * (int64_t)convc_dtype_size(image->dtype);
    }
    if (run(&pass, argument)) return CONVC_ERROR_ARGUMENT;
  }
  return CONVC_OK;
}

static int run_only_step(const convc_rt_pass* pass, void* worker) {
  return convc_rt_run_step(pass, 0, (convc_rt_worker*)worker, NULL);
}

CONVC_RT_SHARED convc_status convc_rt_cpu_run_layer(const convc_rt_layer* layer,
                                                    const convc_context* context,
                                                    const convc_tensor* input, const void* packed,
                                                    const convc_tensor* residual,
                                                    convc_tensor* output) {
  convc_rt_pass pass = convc_rt_new_pass(layer->model, NULL);
  convc_status status = convc_rt_check_run(layer, context, input, packed, residual, output);
  if (status == CONVC_OK) status = convc_rt_find_variant(layer->model, &pass.variant);
  if (status != CONVC_OK) return status;
  pass.packed = (const uint8_t*)packed;
  pass.threads = convc_rt_threads(context);
  convc_rt_worker worker = {convc_rt_aligned(context->workspace), context, 0, NULL};
  const convc_tensor* const images[CONVC_RT_IMAGES] = {input, residual, output};
  return convc_rt_run_batch(layer, images, pass, run_only_step, &worker);
}
