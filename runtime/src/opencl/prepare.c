/* Makes a kernel ready on a queue, and runs it on host tensors. */
#include <pthread.h>
#include <stdlib.h>

#include "kernel.h"

static void release_prepared(convc_opencl_kernel* kernel) {
  convc_rt_prepared* self = (convc_rt_prepared*)kernel;
  for (int i = 0; i < 2 * CONVC_RT_MOST_STAGES; ++i) {
    if (self->entries[i / 2][i % 2]) convc_rt_cl.ReleaseKernel(self->entries[i / 2][i % 2]);
  }
  for (int i = 0; i < OWN_BUFFERS; ++i) {
    if (self->buffers[i]) convc_rt_cl.ReleaseMemObject(self->buffers[i]);
  }
  if (self->program) convc_rt_cl.ReleaseProgram(self->program);
  convc_rt_cl.ReleaseCommandQueue(self->queue.handle);
  free(self);
}

CONVC_RT_PUBLIC void convc_opencl_release(convc_opencl_kernel* kernel) {
  if (kernel) kernel->release(kernel);
}

static convc_status create_buffers(convc_rt_prepared* self) {
  const convc_rt_program* program = self->description;
  const size_t sizes[OWN_BUFFERS] = {program->weights_bytes, program->terms_bytes,
                                     program->intermediate_bytes[0],
                                     program->intermediate_bytes[1]};
  convc_status status = CONVC_OK;
  for (int i = 0; i < OWN_BUFFERS && sizes[i] > 0 && status == CONVC_OK; ++i) {
    status = convc_rt_create_buffer(self->layer, &self->queue, sizes[i], &self->buffers[i]);
    self->handle.device_bytes += sizes[i];
  }
  return status;
}

static convc_status create_entries(convc_rt_prepared* self) {
  int error = 0;
  for (int i = 0; i < 2 * self->description->stage_count && !error; ++i) {
    const convc_rt_stage* stage = &self->description->stages[i / 2];
    const char* name = i % 2 ? stage->aligned_entry : stage->entry;
    if (!name) continue;
    cl_kernel entry = convc_rt_cl.CreateKernel(self->program, name, &error);
    self->entries[i / 2][i % 2] = entry;
    for (uint32_t b = 0; b < OWN_BUFFERS && !error; ++b) {
      /* Not every driver takes NULL for a buffer that goes unused. */
      const cl_mem* buffer = &self->buffers[self->buffers[b] ? b : TERMS_BUFFER];
      error = convc_rt_cl.SetKernelArg(entry, CONVC_RT_IMAGES + b, sizeof(void*), buffer);
    }
  }
  return convc_rt_driver_status(self->layer, error, "creating its kernels");
}

static convc_status upload_weights(const convc_rt_prepared* self, const void* packed) {
  const convc_rt_plan* plan = self->layer->plans;
  const size_t offsets[] = {plan->weights.offset, plan->terms.offset};
  const size_t sizes[] = {self->description->weights_bytes, self->description->terms_bytes};
  int error = 0;
  for (int i = WEIGHTS_BUFFER; i <= TERMS_BUFFER && !error; ++i) {
    error = convc_rt_cl.EnqueueWriteBuffer(self->queue.handle, self->buffers[i], 1, 0, sizes[i],
                                           (const char*)packed + offsets[i], 0, NULL, NULL);
  }
  return convc_rt_driver_status(self->layer, error, "uploading its weights");
}

CONVC_RT_SHARED convc_status convc_rt_prepare(const convc_rt_layer* layer,
                                              const convc_rt_program* program,
                                              const convc_opencl_options* options,
                                              const void* packed, convc_opencl_kernel** prepared) {
  if (!prepared) return convc_rt_fail(layer, CONVC_ERROR_NULL_POINTER, "prepared is null");
  *prepared = NULL;
  convc_rt_queue queue;
  convc_status status = convc_rt_check_header(layer, packed, layer->header.size);
  if (status == CONVC_OK) {
    status = convc_rt_resolve_queue(layer, options ? options->queue : NULL, &queue);
  }
  if (status != CONVC_OK) return status;
  convc_rt_prepared* self = (convc_rt_prepared*)calloc(1, sizeof *self);
  if (!self) return convc_rt_driver_status(layer, CL_OUT_OF_HOST_MEMORY, "preparing");
  self->handle.enqueue = convc_rt_enqueue;
  self->handle.release = release_prepared;
  self->layer = layer;
  self->description = program;
  self->queue = queue;
  convc_rt_cl.RetainCommandQueue(queue.handle);

  char default_folder[CONVC_RT_PATH_SIZE];
  convc_rt_default_cache_folder(default_folder);
  const char* folder = options && options->cache_folder ? options->cache_folder : default_folder;
  status = create_buffers(self);
  if (status == CONVC_OK) {
    status = convc_rt_build_program(layer, &queue, program->source, folder, &self->program,
                                    &self->handle.from_cache);
  }
  if (status == CONVC_OK) status = create_entries(self);
  if (status == CONVC_OK) status = upload_weights(self, packed);
  if (status == CONVC_OK) {
    *prepared = &self->handle;
  } else {
    release_prepared(&self->handle);
  }
  return status;
}

/* The program is kept between calls. The weights are not, since `packed` may have changed. */
static convc_status prepare_on_default_queue(const convc_rt_layer* layer, convc_rt_program* program,
                                             const void* packed) {
  convc_rt_queue queue;
  const convc_status status = convc_rt_resolve_queue(layer, NULL, &queue);
  if (status != CONVC_OK) return status;
  const convc_rt_prepared* last = (const convc_rt_prepared*)program->for_host_tensors;
  if (last && last->queue.handle == queue.handle) return upload_weights(last, packed);
  convc_opencl_release(program->for_host_tensors);
  return convc_rt_prepare(layer, program, NULL, packed, &program->for_host_tensors);
}

static convc_status copy_and_run(convc_opencl_kernel* kernel, const convc_tensor* input,
                                 const convc_tensor* residual, convc_tensor* output) {
  cl_command_queue queue = ((convc_rt_prepared*)kernel)->queue.handle;
  const convc_tensor* const host[CONVC_RT_IMAGES] = {input, residual, output};
  convc_opencl_tensor device[CONVC_RT_IMAGES] = {{0}};
  convc_status status = CONVC_OK;
  for (int i = 0; i < CONVC_RT_IMAGES && status == CONVC_OK; ++i) {
    if (!host[i]) continue;
    status = convc_opencl_allocate(queue, host[i]->dtype, host[i]->shape, &device[i]);
    if (status == CONVC_OK && i != CONVC_RT_OUTPUT) {
      status = convc_opencl_upload(queue, host[i], &device[i]);
    }
  }
  if (status == CONVC_OK) {
    status =
        convc_rt_enqueue(kernel, &device[CONVC_RT_INPUT],
                         residual ? &device[CONVC_RT_RESIDUAL] : NULL, &device[CONVC_RT_OUTPUT]);
  }
  if (status == CONVC_OK) status = convc_opencl_download(queue, &device[CONVC_RT_OUTPUT], output);
  for (int i = 0; i < CONVC_RT_IMAGES; ++i) convc_opencl_free(&device[i]);
  return status;
}

CONVC_RT_SHARED convc_status convc_rt_run_on_device(const convc_rt_layer* layer,
                                                    convc_rt_program* program,
                                                    const convc_context* context,
                                                    const convc_tensor* input, const void* packed,
                                                    const convc_tensor* residual,
                                                    convc_tensor* output) {
  static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
  convc_status status = convc_rt_check_run(layer, context, input, packed, residual, output);
  if (status != CONVC_OK) return status;
  pthread_mutex_lock(&one_at_a_time);
  status = prepare_on_default_queue(layer, program, packed);
  if (status == CONVC_OK) status = copy_and_run(program->for_host_tensors, input, residual, output);
  pthread_mutex_unlock(&one_at_a_time);
  return status;
}
