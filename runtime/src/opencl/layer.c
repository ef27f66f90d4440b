/* A layer's API on a device, over its model of one step. */
#include <stdlib.h>
#include <string.h>

#include "loaded.h"

typedef struct prepared_layer {
  convc_opencl_kernel handle;
  const convc_rt_layer* layer;
  convc_rt_loaded_model* loaded;
} prepared_layer;

typedef struct layer_launches {
  convc_rt_loaded_model* loaded;
  convc_rt_launches run;
} layer_launches;

static int64_t misalignment(const convc_opencl_tensor* image) {
  void* host_memory = NULL;
  convc_rt_cl.GetMemObjectInfo(image->buffer, CL_MEM_HOST_PTR, sizeof(void*), &host_memory, NULL);
  int64_t bits = image->offset | (int64_t)((uintptr_t)host_memory / convc_dtype_size(image->dtype));
  for (int axis = 0; axis < 3; ++axis) {
    if (image->shape.sizes[axis] > 1) bits |= image->strides[axis];
  }
  return bits;
}

static int enqueue_only_step(const convc_rt_pass* pass, void* argument) {
  layer_launches* launches = (layer_launches*)argument;
  return convc_rt_enqueue_step(launches->loaded, pass, 0, &launches->run);
}

static convc_status enqueue_layer(convc_opencl_kernel* kernel, const convc_opencl_tensor* input,
                                  const convc_opencl_tensor* residual,
                                  const convc_opencl_tensor* output) {
  static const char* const roles[CONVC_RT_IMAGES] = {"input", "residual", "output"};
  const prepared_layer* self = (const prepared_layer*)kernel;
  const char* name = self->layer->kernel->name;
  const convc_opencl_tensor* given[CONVC_RT_IMAGES] = {input, residual, output};
  convc_tensor views[CONVC_RT_IMAGES];
  const convc_tensor* images[CONVC_RT_IMAGES] = {NULL, NULL, NULL};
  for (int i = 0; i < CONVC_RT_IMAGES; ++i) {
    if (!given[i]) continue;
    const convc_opencl_array port = {given[i]->buffer, given[i]->offset, given[i]->dtype, {0, {0}}};
    views[i].data = convc_rt_place_port(self->loaded, i, port);
    views[i].dtype = given[i]->dtype;
    views[i].shape = given[i]->shape;
    memcpy(views[i].strides, given[i]->strides, sizeof views[i].strides);
    images[i] = &views[i];
  }
  layer_launches launches;
  memset(&launches, 0, sizeof launches);
  launches.loaded = self->loaded;
  convc_status status = convc_rt_check_tensors(self->layer, images[0], images[1], images[2]);
  for (int i = 0, count = 0; i < CONVC_RT_IMAGES && status == CONVC_OK; ++i) {
    if (!given[i]) continue;
    status = convc_rt_check_device_tensor(name, roles[i], &self->loaded->queue, given[i]);
    if (status == CONVC_OK) launches.run.misalignments[count++] = misalignment(given[i]);
  }
  if (status != CONVC_OK) return status;
  status = convc_rt_run_batch(self->layer, images, convc_rt_device_pass(self->loaded),
                              enqueue_only_step, &launches);
  return status != CONVC_OK ? status
                            : convc_rt_driver_status(name, launches.run.error, "enqueuing it");
}

static void release_layer(convc_opencl_kernel* kernel) {
  convc_opencl_release_model(&((prepared_layer*)kernel)->loaded->handle);
  free(kernel);
}

static prepared_layer layer_over(const convc_rt_layer* layer, convc_rt_loaded_model* loaded) {
  const convc_opencl_model* model = &loaded->handle;
  const prepared_layer self = {{enqueue_layer, release_layer, model->device_bytes,
                                model->from_cache, model->variant_index, model->choice},
                               layer,
                               loaded};
  return self;
}

CONVC_RT_SHARED convc_status convc_rt_prepare_layer_on(const convc_opencl_options* options,
                                                       const convc_rt_layer* layer,
                                                       const void* packed,
                                                       convc_opencl_kernel** prepared) {
  const char* name = layer->kernel->name;
  if (!prepared) return convc_rt_fail(name, CONVC_ERROR_NULL_POINTER, "prepared is null");
  *prepared = NULL;
  convc_rt_loaded_model* loaded = NULL;
  convc_status status = convc_rt_check_header(layer, packed, (size_t)layer->header.size);
  if (status == CONVC_OK) status = convc_rt_load(options, layer->model, packed, &loaded);
  if (status != CONVC_OK) return status;
  prepared_layer* self = (prepared_layer*)malloc(sizeof *self);
  if (!self) {
    convc_opencl_release_model(&loaded->handle);
    return convc_rt_driver_status(name, CL_OUT_OF_HOST_MEMORY, "preparing");
  }
  *self = layer_over(layer, loaded);
  *prepared = &self->handle;
  return CONVC_OK;
}

static convc_status load_on_default_queue(const convc_rt_model* model, const void* packed) {
  convc_rt_queue queue;
  convc_status status = convc_rt_resolve_queue(model->described->name, NULL, &queue);
  if (status != CONVC_OK) return status;
  convc_rt_loaded_model* loaded = (convc_rt_loaded_model*)model->host_calls->loaded;
  if (loaded && loaded->queue.handle == queue.handle) return convc_rt_reload(loaded, packed);
  convc_opencl_release_model(model->host_calls->loaded);
  status = convc_rt_load(NULL, model, packed, &loaded);
  model->host_calls->loaded = status == CONVC_OK ? &loaded->handle : NULL;
  return status;
}

static convc_status copy_and_run(prepared_layer self, const convc_tensor* input,
                                 const convc_tensor* residual, convc_tensor* output) {
  cl_command_queue queue = self.loaded->queue.handle;
  const convc_tensor* const host[CONVC_RT_IMAGES] = {input, residual, output};
  convc_opencl_tensor device[CONVC_RT_IMAGES] = {{0}};
  convc_status status = CONVC_OK;
  for (int i = 0; i < CONVC_RT_IMAGES && status == CONVC_OK; ++i) {
    if (!host[i]) continue;
    status = convc_opencl_allocate(queue, host[i]->dtype, host[i]->shape, &device[i]);
    if (status == CONVC_OK && i != CONVC_RT_OUTPUT)
      status = convc_opencl_upload(queue, host[i], &device[i]);
  }
  if (status == CONVC_OK) {
    status = enqueue_layer(&self.handle, &device[CONVC_RT_INPUT],
                           residual ? &device[CONVC_RT_RESIDUAL] : NULL, &device[CONVC_RT_OUTPUT]);
  }
  if (status == CONVC_OK) status = convc_opencl_download(queue, &device[CONVC_RT_OUTPUT], output);
  for (int i = 0; i < CONVC_RT_IMAGES; ++i) convc_opencl_free(&device[i]);
  return status;
}

/* The program is kept between calls. Buffers are not, since no call would ever free them. */
CONVC_RT_SHARED convc_status convc_rt_device_run_layer(
    const convc_rt_layer* layer, const convc_context* context, const convc_tensor* input,
    const void* packed, const convc_tensor* residual, convc_tensor* output) {
  convc_status status = convc_rt_check_run(layer, context, input, packed, residual, output);
  if (status != CONVC_OK) return status;
  convc_rt_begin_host_call();
  status = load_on_default_queue(layer->model, packed);
  convc_rt_loaded_model* loaded = (convc_rt_loaded_model*)layer->model->host_calls->loaded;
  if (status == CONVC_OK) status = copy_and_run(layer_over(layer, loaded), input, residual, output);
  if (loaded) convc_rt_unload_memory(loaded);
  convc_rt_end_host_call();
  return status;
}
