/* The part of OpenCL 1.2 that the runtime calls. It is declared here so that building a library
 * needs no OpenCL headers, and loaded at run time so that linking one needs no driver. */
#ifndef CONVC_RT_OPENCL_DRIVER_H
#define CONVC_RT_OPENCL_DRIVER_H

#include "../runtime.h"
#include "convc/opencl.h"

typedef struct _cl_platform_id* cl_platform_id;
typedef struct _cl_context* cl_context;
typedef struct _cl_program* cl_program;
typedef struct _cl_kernel* cl_kernel;
typedef convc_cl_device_id cl_device_id;
typedef convc_cl_command_queue cl_command_queue;
typedef convc_cl_mem cl_mem;

enum {
  CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
  CL_OUT_OF_RESOURCES = -5,
  CL_OUT_OF_HOST_MEMORY = -6,
  CL_INVALID_BINARY = -42,
  CL_INVALID_BUFFER_SIZE = -61,

  CL_DEVICE_TYPE_GPU = 4,
  CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1,
  CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 128,
  CL_MEM_READ_WRITE = 1,
  CL_MAP_READ = 1,
  CL_MAP_WRITE = 2,

  CL_PLATFORM_NAME = 0x902,
  CL_DEVICE_TYPE = 0x1000,
  CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
  CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
  CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
  CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
  CL_DEVICE_SINGLE_FP_CONFIG = 0x101B,
  CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
  CL_DEVICE_NAME = 0x102B,
  CL_DRIVER_VERSION = 0x102D,
  CL_DEVICE_VERSION = 0x102F,
  CL_DEVICE_PLATFORM = 0x1031,
  CL_QUEUE_CONTEXT = 0x1090,
  CL_QUEUE_DEVICE = 0x1091,
  CL_QUEUE_PROPERTIES = 0x1093,
  CL_MEM_SIZE = 0x1102,
  CL_MEM_HOST_PTR = 0x1103,
  CL_MEM_CONTEXT = 0x1106,
  CL_PROGRAM_DEVICES = 0x1163,
  CL_PROGRAM_BINARY_SIZES = 0x1165,
  CL_PROGRAM_BINARIES = 0x1166,
  CL_PROGRAM_BUILD_LOG = 0x1183,
  CL_KERNEL_WORK_GROUP_SIZE = 0x11B0,
  CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2,
  CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV = 0x4000
};

/* clang-format off */
#define CONVC_RT_QUERY uint32_t, size_t, void*, size_t*
#define CONVC_RT_EVENTS uint32_t, const void*, void*
#define CONVC_RT_DRIVER_FUNCTIONS(F) \
  F(int, GetPlatformIDs, uint32_t, cl_platform_id*, uint32_t*) \
  F(int, GetPlatformInfo, cl_platform_id, CONVC_RT_QUERY) \
  F(int, GetDeviceIDs, cl_platform_id, uint64_t, uint32_t, cl_device_id*, uint32_t*) \
  F(int, GetDeviceInfo, cl_device_id, CONVC_RT_QUERY) \
  F(cl_context, CreateContext, const intptr_t*, uint32_t, const cl_device_id*, void*, void*, int*) \
  F(int, RetainContext, cl_context) \
  F(int, ReleaseContext, cl_context) \
  F(cl_command_queue, CreateCommandQueue, cl_context, cl_device_id, uint64_t, int*) \
  F(int, GetCommandQueueInfo, cl_command_queue, CONVC_RT_QUERY) \
  F(int, RetainCommandQueue, cl_command_queue) \
  F(int, ReleaseCommandQueue, cl_command_queue) \
  F(int, Finish, cl_command_queue) \
  F(cl_mem, CreateBuffer, cl_context, uint64_t, size_t, void*, int*) \
  F(int, GetMemObjectInfo, cl_mem, CONVC_RT_QUERY) \
  F(int, ReleaseMemObject, cl_mem) \
  F(int, EnqueueWriteBuffer, cl_command_queue, cl_mem, uint32_t, size_t, size_t, const void*, \
    CONVC_RT_EVENTS) \
  F(int, EnqueueReadBuffer, cl_command_queue, cl_mem, uint32_t, size_t, size_t, void*, \
    CONVC_RT_EVENTS) \
  F(void*, EnqueueMapBuffer, cl_command_queue, cl_mem, uint32_t, uint64_t, size_t, size_t, \
    CONVC_RT_EVENTS, int*) \
  F(int, EnqueueUnmapMemObject, cl_command_queue, cl_mem, void*, CONVC_RT_EVENTS) \
  F(cl_program, CreateProgramWithSource, cl_context, uint32_t, const char* const*, const size_t*, \
    int*) \
  F(cl_program, CreateProgramWithBinary, cl_context, uint32_t, const cl_device_id*, const size_t*, \
    unsigned char* const*, int*, int*) \
  F(int, BuildProgram, cl_program, uint32_t, const cl_device_id*, const char*, void*, void*) \
  F(int, GetProgramInfo, cl_program, CONVC_RT_QUERY) \
  F(int, GetProgramBuildInfo, cl_program, cl_device_id, CONVC_RT_QUERY) \
  F(int, ReleaseProgram, cl_program) \
  F(cl_kernel, CreateKernel, cl_program, const char*, int*) \
  F(int, GetKernelWorkGroupInfo, cl_kernel, cl_device_id, CONVC_RT_QUERY) \
  F(int, SetKernelArg, cl_kernel, uint32_t, size_t, const void*) \
  F(int, EnqueueNDRangeKernel, cl_command_queue, cl_kernel, uint32_t, const size_t*, \
    const size_t*, const size_t*, CONVC_RT_EVENTS) \
  F(int, ReleaseKernel, cl_kernel)
/* clang-format on */

#define CONVC_RT_DRIVER_FIELD(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT */
typedef struct convc_rt_driver {
  CONVC_RT_DRIVER_FUNCTIONS(CONVC_RT_DRIVER_FIELD)
} convc_rt_driver;

/* Valid once convc_rt_load_driver has succeeded. */
extern convc_rt_driver convc_rt_cl;
convc_status convc_rt_load_driver(const char* name);

/* The status, with its message, for what the driver returned while `doing` something. */
convc_status convc_rt_driver_status(const char* name, int error, const char* doing);

/* A queue, with what it belongs to. */
typedef struct convc_rt_queue {
  cl_command_queue handle;
  cl_context context;
  cl_device_id device;
} convc_rt_queue;

/* Loads the driver, and takes NULL for the default queue. */
convc_status convc_rt_resolve_queue(const char* name, cl_command_queue handle,
                                    convc_rt_queue* queue);
/* These hold its context too, which may not be used without a reference of its own. */
void convc_rt_retain_queue(const convc_rt_queue* queue);
void convc_rt_release_queue(const convc_rt_queue* queue);
void convc_rt_describe_device(cl_device_id id, convc_opencl_device* device);
/* That of the default queue, which need not exist yet. */
convc_status convc_rt_default_device(cl_device_id* device);

enum { CONVC_RT_PATH_SIZE = 4096 };
/* The one that the options name, or else the default. It is empty for none. */
void convc_rt_cache_folder(const convc_opencl_options* options, char folder[CONVC_RT_PATH_SIZE]);

convc_status convc_rt_create_buffer(const char* name, const convc_rt_queue* queue, size_t bytes,
                                    cl_mem* buffer);

convc_status convc_rt_write_buffer(const char* name, const convc_rt_queue* queue, cl_mem buffer,
                                   const void* bytes, size_t size);
/* The bytes of a buffer, which must be in the queue's context. */
convc_status convc_rt_buffer_size(const char* name, const char* role, const convc_rt_queue* queue,
                                  cl_mem buffer, size_t* bytes);

/* Checks that all of the tensor lies within its buffer, and that the queue can use the buffer. */
convc_status convc_rt_check_device_tensor(const char* name, const char* role,
                                          const convc_rt_queue* queue,
                                          const convc_opencl_tensor* tensor);

#endif
