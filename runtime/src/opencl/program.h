/* How a generated kernel describes its OpenCL programs to the runtime. */
#ifndef CONVC_RT_OPENCL_PROGRAM_H
#define CONVC_RT_OPENCL_PROGRAM_H

#include "../layer.h"
#include "convc/opencl.h"

/* Every entry point takes the images, the weights, the terms and the intermediates, then the
 * images' offsets as longs, then ints of its own. */
enum {
  CONVC_RT_INTERMEDIATES = 3,
  CONVC_RT_MOST_STAGES = 4,
  CONVC_RT_MOST_IMAGES = 12,
  /* In bytes, of each of a whole model's buffers. */
  CONVC_RT_DEVICE_ALIGNMENT = 16
};

typedef struct convc_rt_stage {
  const char* entry;
  /* Quicker, where each image's offset and outer strides are multiples of so many elements. */
  const char* aligned_entry; /* may be NULL */
  int alignments[CONVC_RT_MOST_IMAGES];
  int work_group_size;
  int local_bytes; /* without any, work-groups may be smaller */
  int int_count;
  /* Above 0 for tensor cores. With wgmma a work-group has these further work-items, and only so
   * many groups are launched for each compute unit. */
  int copying_items, resident_groups;
} convc_rt_stage;

typedef struct convc_rt_program {
  const char* source;
  int image_count;
  size_t intermediate_bytes[CONVC_RT_INTERMEDIATES];
  int stage_count;
  convc_rt_stage stages[CONVC_RT_MOST_STAGES];
} convc_rt_program;

/* One way to run a kernel. The first that suits the device is taken. */
typedef struct convc_rt_option {
  convc_rt_program program;
  int plan;
  int (*run)(const void* launches, int32_t threads, struct halide_buffer_t* input,
             struct halide_buffer_t* residual, struct halide_buffer_t* weights,
             struct halide_buffer_t* terms, struct halide_buffer_t* output);
} convc_rt_option;

typedef struct convc_rt_device_code {
  const convc_rt_option* options;
  int option_count;
  convc_opencl_kernel* for_host_tensors; /* what k_run prepared last */
} convc_rt_device_code;

#ifdef __cplusplus
extern "C" {
#endif

/* The API of one kernel. */
convc_status convc_rt_prepare(const convc_rt_layer* layer, const convc_rt_device_code* code,
                              const convc_opencl_options* options, const void* packed,
                              convc_opencl_kernel** prepared);
convc_status convc_rt_run_on_device(const convc_rt_layer* layer, convc_rt_device_code* code,
                                    const convc_context* context, const convc_tensor* input,
                                    const void* packed, const convc_tensor* residual,
                                    convc_tensor* output);
int convc_rt_device_plan_index(const convc_rt_device_code* code);

/* What pipelines call. */
int convc_rt_launch(void* launches, int stage, int work_groups, const int32_t* ints);

#ifdef __cplusplus
}
#endif

#endif
