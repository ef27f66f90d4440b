/* What lies behind a convc_opencl_model. */
#ifndef CONVC_RT_OPENCL_LOADED_MODEL_H
#define CONVC_RT_OPENCL_LOADED_MODEL_H

#include "launch.h"
#include "model.h"

/* A buffer that only grows. */
typedef struct convc_rt_reserve {
  cl_mem buffer;
  size_t bytes;
} convc_rt_reserve;

typedef struct convc_rt_loaded_step {
  const convc_rt_program* program;
  convc_rt_entries entries;
  convc_rt_reserve packed[2]; /* the weights and the terms */
  const convc_rt_packing* packing;
  int64_t bound_at; /* the `changes` at which its kernel last got its arguments */
} convc_rt_loaded_step;

typedef struct convc_rt_loaded_model {
  convc_opencl_model handle;
  const convc_rt_model* model;
  convc_rt_queue queue;
  cl_program program;
  convc_rt_loaded_step* steps;
  /* The variant's tables, with the entries that suit the device. */
  convc_rt_variant variant;
  convc_rt_step* own_steps;
  convc_rt_packing* own_packings;
  convc_rt_reserve constants, arena, intermediates[CONVC_RT_INTERMEDIATES];
  uint8_t* host_constants; /* kept where weights come at run time */
  /* Of the latest run: the slots, and each input and output. */
  int64_t* computed;
  convc_array* views;
  convc_opencl_array* ports;
  convc_rt_reserve* copies; /* of those, for a run on host arrays */
  int64_t changes;          /* of the sizes or the arena, counted from 1 */
  int has_run;              /* whether the latest call enqueued the last step */
  char failure[CONVC_RT_FAILURE_SIZE];
} convc_rt_loaded_model;

/* The first variant of which every step fits, in one way or the other; else the last. */
int convc_rt_variant_for(const convc_rt_model* model, const convc_rt_model_code* code,
                         const convc_rt_limits* limits);
convc_status convc_rt_grow(convc_rt_loaded_model* self, convc_rt_reserve* reserve, size_t bytes);
convc_status convc_rt_upload_layer(convc_rt_loaded_model* self, convc_rt_loaded_step* step,
                                   const void* weights, const void* bias);
convc_status convc_rt_enqueue_steps(convc_opencl_model* prepared, const convc_opencl_array* inputs,
                                    const convc_opencl_array* outputs, int first, int end);
convc_status convc_rt_check_device_run(convc_opencl_model* prepared);
/* Waits for one of a step's tensors in the latest run. The caller frees `*copy`. */
convc_status convc_rt_download_access(convc_rt_loaded_model* self, int access, convc_part* part,
                                      void** copy);

#endif
