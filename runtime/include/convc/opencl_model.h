/* Runs a whole model on an app's own OpenCL queue and buffers. C99, usable from C++.
 *
 * For a model named m, the header of an OpenCL library declares, beside the usual functions:
 *
 *   convc_status m_prepare_opencl(options, weights, weights_size, &prepared);
 *
 * It builds or loads the program, packs and uploads the weights, and allocates the arena for the
 * typical sizes. `weights` is NULL unless the model was compiled with --no-embed. */
#ifndef CONVC_OPENCL_MODEL_H
#define CONVC_OPENCL_MODEL_H

#include "model.h"
#include "opencl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A dense, row-major array in a device buffer. The offset counts elements, and must come to a
 * multiple of 16 bytes. */
typedef struct convc_opencl_array {
  convc_cl_mem buffer;
  int64_t offset;
  convc_dtype dtype;
  convc_dims dims;
} convc_opencl_array;

/* A model with its weights, ready on one queue. One thread at a time may use it. */
typedef struct convc_opencl_model convc_opencl_model;
struct convc_opencl_model {
  const convc_model* model;
  /* Enqueues the steps from `first` up to `end`, as `convc explain` numbers them. A model with a
   * loop, a branch or a size that the data decides takes only all of them. */
  convc_status (*enqueue_steps)(convc_opencl_model* prepared, const convc_opencl_array* inputs,
                                const convc_opencl_array* outputs, int first, int end);
  void (*release)(convc_opencl_model* prepared);
  size_t device_bytes; /* of its weights, intermediates and arena */
  int from_cache;      /* whether its program came from the cache folder */
  int variant_index;   /* which of the manifest's variants suits the device */
  int launches;        /* of kernels, by the latest call */
  convc_status (*check_run)(convc_opencl_model* prepared);
  convc_opencl_choice choice;
  /* Of the latest run. Where the data decides them, they are the true ones, or after
   * CONVC_ERROR_BUFFER_TOO_SMALL those that it needs room for. */
  const convc_dims* output_dims;
};

/* What runs on host arrays with this memory, which m_prepare has filled, or which is a session's
 * `prepared`. It is for reading only. */
const convc_opencl_model* convc_opencl_model_of(const void* prepared);

/* Enqueues one run. It allocates only where the sizes need a larger arena than any before. It waits
 * only for steps that the host does, which docs/opencl.md lists. */
static inline convc_status convc_opencl_enqueue_model(convc_opencl_model* prepared,
                                                      const convc_opencl_array* inputs,
                                                      const convc_opencl_array* outputs) {
  if (!prepared) return convc_opencl_enqueue(NULL, NULL, NULL, NULL); /* for its error */
  return prepared->enqueue_steps(prepared, inputs, outputs, 0, prepared->model->step_count);
}

/* Whether the indices in the latest run's data were all in range. A model that has such indices
 * waits for that run. */
static inline convc_status convc_opencl_check_run(convc_opencl_model* prepared) {
  return prepared ? prepared->check_run(prepared) : convc_opencl_enqueue(NULL, NULL, NULL, NULL);
}

/* Runs that are already enqueued still finish. NULL is ignored. */
static inline void convc_opencl_release_model(convc_opencl_model* prepared) {
  if (prepared) prepared->release(prepared);
}

#ifdef __cplusplus
}
#endif

#endif
