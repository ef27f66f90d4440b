/* Device tensors: allocating and checking them, and copying to and from the host. */
#include <stdio.h>
#include <string.h>

#include "driver.h"

CONVC_RT_SHARED convc_status convc_rt_create_buffer(const char* name, const convc_rt_queue* queue,
                                                    size_t bytes, cl_mem* buffer) {
  uint64_t most = UINT64_MAX;
  convc_rt_cl.GetDeviceInfo(queue->device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof most, &most, NULL);
  *buffer = NULL;
  if (bytes > most) {
    return convc_rt_fail(name, CONVC_ERROR_DEVICE_MEMORY,
                         "it needs a buffer of %zu bytes, but the device allows at most %llu",
                         bytes, (unsigned long long)most);
  }
  int error = 0;
  *buffer = convc_rt_cl.CreateBuffer(queue->context, CL_MEM_READ_WRITE, bytes, NULL, &error);
  /* Drivers put off allocating until the first use. */
  const char zero = 0;
  if (!error) {
    error = convc_rt_cl.EnqueueWriteBuffer(queue->handle, *buffer, 1, 0, 1, &zero, 0, NULL, NULL);
  }
  if (!error) return CONVC_OK;
  if (*buffer) convc_rt_cl.ReleaseMemObject(*buffer);
  *buffer = NULL;
  char doing[64];
  snprintf(doing, sizeof doing, "allocating %zu bytes", bytes);
  return convc_rt_driver_status(
      name, error == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : error, doing);
}

CONVC_RT_SHARED convc_status convc_rt_write_buffer(const char* name, const convc_rt_queue* queue,
                                                   cl_mem buffer, const void* bytes, size_t size) {
  const int error = size == 0 ? 0
                              : convc_rt_cl.EnqueueWriteBuffer(queue->handle, buffer, 1, 0, size,
                                                               bytes, 0, NULL, NULL);
  return convc_rt_driver_status(name, error, "writing to the device");
}

CONVC_RT_SHARED convc_status convc_rt_buffer_size(const char* name, const char* role,
                                                  const convc_rt_queue* queue, cl_mem buffer,
                                                  size_t* bytes) {
  cl_context context = NULL;
  if (!convc_rt_cl.GetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof *bytes, bytes, NULL) &&
      !convc_rt_cl.GetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof(void*), &context, NULL) &&
      context == queue->context) {
    return CONVC_OK;
  }
  return convc_rt_fail(name, CONVC_ERROR_ARGUMENT, "%.1024s is not a buffer of the queue's context",
                       role);
}

/* The lowest and highest element of the buffer that a tensor holds. Doubles cannot overflow. */
static void element_range(const convc_opencl_tensor* tensor, double range[2]) {
  range[0] = range[1] = (double)tensor->offset;
  for (int axis = 0; axis < 4; ++axis) {
    const double reach = (double)tensor->strides[axis] * ((double)tensor->shape.sizes[axis] - 1);
    range[reach > 0] += reach;
  }
}

static convc_status check_form(convc_dtype dtype, const convc_shape* shape) {
  if (dtype < CONVC_F32 || dtype > CONVC_S32) {
    return convc_rt_fail("convc", CONVC_ERROR_TYPE, "%d is not a convc_dtype", (int)dtype);
  }
  double count = 1;
  for (int axis = 0; axis < 4; ++axis) {
    count *= (double)shape->sizes[axis];
    if (count < 1 || count > 0x1p50) {
      return convc_rt_fail("convc", CONVC_ERROR_SHAPE, "axis %d of the tensor has the size %lld",
                           axis, (long long)shape->sizes[axis]);
    }
  }
  return CONVC_OK;
}

CONVC_RT_SHARED convc_status convc_rt_check_device_tensor(const char* name, const char* role,
                                                          const convc_rt_queue* queue,
                                                          const convc_opencl_tensor* tensor) {
  size_t bytes = 0;
  const convc_status status = convc_rt_buffer_size(name, role, queue, tensor->buffer, &bytes);
  if (status != CONVC_OK) return status;
  const size_t elements = bytes / convc_dtype_size(tensor->dtype);
  double range[2];
  element_range(tensor, range);
  if (range[0] >= 0 && range[1] < (double)elements) return CONVC_OK;
  return convc_rt_fail(name, CONVC_ERROR_BUFFER_TOO_SMALL,
                       "%s runs from element %.0f to %.0f, but its buffer has %zu elements", role,
                       range[0], range[1], elements);
}

CONVC_RT_COMMON convc_status convc_opencl_allocate(cl_command_queue handle, convc_dtype dtype,
                                                   convc_shape shape, convc_opencl_tensor* tensor) {
  if (!tensor) return convc_rt_fail("convc", CONVC_ERROR_NULL_POINTER, "tensor is null");
  tensor->buffer = NULL;
  convc_rt_queue queue;
  convc_status status = check_form(dtype, &shape);
  if (status == CONVC_OK) status = convc_rt_resolve_queue("convc", handle, &queue);
  if (status != CONVC_OK) return status;
  *tensor = convc_opencl_dense_tensor(NULL, dtype, shape);
  return convc_rt_create_buffer(
      "convc", &queue, convc_element_count(shape) * convc_dtype_size(dtype), &tensor->buffer);
}

CONVC_RT_COMMON void convc_opencl_free(convc_opencl_tensor* tensor) {
  if (!tensor || !tensor->buffer || convc_rt_load_driver("convc") != CONVC_OK) return;
  convc_rt_cl.ReleaseMemObject(tensor->buffer);
  tensor->buffer = NULL;
}

static void copy_elements(const convc_tensor* from, const convc_tensor* to) {
  const int64_t* sizes = from->shape.sizes;
  const int64_t element = (int64_t)convc_dtype_size(from->dtype);
  const int64_t run = from->strides[3] == 1 && to->strides[3] == 1 ? sizes[3] : 1;
  for (int64_t i = 0; i < (int64_t)convc_element_count(from->shape); i += run) {
    int64_t source = 0, target = 0, rest = i;
    for (int axis = 3; axis >= 0; rest /= sizes[axis--]) {
      source += rest % sizes[axis] * from->strides[axis];
      target += rest % sizes[axis] * to->strides[axis];
    }
    memcpy((char*)to->data + target * element, (const char*)from->data + source * element,
           (size_t)(run * element));
  }
}

static int is_dense(const convc_shape* shape, const int64_t strides[4]) {
  const convc_tensor dense = convc_dense_tensor(NULL, CONVC_U8, *shape);
  return memcmp(strides, dense.strides, sizeof dense.strides) == 0;
}

static convc_status transfer(cl_command_queue handle, const convc_tensor* host,
                             const convc_opencl_tensor* device, int uploads) {
  if (!device || !device->buffer) {
    return convc_rt_fail("convc", CONVC_ERROR_NULL_POINTER, "the device tensor is null");
  }
  convc_rt_queue queue;
  convc_status status = check_form(device->dtype, &device->shape);
  if (status == CONVC_OK) {
    status = convc_rt_check_tensor("convc", "the host tensor", host, device->dtype, &device->shape);
  }
  if (status == CONVC_OK) status = convc_rt_resolve_queue("convc", handle, &queue);
  if (status == CONVC_OK) {
    status = convc_rt_check_device_tensor("convc", "the device tensor", &queue, device);
  }
  if (status != CONVC_OK) return status;

  double range[2];
  element_range(device, range);
  const size_t element = convc_dtype_size(device->dtype);
  const size_t first = (size_t)range[0] * element;
  const size_t bytes = (size_t)(range[1] + 1) * element - first;
  int error = 0;
  if (is_dense(&host->shape, host->strides) && is_dense(&host->shape, device->strides)) {
    error = uploads ? convc_rt_cl.EnqueueWriteBuffer(queue.handle, device->buffer, 1, first, bytes,
                                                     host->data, 0, NULL, NULL)
                    : convc_rt_cl.EnqueueReadBuffer(queue.handle, device->buffer, 1, first, bytes,
                                                    host->data, 0, NULL, NULL);
    return convc_rt_driver_status("convc", error, "copying a tensor");
  }
  char* mapped = (char*)convc_rt_cl.EnqueueMapBuffer(queue.handle, device->buffer, 1,
                                                     uploads ? CL_MAP_WRITE : CL_MAP_READ, first,
                                                     bytes, 0, NULL, NULL, &error);
  if (error) return convc_rt_driver_status("convc", error, "mapping a tensor");
  convc_tensor view = *host;
  view.data = mapped + ((size_t)device->offset * element - first);
  memcpy(view.strides, device->strides, sizeof view.strides);
  copy_elements(uploads ? host : &view, uploads ? &view : host);
  error = convc_rt_cl.EnqueueUnmapMemObject(queue.handle, device->buffer, mapped, 0, NULL, NULL);
  if (!error) error = convc_rt_cl.Finish(queue.handle);
  return convc_rt_driver_status("convc", error, "unmapping a tensor");
}

CONVC_RT_COMMON convc_status convc_opencl_upload(cl_command_queue queue, const convc_tensor* from,
                                                 const convc_opencl_tensor* to) {
  return transfer(queue, from, to, 1);
}

CONVC_RT_COMMON convc_status convc_opencl_download(cl_command_queue queue,
                                                   const convc_opencl_tensor* from,
                                                   convc_tensor* to) {
  return transfer(queue, to, from, 0);
}

CONVC_RT_COMMON convc_status convc_opencl_finish(cl_command_queue handle) {
  convc_rt_queue queue;
  const convc_status status = convc_rt_resolve_queue("convc", handle, &queue);
  if (status != CONVC_OK) return status;
  return convc_rt_driver_status("convc", convc_rt_cl.Finish(queue.handle), "running the queue");
}
