/* How a whole model describes its OpenCL programs to the runtime. */
#ifndef CONVC_RT_OPENCL_MODEL_H
#define CONVC_RT_OPENCL_MODEL_H

#include "../model.h"
#include "convc/opencl_model.h"
#include "program.h"

typedef struct convc_rt_step_code {
  const convc_rt_program* program;
  /* For a device that is too small for that; NULL where none can be. */
  const convc_rt_program* fallback;
  convc_rt_entry run_fallback;
} convc_rt_step_code;

typedef struct convc_rt_model_code {
  const convc_rt_step_code* steps;     /* of each variant in turn */
  convc_opencl_model* for_host_arrays; /* what m_prepare made last */
  size_t holds;                        /* on that, by prepared memory that has not been released */
} convc_rt_model_code;

#ifdef __cplusplus
extern "C" {
#endif

/* The API of one model. `computed` has room for the slots. */
convc_status convc_rt_prepare_device_model(const convc_rt_model* model,
                                           const convc_rt_model_code* code,
                                           const convc_opencl_options* options, const void* weights,
                                           size_t weights_size, convc_opencl_model** prepared);
convc_status convc_rt_prepare_for_host(const convc_rt_model* model, convc_rt_model_code* code,
                                       const void* weights, size_t weights_size, void* memory,
                                       size_t size);
convc_status convc_rt_run_for_host(const convc_rt_model* model, const convc_rt_model_code* code,
                                   const void* prepared, const convc_array* inputs,
                                   convc_array* outputs, const convc_observer* observer);
int convc_rt_device_variant_index(const convc_rt_model* model, const convc_rt_model_code* code);

#ifdef __cplusplus
}
#endif

#endif
