/* Makes a model ready on a queue: one program, and each layer's weights. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loaded.h"

static pthread_mutex_t host_calls = PTHREAD_MUTEX_INITIALIZER;

CONVC_RT_SHARED void convc_rt_begin_host_call(void) {
  pthread_mutex_lock(&host_calls);
}

CONVC_RT_SHARED void convc_rt_end_host_call(void) {
  pthread_mutex_unlock(&host_calls);
}

static void drop(convc_rt_loaded_model* self, convc_rt_reserve* reserve) {
  if (reserve->buffer) convc_rt_cl.ReleaseMemObject(reserve->buffer);
  self->handle.device_bytes -= reserve->bytes;
  reserve->buffer = NULL;
  reserve->bytes = 0;
}

CONVC_RT_SHARED convc_status convc_rt_grow(convc_rt_loaded_model* self, convc_rt_reserve* reserve,
                                           size_t bytes) {
  if (reserve->buffer && bytes <= reserve->bytes) return CONVC_OK;
  drop(self, reserve);
  ++self->changes;
  const convc_status status = convc_rt_create_buffer(self->handle.model->name, &self->queue,
                                                     bytes > 0 ? bytes : 1, &reserve->buffer);
  if (status == CONVC_OK) self->handle.device_bytes += reserve->bytes = bytes;
  return status;
}

CONVC_RT_SHARED void convc_rt_unload_memory(convc_rt_loaded_model* self) {
  for (int i = 0; self->steps && i < self->handle.model->step_count; ++i) {
    convc_rt_release_entries(&self->steps[i].entries);
    drop(self, &self->steps[i].packed[CONVC_RT_WEIGHTS]);
    drop(self, &self->steps[i].packed[CONVC_RT_TERMS]);
  }
  for (int i = 0; i < CONVC_RT_INTERMEDIATES; ++i) drop(self, &self->intermediates[i]);
  drop(self, &self->constants);
}

static void unload_program(convc_rt_loaded_model* self) {
  convc_rt_unload_memory(self);
  if (self->program) convc_rt_cl.ReleaseProgram(self->program);
  self->program = NULL;
}

static void release_model(convc_opencl_model* prepared) {
  convc_rt_loaded_model* self = (convc_rt_loaded_model*)prepared;
  unload_program(self);
  drop(self, &self->arena);
  for (int i = 0; self->copies && i < prepared->model->input_count + prepared->model->output_count;
       ++i)
    drop(self, &self->copies[i]);
  convc_rt_release_queue(&self->queue);
  void* const blocks[] = {self->steps,    self->own_steps,   self->host_constants,
                          self->computed, self->views,       self->ports,
                          self->copies,   self->output_dims, self};
  for (size_t i = 0; i < sizeof blocks / sizeof blocks[0]; ++i) free(blocks[i]);
}

/* The first variant of which every step fits, in one way or the other; else the last. */
static int variant_for(const convc_rt_model* model, const convc_rt_limits* limits) {
  for (int index = 0; index < model->variant_count - 1; ++index) {
    const convc_rt_variant* variant = &model->variants[index];
    int fits = !variant->needs_tensor_cores || limits->tensor_cores != CONVC_RT_NO_TENSOR_CORES;
    for (int i = 0; i < model->described->step_count && fits; ++i) {
      const convc_rt_step* step = &variant->steps[i];
      fits =
          !step->program || convc_rt_fits(limits, step->fallback ? step->fallback : step->program);
    }
    if (fits) return index;
  }
  return model->variant_count - 1;
}

/* What fits is known for sure only once it is built. */
CONVC_RT_SHARED int convc_rt_device_variant(const convc_rt_model* model) {
  cl_device_id device = NULL;
  convc_rt_limits limits;
  if (convc_rt_default_device(&device) != CONVC_OK ||
      convc_rt_device_limits(model->described->name, device, &limits) != CONVC_OK) {
    return -1;
  }
  convc_rt_begin_host_call();
  const convc_rt_loaded_model* last = (const convc_rt_loaded_model*)model->host_calls->loaded;
  const int index = last && last->queue.device == device ? last->handle.variant_index
                                                         : variant_for(model, &limits);
  convc_rt_end_host_call();
  return index;
}

/* Says whether the step had a fallback left. */
static int fall_back(convc_rt_step* step) {
  if (!step->fallback) return 0;
  step->program = step->fallback;
  step->run = step->run_fallback;
  step->fallback = NULL;
  return 1;
}

static void adopt_variant(convc_rt_loaded_model* self) {
  self->handle.variant_index = variant_for(self->model, &self->limits);
  const convc_rt_variant* variant = &self->model->variants[self->handle.variant_index];
  self->variant = *variant;
  self->variant.steps = self->own_steps;
  for (int i = 0; i < self->handle.model->step_count; ++i) {
    convc_rt_step* step = &self->own_steps[i];
    *step = variant->steps[i];
    if (step->program && !convc_rt_fits(&self->limits, step->program)) fall_back(step);
    if (step->packing >= 0) self->steps[i].packing = &variant->packings[step->packing];
  }
}

static convc_status reserve_buffers(convc_rt_loaded_model* self, convc_rt_loaded_step* step) {
  convc_status status = CONVC_OK;
  for (int i = 0; i < CONVC_RT_INTERMEDIATES && status == CONVC_OK; ++i)
    status = convc_rt_grow(self, &self->intermediates[i], step->program->intermediate_bytes[i]);
  for (int i = CONVC_RT_WEIGHTS; step->packing && i <= CONVC_RT_TERMS && status == CONVC_OK; ++i) {
    status =
        convc_rt_grow(self, &step->packed[i],
                      convc_rt_section_bytes(i == CONVC_RT_WEIGHTS ? &step->packing->packed_weights
                                                                   : &step->packing->packed_terms));
  }
  return status;
}

static convc_status create_entries(convc_rt_loaded_model* self, const convc_rt_build* build,
                                   convc_rt_loaded_step* step) {
  cl_mem unused = self->constants.buffer;
  const cl_mem buffers[CONVC_RT_OWN_BUFFERS] = {
      step->packing ? step->packed[0].buffer : unused,
      step->packing ? step->packed[1].buffer : unused, self->intermediates[0].buffer,
      self->intermediates[1].buffer, self->intermediates[2].buffer};
  return convc_rt_create_entries(build, self->program, step->program, buffers, &step->entries);
}

/* Sets `*is_changed` where it failed, and has put in fallbacks that may do better. */
static convc_status load_program(convc_rt_loaded_model* self, const char* folder, int* is_changed) {
  const int count = self->handle.model->step_count;
  const convc_rt_program** parts =
      (const convc_rt_program**)calloc((size_t)count + 1, sizeof(void*));
  convc_rt_build build = {self->handle.model->name, &self->queue, folder, &self->limits, parts, 0};
  if (!parts) return convc_rt_driver_status(build.name, CL_OUT_OF_HOST_MEMORY, "preparing");
  convc_status status = convc_rt_grow(self, &self->constants, (size_t)self->model->constants_size);
  for (int i = 0; i < count; ++i) {
    const convc_rt_program* program = self->steps[i].program = self->own_steps[i].program;
    if (!program) continue;
    int place = 0;
    while (place < build.part_count && parts[place] != program) ++place;
    if (place == build.part_count) parts[build.part_count++] = program;
    if (status == CONVC_OK) status = reserve_buffers(self, &self->steps[i]);
  }
  self->handle.choice.tensor_cores = convc_rt_tensor_cores_name(&build);
  if (status == CONVC_OK && build.part_count > 0 && !self->program)
    status = convc_rt_build_program(&build, &self->program, &self->handle.from_cache);
  if (status == CONVC_OK) {
    for (int i = 0; i < count; ++i) {
      if (!self->steps[i].program) continue;
      const convc_status own = create_entries(self, &build, &self->steps[i]);
      if (own == CONVC_OK) continue;
      status = own;
      *is_changed = fall_back(&self->own_steps[i]);
      if (!*is_changed) break;
    }
  } else if (convc_rt_tensor_cores_of(&build) == CONVC_RT_NO_TENSOR_CORES) {
    for (int i = 0; i < count; ++i) *is_changed |= fall_back(&self->own_steps[i]);
  }
  free((void*)parts);
  return status;
}

static convc_status load_best_variant(convc_rt_loaded_model* self, const char* folder) {
  convc_status status =
      convc_rt_device_limits(self->handle.model->name, self->queue.device, &self->limits);
  if (status != CONVC_OK) return status;
  do {
    adopt_variant(self);
    for (int is_changed = 1; is_changed;) {
      is_changed = 0;
      unload_program(self);
      status = load_program(self, folder, &is_changed);
      if (status != CONVC_OK && !self->failure[0])
        snprintf(self->failure, sizeof self->failure, "%s", convc_last_error());
    }
  } while (status != CONVC_OK && self->variant.needs_tensor_cores &&
           convc_rt_lower_limits(&self->limits));
  return status;
}

static convc_status upload_sections(convc_rt_loaded_model* self, const convc_rt_loaded_step* step,
                                    const uint8_t* weights, const uint8_t* terms) {
  const char* name = self->handle.model->name;
  const convc_rt_reserve* to = step->packed;
  const convc_status status =
      convc_rt_write_buffer(name, &self->queue, to[0].buffer, weights, to[0].bytes);
  return status != CONVC_OK
             ? status
             : convc_rt_write_buffer(name, &self->queue, to[1].buffer, terms, to[1].bytes);
}

CONVC_RT_SHARED convc_status convc_rt_upload_layer(convc_rt_loaded_model* self,
                                                   convc_rt_loaded_step* step, const void* weights,
                                                   const void* bias) {
  convc_rt_packing packing = *step->packing;
  packing.packed_weights.offset -= packing.packed_terms.offset;
  packing.packed_terms.offset = 0;
  uint8_t* packed =
      (uint8_t*)malloc(packing.packed_weights.offset + step->packed[CONVC_RT_WEIGHTS].bytes);
  if (!packed)
    return convc_rt_driver_status(self->handle.model->name, CL_OUT_OF_HOST_MEMORY, "packing");
  convc_rt_pack_weights(&packing, weights, bias, 1, packed);
  const convc_status status =
      upload_sections(self, step, packed + packing.packed_weights.offset, packed);
  free(packed);
  return status;
}

static convc_status upload_model(convc_rt_loaded_model* self, const uint8_t* file) {
  const convc_rt_model* model = self->model;
  const uint8_t* constants =
      file + (model->is_packed ? self->variant.packed_offset : CONVC_RT_ALIGNMENT);
  const size_t size = (size_t)model->constants_size;
  convc_status status = convc_rt_write_buffer(model->described->name, &self->queue,
                                              self->constants.buffer, constants, size);
  for (int i = 0; i < model->described->step_count && status == CONVC_OK; ++i) {
    convc_rt_loaded_step* step = &self->steps[i];
    const convc_rt_packing* packing = step->packing;
    if (!packing) continue;
    if (packing->weights >= 0 && model->is_packed) {
      status = upload_sections(self, step, constants + packing->packed_weights.offset,
                               constants + packing->packed_terms.offset);
    } else if (packing->weights >= 0) {
      status = convc_rt_upload_layer(self, step, file + packing->weights,
                                     packing->bias < 0 ? NULL : file + packing->bias);
    } else if (!self->host_constants) {
      self->host_constants = (uint8_t*)malloc(size + 1);
      if (!self->host_constants)
        return convc_rt_driver_status(model->described->name, CL_OUT_OF_HOST_MEMORY, "preparing");
      memcpy(self->host_constants, constants, size);
    }
  }
  return status;
}

static int allocate_tables(convc_rt_loaded_model* self) {
  const convc_model* described = self->handle.model;
  const size_t steps = (size_t)described->step_count + 1;
  const size_t ports = (size_t)described->input_count + (size_t)described->output_count;
  self->steps = (convc_rt_loaded_step*)calloc(steps, sizeof *self->steps);
  self->own_steps = (convc_rt_step*)calloc(steps, sizeof *self->own_steps);
  self->computed = (int64_t*)calloc((size_t)self->model->formula_count + 1, sizeof(int64_t));
  self->views = (convc_array*)calloc(ports, sizeof *self->views);
  self->ports = (convc_opencl_array*)calloc(ports + CONVC_RT_IMAGES, sizeof *self->ports);
  self->copies = (convc_rt_reserve*)calloc(ports, sizeof *self->copies);
  self->handle.output_dims = self->output_dims = (convc_dims*)calloc(ports, sizeof(convc_dims));
  return self->output_dims && self->steps && self->own_steps && self->computed && self->views &&
         self->ports && self->copies;
}

CONVC_RT_SHARED convc_status convc_rt_reload(convc_rt_loaded_model* self, const void* weights) {
  int is_changed = 0;
  const convc_status status = load_program(self, "", &is_changed);
  if (is_changed) unload_program(self);
  return status == CONVC_OK ? upload_model(self, (const uint8_t*)weights) : status;
}

CONVC_RT_SHARED convc_status convc_rt_load(const convc_opencl_options* options,
                                           const convc_rt_model* model, const void* weights,
                                           convc_rt_loaded_model** loaded) {
  const char* name = model->described->name;
  convc_rt_queue queue;
  convc_status status = convc_rt_resolve_queue(name, options ? options->queue : NULL, &queue);
  if (status != CONVC_OK) return status;
  convc_rt_loaded_model* self = (convc_rt_loaded_model*)calloc(1, sizeof *self);
  if (!self) return convc_rt_driver_status(name, CL_OUT_OF_HOST_MEMORY, "preparing");
  self->handle.model = model->described;
  self->handle.release = release_model;
  self->handle.choice.failure = self->failure;
  self->model = model;
  self->queue = queue;
  convc_rt_retain_queue(&queue);

  char folder[CONVC_RT_PATH_SIZE];
  convc_rt_cache_folder(options, folder);
  status = allocate_tables(self) ? load_best_variant(self, folder)
                                 : convc_rt_driver_status(name, CL_OUT_OF_HOST_MEMORY, "preparing");
  if (status == CONVC_OK) status = upload_model(self, (const uint8_t*)weights);
  if (status == CONVC_OK) {
    *loaded = self;
  } else {
    release_model(&self->handle);
  }
  return status;
}
