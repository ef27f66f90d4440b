#include "device.h"

#ifdef CONVC_WITH_OPENCL
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void use_device(job* it) {
  static convc_opencl_device device;
  const char* choice = it->request->device;
  if (!device.id) {
    int count = 0;
    check(convc_opencl_list_devices(NULL, 0, &count));
    if (convc_opencl_find_device(choice, &device) != CONVC_OK) {
      fprintf(stderr, "%s\n", convc_last_error());
      exit(RUNNER_EXIT_BAD_DATA);
    }
    convc_opencl_options options = {0};
    check(convc_opencl_create_queue(choice, &options.queue));
    check(convc_opencl_set_defaults(&options));
    convc_opencl_release_queue(options.queue);
  }
  memcpy(it->reply.device, device.name, sizeof it->reply.device);
}

void note_choice(job* it, const convc_opencl_choice* choice) {
  snprintf(it->reply.tensor_cores, sizeof it->reply.tensor_cores, "%s", choice->tensor_cores);
  snprintf(it->reply.failure, sizeof it->reply.failure, "%s", choice->failure);
}

static convc_tensor whole_region(const buffer* memory) {
  return convc_dense_tensor(memory->region, CONVC_U8,
                            convc_make_shape(1, 1, 1, (int64_t)memory->region_size));
}

convc_opencl_tensor mirror(const placed* host) {
  const convc_tensor region = whole_region(host->memory);
  convc_opencl_tensor device;
  check(convc_opencl_allocate(NULL, region.dtype, region.shape, &device));
  check(convc_opencl_upload(NULL, &region, &device));
  device.dtype = host->array.dtype;
  device.offset =
      (host->memory->data - host->memory->region) / (int64_t)convc_dtype_size(device.dtype);
  memcpy(device.shape.sizes, host->array.dims.sizes, sizeof device.shape.sizes);
  memcpy(device.strides, host->strides, sizeof device.strides);
  return device;
}

void fetch_mirror(const convc_opencl_tensor* device, const placed* host) {
  convc_tensor region = whole_region(host->memory);
  const convc_opencl_tensor written =
      convc_opencl_dense_tensor(device->buffer, region.dtype, region.shape);
  check(convc_opencl_download(NULL, &written, &region));
}

void finish_queue(void) {
  check(convc_opencl_finish(NULL));
}
#endif
