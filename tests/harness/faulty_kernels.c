/* A three-tap filter over one row of 200, right and then with one fault at a time. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "convc/convc.h"

enum { WIDTH = 200, TAPS = 3, OUTPUTS = WIDTH - TAPS + 1, WORKSPACE = 100 };

static size_t packed_size(void) {
  return TAPS * sizeof(float);
}

static convc_status pack(const convc_tensor* weights, const convc_tensor* bias, void* packed,
                         size_t size) {
  (void)bias;
  (void)size;
  memcpy(packed, weights->data, TAPS * convc_dtype_size(weights->dtype));
  return CONVC_OK;
}

static convc_status check_packed(const void* packed, size_t size) {
  return packed && size ? CONVC_OK : CONVC_ERROR_PACKED_WEIGHTS;
}

static convc_status output_shape(const convc_shape* input, convc_shape* output) {
  *output = convc_make_shape(1, 1, input->sizes[2] - TAPS + 1, 1);
  return CONVC_OK;
}

static size_t workspace_size(const convc_shape* input, int threads) {
  (void)input;
  return (size_t)threads * WORKSPACE;
}

static int plan_index(void) {
  return 0;
}

const char* convc_last_error(void) {
  return "the kernel's own message";
}

static convc_status filter(const char* name, const convc_context* context,
                           const convc_tensor* input, const float* w, convc_tensor* output) {
#define IS(fault) (strcmp(name, #fault) == 0)
  if (IS(leaves_a_byte_unwritten)) {
    memset(output->data, 0, OUTPUTS - 1);
    return CONVC_OK;
  }
  volatile float* x = input->data;
  float* y = output->data;
  const int64_t x_step = input->strides[2];
  const int64_t y_step = output->strides[2];
  for (int i = IS(leaves_one_unwritten); i < OUTPUTS; ++i) {
    float sum = IS(reads_the_workspace) ? 0 * *(volatile float*)context->workspace : 0;
    for (int k = IS(drops_a_tap) && i == 77; k < TAPS; ++k) sum += x[(i + k) * x_step] * w[k];
    y[i * y_step] = IS(is_imprecise) ? sum * 1.00002F : sum;
  }
  if (IS(reads_past_the_input)) (void)x[WIDTH * x_step];
  if (IS(reads_before_the_input)) (void)x[-1];
  if (IS(writes_the_input)) x[0] = 0;
  if (IS(writes_past_the_output)) y[OUTPUTS * y_step] = 0;
  if (IS(writes_between_pixels) && y_step > 1) y[1] = 0;
  if (IS(writes_past_the_workspace)) ((char*)context->workspace)[WORKSPACE] = 0;
  if (IS(aborts)) abort();
  if (IS(hangs)) pause();
  return IS(returns_a_status) ? CONVC_ERROR_ARGUMENT : CONVC_OK;
}

#define KERNEL(id, type)                                                                \
  static convc_status id##_run(const convc_context* context, const convc_tensor* input, \
                               const void* packed, const convc_tensor* residual,        \
                               convc_tensor* output) {                                  \
    (void)residual;                                                                     \
    return filter(#id, context, input, packed, output);                                 \
  }                                                                                     \
  const convc_kernel* id##_kernel(void) {                                               \
    static const convc_kernel kernel = {.dtype = (type),                                \
                                        .weights_dtype = (type),                        \
                                        .weights_shape = {{1, 1, TAPS, 1}},             \
                                        .packed_size = packed_size,                     \
                                        .pack = pack,                                   \
                                        .check_packed = check_packed,                   \
                                        .output_shape = output_shape,                   \
                                        .workspace_size = workspace_size,               \
                                        .run = id##_run,                                \
                                        .plan_index = plan_index};                      \
    return &kernel;                                                                     \
  }

KERNEL(is_right, CONVC_F32)
KERNEL(drops_a_tap, CONVC_F32)
KERNEL(is_imprecise, CONVC_F32)
KERNEL(leaves_one_unwritten, CONVC_F32)
KERNEL(leaves_a_byte_unwritten, CONVC_U8)
KERNEL(reads_the_workspace, CONVC_F32)
KERNEL(reads_past_the_input, CONVC_F32)
KERNEL(reads_before_the_input, CONVC_F32)
KERNEL(writes_the_input, CONVC_F32)
KERNEL(writes_past_the_output, CONVC_F32)
KERNEL(writes_between_pixels, CONVC_F32)
KERNEL(writes_past_the_workspace, CONVC_F32)
KERNEL(returns_a_status, CONVC_F32)
KERNEL(aborts, CONVC_F32)
KERNEL(hangs, CONVC_F32)
