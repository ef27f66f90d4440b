/* The API of a single layer: a model of one step, whose caller packs the weights and gives tensors
 * with any strides. Apps never see this. */
#ifndef CONVC_RT_LAYER_H
#define CONVC_RT_LAYER_H

#include "../model.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { CONVC_RT_INPUT, CONVC_RT_RESIDUAL, CONVC_RT_OUTPUT, CONVC_RT_IMAGES };
/* The step's first slots are each image's four sizes and then its four strides. */
enum { CONVC_RT_SLOTS_PER_IMAGE = 8 };

/* Packed weights begin with this, padded to CONVC_RT_ALIGNMENT bytes. */
typedef struct convc_rt_packed_header {
  char magic[8];
  uint64_t version;
  uint64_t layout_hash;
  uint64_t size;
} convc_rt_packed_header;

/* The output's size is (size * multiplier + offset) / divisor, and must be at least 1. */
typedef struct convc_rt_axis {
  int is_dynamic;
  int64_t multiplier, offset, divisor;
} convc_rt_axis;

typedef struct convc_rt_layer {
  const convc_kernel* kernel;
  const convc_rt_model* model;
  int order[4];          /* the tensor axes that hold channels, columns, rows and batch items */
  convc_rt_axis axes[4]; /* in the tensors' order */
  /* For each dimension of the packing's weights: the tensor's axis, and how many positions along it
   * one step takes. */
  int64_t weights_view[CONVC_RT_MAX_DIMENSIONS][2];
  convc_rt_packed_header header;
} convc_rt_layer;

convc_status convc_rt_pack(const convc_rt_layer* layer, const convc_tensor* weights,
                           const convc_tensor* bias, void* packed, size_t size);
convc_status convc_rt_check_packed(const convc_rt_layer* layer, const void* packed, size_t size);
convc_status convc_rt_output_shape(const convc_rt_layer* layer, const convc_shape* input,
                                   convc_shape* output);
size_t convc_rt_workspace_size(const convc_rt_layer* layer, int threads);
convc_status convc_rt_cpu_run_layer(const convc_rt_layer* layer, const convc_context* context,
                                    const convc_tensor* input, const void* packed,
                                    const convc_tensor* residual, convc_tensor* output);

/* Shared between the runtime's files, and with the compiler. */

/* Completes packed weights with their header and checksum. */
void convc_rt_seal_packed(const convc_rt_packed_header* header, void* packed);
/* Leaves out the checksum, which takes too long for every run. */
convc_status convc_rt_check_header(const convc_rt_layer* layer, const void* packed, size_t size);
/* Checks a run's tensors against the layer and each other. */
convc_status convc_rt_check_tensors(const convc_rt_layer* layer, const convc_tensor* input,
                                    const convc_tensor* residual, const convc_tensor* output);
convc_status convc_rt_check_run(const convc_rt_layer* layer, const convc_context* context,
                                const convc_tensor* input, const void* packed,
                                const convc_tensor* residual, const convc_tensor* output);
/* Elements from a tensor's lowest address to its highest, leaving out the axis `except`. */
int64_t convc_rt_span(const convc_tensor* tensor, int except);

/* Kernels index with 32 bits, so a large batch runs in parts. This completes `pass` for each part,
 * and calls `run`, whose failure ends it. The residual may be NULL. */
convc_status convc_rt_run_batch(const convc_rt_layer* layer,
                                const convc_tensor* const images[CONVC_RT_IMAGES],
                                convc_rt_pass pass, int (*run)(const convc_rt_pass*, void*),
                                void* argument);

#ifdef __cplusplus
}
#endif

#endif
