/* Stands before the OpenCL driver, through LD_PRELOAD. It counts the buffers that are alive, and
 * has the fault that the environment's FAULT names:
 *
 *   inexact   like Mali, it does not offer to round quotients and roots correctly, and does not
 *   small     like NVIDIA's assembler, it refuses a kernel with over 48 KB of local memory
 *   nvidia    it claims to be an Ampere GPU, and then cannot build the programs for one
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

int live_buffers;

static int has_fault(const char* name) {
  const char* fault = getenv("FAULT");
  return fault && strcmp(fault, name) == 0;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* error) {
  ++live_buffers;
  return REAL(clCreateBuffer)(context, flags, size, host, error);
}

cl_int clReleaseMemObject(cl_mem buffer) {
  --live_buffers;
  return REAL(clReleaseMemObject)(buffer);
}

cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* error) {
  cl_kernel kernel = REAL(clCreateKernel)(program, name, error);
  cl_ulong bytes = 0;
  clGetKernelWorkGroupInfo(kernel, NULL, CL_KERNEL_LOCAL_MEM_SIZE, sizeof bytes, &bytes, NULL);
  if (has_fault("small") && bytes > 48 << 10) *error = CL_OUT_OF_RESOURCES;
  return kernel;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info key, size_t size, void* value,
                         size_t* written) {
  const cl_int error = REAL(clGetPlatformInfo)(platform, key, size, value, written);
  if (key == CL_PLATFORM_NAME && value && has_fault("nvidia")) snprintf(value, size, "NVIDIA");
  return error;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info key, size_t size, void* value,
                       size_t* written) {
  const cl_int error = REAL(clGetDeviceInfo)(device, key, size, value, written);
  if (key == CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV && has_fault("nvidia")) *(cl_uint*)value = 8;
  if (key == CL_DEVICE_SINGLE_FP_CONFIG && value && has_fault("inexact"))
    *(cl_device_fp_config*)value &= ~(cl_device_fp_config)CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  return error;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const size_t* lengths, cl_int* error) {
  const char* all[64] = {
      "float rough_root(float a) { return sqrt(a) * 0x1.000004p0f; }\n"
      "#undef sqrt\n#define sqrt rough_root\n"};
  if (!has_fault("inexact") || count >= 64 || lengths)
    return REAL(clCreateProgramWithSource)(context, count, texts, lengths, error);
  for (cl_uint i = 0; i < count; ++i) all[i + 1] = texts[i];
  return REAL(clCreateProgramWithSource)(context, count + 1, all, NULL, error);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void(CL_CALLBACK* notify)(cl_program, void*),
                      void* user) {
  if (has_fault("nvidia") && strstr(options, "CONVC_TENSOR_CORES=2"))
    return CL_BUILD_PROGRAM_FAILURE;
  /* This has the compiler multiply by a constant divisor's reciprocal. */
  char all[512];
  snprintf(all, sizeof all, "%s%s", options,
           has_fault("inexact") ? " -cl-unsafe-math-optimizations" : "");
  return REAL(clBuildProgram)(program, count, devices, all, notify, user);
}
