/* How a generated kernel describes its OpenCL program to the runtime. */
#ifndef CONVC_RT_OPENCL_PROGRAM_H
#define CONVC_RT_OPENCL_PROGRAM_H

#include "../layer.h"
#include "convc/opencl.h"

/* Every entry point takes the three images, the weights, the terms and the intermediates, then the
 * images' offsets as longs, then ints of its own. */
enum {
  CONVC_RT_INTERMEDIATES = 2,
  CONVC_RT_MOST_STAGES = 3,
  /* An image is aligned if its offset and outer strides are multiples of this many elements. */
  CONVC_RT_IMAGE_ALIGNMENT = 4
};

typedef struct convc_rt_stage {
  const char* entry;
  const char* aligned_entry; /* quicker where every image is aligned; may be NULL */
  size_t work_group_size;
  int int_count;
} convc_rt_stage;

typedef struct convc_rt_program {
  const char* source;
  size_t weights_bytes, terms_bytes;
  size_t intermediate_bytes[CONVC_RT_INTERMEDIATES];
  int stage_count;
  convc_rt_stage stages[CONVC_RT_MOST_STAGES];
  convc_opencl_kernel* for_host_tensors; /* what k_run prepared last */
} convc_rt_program;

#ifdef __cplusplus
extern "C" {
#endif

/* The API of one kernel. */
convc_status convc_rt_prepare(const convc_rt_layer* layer, const convc_rt_program* program,
                              const convc_opencl_options* options, const void* packed,
                              convc_opencl_kernel** prepared);
convc_status convc_rt_run_on_device(const convc_rt_layer* layer, convc_rt_program* program,
                                    const convc_context* context, const convc_tensor* input,
                                    const void* packed, const convc_tensor* residual,
                                    convc_tensor* output);

/* What pipelines call. */
int convc_rt_launch(void* run, int stage, int work_groups, const int32_t* ints);

#ifdef __cplusplus
}
#endif

#endif
