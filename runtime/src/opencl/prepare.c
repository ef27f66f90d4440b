/* Makes a kernel ready on a queue, and runs it on host tensors. */
#include <pthread.h>
#include <stdlib.h>

#include "kernel.h"

static pthread_mutex_t one_kernel_at_a_time = PTHREAD_MUTEX_INITIALIZER;

/* Keeps only the program. */
static void free_device_memory(convc_rt_prepared* self) {
  convc_rt_release_entries(&self->entries);
  for (int i = 0; i < CONVC_RT_OWN_BUFFERS; ++i) {
    if (self->buffers[i]) convc_rt_cl.ReleaseMemObject(self->buffers[i]);
    self->buffers[i] = NULL;
  }
  self->handle.device_bytes = 0;
}

static void unload(convc_rt_prepared* self) {
  free_device_memory(self);
  if (self->program) convc_rt_cl.ReleaseProgram(self->program);
  self->program = NULL;
}

static void release_prepared(convc_opencl_kernel* kernel) {
  convc_rt_prepared* self = (convc_rt_prepared*)kernel;
  unload(self);
  convc_rt_release_queue(&self->queue);
  free(self);
}

CONVC_RT_PUBLIC void convc_opencl_release(convc_opencl_kernel* kernel) {
  if (kernel) kernel->release(kernel);
}

static convc_status load(convc_rt_prepared* self, const char* folder) {
  const convc_rt_program* program = &self->option->program;
  const convc_rt_plan* plan = &self->layer->plans[self->option->plan];
  const convc_rt_build build = {
      self->layer->kernel->name, &self->queue, folder, &self->limits, &program, 1};
  self->handle.choice.tensor_cores = convc_rt_tensor_cores_name(&build);
  const size_t sizes[CONVC_RT_OWN_BUFFERS] = {
      convc_rt_section_bytes(&plan->weights), convc_rt_section_bytes(&plan->terms),
      program->intermediate_bytes[0], program->intermediate_bytes[1],
      program->intermediate_bytes[2]};
  cl_mem bound[CONVC_RT_OWN_BUFFERS];
  convc_status status = CONVC_OK;
  for (int i = 0; i < CONVC_RT_OWN_BUFFERS && status == CONVC_OK; ++i) {
    if (sizes[i] > 0)
      status = convc_rt_create_buffer(build.name, &self->queue, sizes[i], &self->buffers[i]);
    bound[i] = self->buffers[sizes[i] > 0 ? i : CONVC_RT_TERMS];
    self->handle.device_bytes += sizes[i];
  }
  if (status == CONVC_OK && !self->program)
    status = convc_rt_build_program(&build, &self->program, &self->handle.from_cache);
  if (status == CONVC_OK)
    status = convc_rt_create_entries(&build, self->program, program, bound, &self->entries);
  return status;
}

/* Whether a program fits is known for sure only once it is built. */
static convc_status load_first_that_fits(convc_rt_prepared* self, const convc_rt_device_code* code,
                                         const char* folder) {
  const char* name = self->layer->kernel->name;
  convc_status status = convc_rt_device_limits(name, self->queue.device, &self->limits);
  if (status != CONVC_OK) return status;
  for (int i = 0; i < code->option_count; ++i) {
    self->option = &code->options[i];
    if (!convc_rt_fits(&self->limits, &self->option->program)) continue;
    status = load(self, folder);
    if (status == CONVC_OK) return status;
    convc_rt_keep_first_failure(self->failure);
    unload(self);
    if (!convc_rt_uses_tensor_cores(&self->option->program)) continue;
    if (!convc_rt_lower_limits(&self->limits)) return status;
    --i;
  }
  return status != CONVC_OK ? status
                            : convc_rt_fail_in(name, CONVC_ERROR_DEVICE_BUILD,
                                               "none of its plans suits the device");
}

CONVC_RT_SHARED int convc_rt_device_plan_index(const convc_rt_device_code* code) {
  cl_device_id device = NULL;
  convc_rt_limits limits;
  if (convc_rt_default_device(&device) != CONVC_OK ||
      convc_rt_device_limits("convc", device, &limits) != CONVC_OK) {
    return code->options[code->option_count - 1].plan;
  }
  pthread_mutex_lock(&one_kernel_at_a_time);
  const convc_rt_prepared* last = (const convc_rt_prepared*)code->for_host_tensors;
  const int built = last && last->queue.device == device ? last->handle.plan_index : -1;
  pthread_mutex_unlock(&one_kernel_at_a_time);
  if (built >= 0) return built;
  for (int i = 0; i < code->option_count; ++i) {
    if (convc_rt_fits(&limits, &code->options[i].program)) return code->options[i].plan;
  }
  return -1;
}

static convc_status upload_weights(const convc_rt_prepared* self, const void* packed) {
  const convc_rt_plan* plan = &self->layer->plans[self->option->plan];
  const convc_rt_section* sections[] = {&plan->weights, &plan->terms};
  convc_status status = CONVC_OK;
  for (int i = CONVC_RT_WEIGHTS; i <= CONVC_RT_TERMS && status == CONVC_OK; ++i) {
    status = convc_rt_write_buffer(self->layer->kernel->name, &self->queue, self->buffers[i],
                                   (const char*)packed + sections[i]->offset,
                                   convc_rt_section_bytes(sections[i]));
  }
  return status;
}

CONVC_RT_SHARED convc_status convc_rt_prepare(const convc_rt_layer* layer,
                                              const convc_rt_device_code* code,
                                              const convc_opencl_options* options,
                                              const void* packed, convc_opencl_kernel** prepared) {
  if (!prepared) return convc_rt_fail(layer, CONVC_ERROR_NULL_POINTER, "prepared is null");
  *prepared = NULL;
  const char* name = layer->kernel->name;
  convc_rt_queue queue;
  convc_status status = convc_rt_check_header(layer, packed, layer->header.size);
  if (status == CONVC_OK)
    status = convc_rt_resolve_queue(name, options ? options->queue : NULL, &queue);
  if (status != CONVC_OK) return status;
  convc_rt_prepared* self = (convc_rt_prepared*)calloc(1, sizeof *self);
  if (!self) return convc_rt_driver_status(name, CL_OUT_OF_HOST_MEMORY, "preparing");
  self->handle.enqueue = convc_rt_enqueue;
  self->handle.release = release_prepared;
  self->handle.choice.failure = self->failure;
  self->layer = layer;
  self->queue = queue;
  convc_rt_retain_queue(&queue);

  char folder[CONVC_RT_PATH_SIZE];
  convc_rt_cache_folder(options, folder);
  status = load_first_that_fits(self, code, folder);
  if (status == CONVC_OK) status = upload_weights(self, packed);
  if (status == CONVC_OK) {
    self->handle.plan_index = self->option->plan;
    *prepared = &self->handle;
  } else {
    release_prepared(&self->handle);
  }
  return status;
}

/* The program is kept between calls. Buffers are not, since no call would ever free them. */
static convc_status prepare_on_default_queue(const convc_rt_layer* layer,
                                             convc_rt_device_code* code, const void* packed) {
  convc_rt_queue queue;
  convc_status status = convc_rt_resolve_queue(layer->kernel->name, NULL, &queue);
  if (status != CONVC_OK) return status;
  convc_rt_prepared* last = (convc_rt_prepared*)code->for_host_tensors;
  if (last && last->queue.handle == queue.handle) {
    status = load(last, "");
    return status == CONVC_OK ? upload_weights(last, packed) : status;
  }
  convc_opencl_release(code->for_host_tensors);
  return convc_rt_prepare(layer, code, NULL, packed, &code->for_host_tensors);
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
                                                    convc_rt_device_code* code,
                                                    const convc_context* context,
                                                    const convc_tensor* input, const void* packed,
                                                    const convc_tensor* residual,
                                                    convc_tensor* output) {
  convc_status status = convc_rt_check_run(layer, context, input, packed, residual, output);
  if (status != CONVC_OK) return status;
  pthread_mutex_lock(&one_kernel_at_a_time);
  status = prepare_on_default_queue(layer, code, packed);
  if (status == CONVC_OK) status = copy_and_run(code->for_host_tensors, input, residual, output);
  if (code->for_host_tensors) free_device_memory((convc_rt_prepared*)code->for_host_tensors);
  pthread_mutex_unlock(&one_kernel_at_a_time);
  return status;
}
