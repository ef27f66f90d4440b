/* Makes a whole model ready on a queue: one program, one arena, and each layer's weights. */
#include <stdlib.h>
#include <string.h>

#include "loaded_model.h"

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

static void unload_program(convc_rt_loaded_model* self) {
  for (int i = 0; self->steps && i < self->handle.model->step_count; ++i) {
    convc_rt_release_entries(&self->steps[i].entries);
    drop(self, &self->steps[i].packed[CONVC_RT_WEIGHTS]);
    drop(self, &self->steps[i].packed[CONVC_RT_TERMS]);
  }
  for (int i = 0; i < CONVC_RT_INTERMEDIATES; ++i) drop(self, &self->intermediates[i]);
  if (self->program) convc_rt_cl.ReleaseProgram(self->program);
  self->program = NULL;
}

static void release_model(convc_opencl_model* prepared) {
  convc_rt_loaded_model* self = (convc_rt_loaded_model*)prepared;
  unload_program(self);
  drop(self, &self->constants);
  drop(self, &self->arena);
  for (int i = 0; self->copies && i < prepared->model->input_count + prepared->model->output_count;
       ++i)
    drop(self, &self->copies[i]);
  convc_rt_release_queue(&self->queue);
  void* const blocks[] = {self->steps,          self->own_steps, self->own_packings,
                          self->host_constants, self->computed,  self->views,
                          self->ports,          self->copies,    self};
  for (size_t i = 0; i < sizeof blocks / sizeof blocks[0]; ++i) free(blocks[i]);
}

CONVC_RT_SHARED int convc_rt_variant_for(const convc_rt_model* model,
                                         const convc_rt_model_code* code,
                                         const convc_rt_limits* limits) {
  const int count = model->described->step_count;
  int variant = 0;
  for (int i = 0; i < count && variant < model->variant_count - 1; ++i) {
    const convc_rt_step_code* step = &code->steps[variant * count + i];
    if (limits->tensor_cores != CONVC_RT_NO_TENSOR_CORES &&
        convc_rt_fits(limits, step->fallback ? step->fallback : step->program)) {
      continue;
    }
    ++variant;
    i = -1;
  }
  return variant;
}

static void fall_back(convc_rt_loaded_model* self, const convc_rt_step_code* code, int step) {
  self->steps[step].program = code[step].fallback;
  self->own_steps[step].run = code[step].run_fallback;
}

static void adopt_variant(convc_rt_loaded_model* self, const convc_rt_step_code* code,
                          const convc_rt_limits* limits) {
  const convc_rt_variant* variant = &self->model->variants[self->handle.variant_index];
  self->variant = *variant;
  self->variant.steps = self->own_steps;
  self->variant.packings = self->own_packings;
  for (int i = 0; i < self->handle.model->step_count; ++i) {
    const int packing = variant->steps[i].packing;
    self->own_steps[i] = variant->steps[i];
    self->steps[i].program = code[i].program;
    if (code[i].fallback && !convc_rt_fits(limits, code[i].program)) fall_back(self, code, i);
    if (packing < 0) continue;
    self->steps[i].packing = &variant->packings[packing];
    /* The driver of steps must not pack anything itself. */
    self->own_packings[packing] = variant->packings[packing];
    self->own_packings[packing].weights = 0;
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

/* Sets `*is_changed` where it failed on kernels that are too large, and has put their fallbacks in.
 */
static convc_status load_program(convc_rt_loaded_model* self, const convc_rt_step_code* code,
                                 convc_rt_build build, int* is_changed) {
  const int count = self->handle.model->step_count;
  const convc_rt_program** parts =
      (const convc_rt_program**)calloc((size_t)count + 1, sizeof(void*));
  if (!parts) return convc_rt_driver_status(build.name, CL_OUT_OF_HOST_MEMORY, "preparing");
  convc_status status = CONVC_OK;
  for (int i = 0; i < count && status == CONVC_OK; ++i) {
    int place = 0;
    while (place < build.part_count && parts[place] != self->steps[i].program) ++place;
    if (place == build.part_count) parts[build.part_count++] = self->steps[i].program;
    status = reserve_buffers(self, &self->steps[i]);
  }
  build.parts = parts;
  self->handle.choice.tensor_cores = convc_rt_tensor_cores_name(&build);
  if (status == CONVC_OK && count > 0)
    status = convc_rt_build_program(&build, &self->program, &self->handle.from_cache);
  free((void*)parts);
  if (status != CONVC_OK) return status;

  for (int i = 0; i < count; ++i) {
    convc_rt_loaded_step* step = &self->steps[i];
    cl_mem unused = self->constants.buffer;
    const cl_mem buffers[CONVC_RT_OWN_BUFFERS] = {
        step->packing ? step->packed[0].buffer : unused,
        step->packing ? step->packed[1].buffer : unused, self->intermediates[0].buffer,
        self->intermediates[1].buffer, self->intermediates[2].buffer};
    const convc_status own =
        convc_rt_create_entries(&build, self->program, step->program, buffers, &step->entries);
    if (own == CONVC_OK) continue;
    status = own;
    *is_changed = code[i].fallback && step->program != code[i].fallback;
    if (!*is_changed) break;
    fall_back(self, code, i);
  }
  return status;
}

static convc_status load_best_variant(convc_rt_loaded_model* self, const convc_rt_model_code* code,
                                      const char* folder) {
  const convc_model* described = self->handle.model;
  convc_rt_limits limits;
  convc_status status = convc_rt_device_limits(described->name, self->queue.device, &limits);
  if (status != CONVC_OK) return status;
  const convc_rt_build build = {described->name, &self->queue, folder, &limits, NULL, 0};
  do {
    const int variant = self->handle.variant_index =
        convc_rt_variant_for(self->model, code, &limits);
    const convc_rt_step_code* steps = code->steps + (size_t)variant * (size_t)described->step_count;
    adopt_variant(self, steps, &limits);
    for (int is_changed = 1; is_changed;) {
      is_changed = 0;
      unload_program(self);
      status = load_program(self, steps, build, &is_changed);
      if (status != CONVC_OK) convc_rt_keep_first_failure(self->failure);
    }
  } while (status != CONVC_OK && self->handle.variant_index < self->model->variant_count - 1 &&
           convc_rt_lower_limits(&limits));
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
  convc_rt_pack_weights(&packing, weights, bias, packed);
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
  self->own_packings = (convc_rt_packing*)calloc(steps, sizeof *self->own_packings);
  self->computed = (int64_t*)calloc((size_t)self->model->formula_count + 1, sizeof(int64_t));
  self->views = (convc_array*)calloc(ports, sizeof *self->views);
  self->ports = (convc_opencl_array*)calloc(ports, sizeof *self->ports);
  self->copies = (convc_rt_reserve*)calloc(ports, sizeof *self->copies);
  return self->steps && self->own_steps && self->own_packings && self->computed && self->views &&
         self->ports && self->copies;
}

static convc_status load_model(convc_rt_loaded_model* self, const convc_rt_model_code* code,
                               const convc_opencl_options* options, const void* weights) {
  const convc_rt_model* model = self->model;
  if (!allocate_tables(self))
    return convc_rt_driver_status(model->described->name, CL_OUT_OF_HOST_MEMORY, "preparing");
  char folder[CONVC_RT_PATH_SIZE];
  convc_rt_cache_folder(options, folder);
  const convc_rt_pass pass = {model, NULL, self->computed, 1, NULL, NULL, NULL, NULL, NULL};
  convc_status status = convc_rt_compute_sizes(model, self->computed, NULL, 0);
  if (status == CONVC_OK)
    status = convc_rt_grow(self, &self->arena, (size_t)convc_rt_value(&pass, model->arena_size));
  if (status == CONVC_OK)
    status = convc_rt_grow(self, &self->constants, (size_t)model->constants_size);
  if (status == CONVC_OK) status = load_best_variant(self, code, folder);
  return status == CONVC_OK ? upload_model(self, (const uint8_t*)weights) : status;
}

CONVC_RT_SHARED convc_status convc_rt_prepare_device_model(const convc_rt_model* model,
                                                           const convc_rt_model_code* code,
                                                           const convc_opencl_options* options,
                                                           const void* weights, size_t weights_size,
                                                           convc_opencl_model** prepared) {
  const char* name = model->described->name;
  if (!prepared) return convc_rt_fail_in(name, CONVC_ERROR_NULL_POINTER, "prepared is null");
  *prepared = NULL;
  if (!weights) weights = model->embedded;
  convc_rt_queue queue;
  convc_status status = convc_rt_check_weights(model, weights, weights_size);
  if (status == CONVC_OK)
    status = convc_rt_resolve_queue(name, options ? options->queue : NULL, &queue);
  if (status != CONVC_OK) return status;
  convc_rt_loaded_model* self = (convc_rt_loaded_model*)calloc(1, sizeof *self);
  if (!self) return convc_rt_driver_status(name, CL_OUT_OF_HOST_MEMORY, "preparing");
  self->handle.model = model->described;
  self->handle.enqueue_steps = convc_rt_enqueue_steps;
  self->handle.release = release_model;
  self->handle.check_run = convc_rt_check_device_run;
  self->handle.choice.failure = self->failure;
  self->model = model;
  self->queue = queue;
  convc_rt_retain_queue(&queue);
  status = load_model(self, code, options, weights);
  if (status == CONVC_OK) {
    *prepared = &self->handle;
  } else {
    release_model(&self->handle);
  }
  return status;
}
