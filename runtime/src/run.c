/* Runs a kernel on the CPU. */
#include "cpu_features.h"
#include "layer.h"
#include "system_features.h"

/* cpuid takes tens of microseconds in a virtual machine. */
CONVC_RT_SHARED int convc_rt_cpu_has(uint32_t wanted) {
  static uint32_t known;
  uint32_t features = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (!features) {
    features = convc_rt_detect_cpu() | convc_rt_ask_system() | 1U << 31;
    __atomic_store_n(&known, features, __ATOMIC_RELAXED);
  }
  return convc_rt_has_all(features, wanted);
}

CONVC_RT_SHARED int convc_rt_plan_index(const convc_rt_layer* layer) {
  for (int i = 0; i < layer->plan_count; ++i) {
    if (convc_rt_cpu_has(layer->plans[i].cpu_features)) return i;
  }
  return -1;
}

/* The workspace holds the shared scratch, then a cache line and one task's scratch per thread. */
static size_t thread_bytes(const convc_rt_plan* plan) {
  return CONVC_RT_ALIGNMENT + plan->task_scratch;
}

CONVC_RT_SHARED size_t convc_rt_workspace_size(const convc_rt_layer* layer, int threads) {
  size_t largest = 0;
  for (int i = 0; i < layer->plan_count; ++i) {
    const convc_rt_plan* plan = &layer->plans[i];
    const size_t size =
        plan->shared_scratch + (size_t)(threads > 1 ? threads : 1) * thread_bytes(plan);
    if (size > largest) largest = size;
  }
  return largest + CONVC_RT_ALIGNMENT;
}

static convc_status check_context(const convc_rt_layer* layer, const convc_context* context) {
  if (!context || !context->workspace) {
    return convc_rt_fail(layer, CONVC_ERROR_NULL_POINTER, "%s is null",
                         context ? "workspace" : "context");
  }
  if (context->threads < 0) {
    return convc_rt_fail(layer, CONVC_ERROR_ARGUMENT, "the context has %d threads",
                         context->threads);
  }
  const size_t needed = convc_rt_workspace_size(layer, context->threads);
  if (context->workspace_size >= needed) return CONVC_OK;
  return convc_rt_fail(layer, CONVC_ERROR_BUFFER_TOO_SMALL,
                       "workspace has %zu bytes, but the kernel needs %zu for %d threads",
                       context->workspace_size, needed, context->threads);
}

/* Moves rows, then batch items, into the columns where every image's strides allow it. */
static void merge_pixels(convc_rt_buffer* images) {
  for (int outer = 2; outer < 4; ++outer) {
    for (int i = 0; i < CONVC_RT_IMAGES; ++i) {
      const struct halide_dimension_t* d = images[i].dimensions;
      if ((int64_t)d[1].extent * d[outer].extent > INT32_MAX / 2) return;
      if (d[1].extent > 1 && d[outer].extent > 1 &&
          d[outer].stride != (int64_t)d[1].extent * d[1].stride) {
        return;
      }
    }
    for (int i = 0; i < CONVC_RT_IMAGES; ++i) {
      struct halide_dimension_t* d = images[i].dimensions;
      if (d[1].extent == 1) d[1].stride = d[outer].stride;
      d[1].extent *= d[outer].extent;
      d[outer].extent = 1;
    }
  }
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

CONVC_RT_SHARED convc_status convc_rt_run(const convc_rt_layer* layer, const convc_context* context,
                                          const convc_tensor* input, const void* packed,
                                          const convc_tensor* residual, convc_tensor* output) {
  const convc_status status = convc_rt_check_run(layer, context, input, packed, residual, output);
  if (status != CONVC_OK) return status;
  const int index = convc_rt_plan_index(layer);
  if (index < 0) {
    return convc_rt_fail(layer, CONVC_ERROR_UNSUPPORTED_CPU,
                         "this CPU lacks the instructions of %s",
                         layer->plans[layer->plan_count - 1].schedule);
  }
  const convc_rt_plan* plan = &layer->plans[index];

  uint8_t* scratch =
      (uint8_t*)context->workspace + -(uintptr_t)context->workspace % CONVC_RT_ALIGNMENT;
  convc_rt_worker worker = {scratch, context, thread_bytes(plan), scratch + plan->shared_scratch};
  const int threads = context->parallel_for && context->threads > 1 ? context->threads : 1;
  convc_rt_buffer weights, terms, images[CONVC_RT_IMAGES];
  convc_rt_section_buffer(&weights, packed, &plan->weights);
  convc_rt_section_buffer(&terms, packed, &plan->terms);

  const convc_tensor* const tensors[CONVC_RT_IMAGES] = {input, residual ? residual : output,
                                                        output};
  const int64_t batch = input->shape.sizes[0];
  const int64_t items = convc_rt_items_per_call(tensors);
  for (int64_t first = 0; first < batch; first += items) {
    convc_rt_batch_buffers(images, layer, tensors, first, items);
    if (plan->merges_pixels) merge_pixels(images);
    const int failure = plan->run(&worker, threads, &images[CONVC_RT_INPUT].halide,
                                  &images[CONVC_RT_RESIDUAL].halide, &weights.halide, &terms.halide,
                                  &images[CONVC_RT_OUTPUT].halide);
    if (failure) return CONVC_ERROR_ARGUMENT;
  }
  return CONVC_OK;
}
