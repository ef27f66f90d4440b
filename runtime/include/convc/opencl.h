/* Runs kernels on an app's own OpenCL queue and buffers. C99, usable from C++.
 *
 * For a kernel named k, the header of an OpenCL library declares, beside the usual functions:
 *
 *   convc_status k_prepare(options, packed, &prepared);
 *
 * It does everything that is slow: it builds or loads the program, uploads the packed weights and
 * allocates intermediates. convc_opencl_enqueue then only enqueues.
 *
 * This header needs no OpenCL header, and its handles are those of CL/cl.h. The driver is loaded
 * at the first call; without one, calls return CONVC_ERROR_NO_DEVICE. */
#ifndef CONVC_OPENCL_H
#define CONVC_OPENCL_H

#include "convc.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct _cl_device_id* convc_cl_device_id;
typedef struct _cl_command_queue* convc_cl_command_queue;
typedef struct _cl_mem* convc_cl_mem;

typedef struct convc_opencl_device {
  convc_cl_device_id id;
  int is_gpu;
  char name[256];
  char platform[256];
  char driver_version[256];
} convc_opencl_device;

/* Lists the devices of all platforms, GPUs first. Fills at most `capacity` entries, and sets
 * `count` to how many there are. */
convc_status convc_opencl_list_devices(convc_opencl_device* devices, int capacity, int* count);

/* `choice` is a position in that list, or a part of a device's or its platform's name in any case.
 * NULL or "" means the environment's CONVC_OPENCL_DEVICE, or else the first device. */
convc_status convc_opencl_find_device(const char* choice, convc_opencl_device* device);

/* Zero the fields that you do not use. */
typedef struct convc_opencl_options {
  /* An in-order queue, which gives the context and the device. NULL means the default queue. */
  convc_cl_command_queue queue;
  /* Compiled programs are kept here; it is created if need be. NULL means the default folder, and
   * "" means none. */
  const char* cache_folder;
  void* reserved[6];
} convc_opencl_options;

/* The defaults, which k_run uses too. Until they are set, the queue is a new one on
 * convc_opencl_find_device(NULL), and the folder is the environment's CONVC_OPENCL_CACHE or none.
 * A NULL field is left as it is. */
convc_status convc_opencl_set_defaults(const convc_opencl_options* options);

/* An in-order queue in a new context, on convc_opencl_find_device(choice). */
convc_status convc_opencl_create_queue(const char* choice, convc_cl_command_queue* queue);
void convc_opencl_release_queue(convc_cl_command_queue queue);

/* A view of a device buffer. The offset and the strides count elements. */
typedef struct convc_opencl_tensor {
  convc_cl_mem buffer;
  int64_t offset;
  convc_dtype dtype;
  convc_shape shape;
  int64_t strides[4];
} convc_opencl_tensor;

static inline convc_opencl_tensor convc_opencl_dense_tensor(convc_cl_mem buffer, convc_dtype dtype,
                                                            convc_shape shape) {
  const convc_tensor dense = convc_dense_tensor(NULL, dtype, shape);
  convc_opencl_tensor tensor = {buffer, 0, dtype, shape, {0, 0, 0, 0}};
  for (int axis = 0; axis < 4; ++axis) tensor.strides[axis] = dense.strides[axis];
  return tensor;
}

/* Which program a device runs. The texts last as long as the kernel or model that has them. */
typedef struct convc_opencl_choice {
  const char* tensor_cores; /* "wgmma", "mma", "emulated", or "off" where nothing uses them */
  const char* failure;      /* the error of a faster program that was tried first, or "" */
} convc_opencl_choice;

/* A kernel with its weights, ready on one queue. One thread at a time may use it. */
typedef struct convc_opencl_kernel convc_opencl_kernel;
struct convc_opencl_kernel {
  convc_status (*enqueue)(convc_opencl_kernel* kernel, const convc_opencl_tensor* input,
                          const convc_opencl_tensor* residual, const convc_opencl_tensor* output);
  void (*release)(convc_opencl_kernel* kernel);
  size_t device_bytes; /* of its weights and intermediates */
  int from_cache;      /* whether its program came from the cache folder */
  int plan_index;      /* which of the manifest's plans suits the device */
  convc_opencl_choice choice;
};

/* Enqueues one run, at any size that the kernel takes. It does not copy, allocate or wait.
 * residual is NULL for a kernel without one. */
convc_status convc_opencl_enqueue(convc_opencl_kernel* kernel, const convc_opencl_tensor* input,
                                  const convc_opencl_tensor* residual,
                                  const convc_opencl_tensor* output);

/* Runs that are already enqueued still finish. NULL is ignored. */
void convc_opencl_release(convc_opencl_kernel* kernel);

/* For apps that do not call OpenCL themselves. A NULL queue means the default one. The two copies
 * take tensors of one type and shape, with any strides, and return when they are done. */
convc_status convc_opencl_allocate(convc_cl_command_queue queue, convc_dtype dtype,
                                   convc_shape shape, convc_opencl_tensor* tensor);
void convc_opencl_free(convc_opencl_tensor* tensor);
convc_status convc_opencl_upload(convc_cl_command_queue queue, const convc_tensor* from,
                                 const convc_opencl_tensor* to);
convc_status convc_opencl_download(convc_cl_command_queue queue, const convc_opencl_tensor* from,
                                   convc_tensor* to);
convc_status convc_opencl_finish(convc_cl_command_queue queue);

#ifdef __cplusplus
}
#endif

#endif
