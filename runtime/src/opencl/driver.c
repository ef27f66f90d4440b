/* Loads the OpenCL driver, and reports its errors. */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

CONVC_RT_SHARED convc_rt_driver convc_rt_cl;

static char load_failure[512];

static void load_driver_once(void) {
  /* An app's own OpenCL library comes first, as does a tool that stands in for it. */
  void* library = dlopen(NULL, RTLD_NOW);
  if (!library || !dlsym(library, "clGetPlatformIDs")) library = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (!library) {
    snprintf(load_failure, sizeof load_failure, "%s", dlerror());
    library = dlopen("libOpenCL.so", RTLD_NOW); /* the only name that some boards provide */
    if (!library) return;
    load_failure[0] = 0;
  }
#define CONVC_RT_LOAD(result, name, ...)                   \
  *(void**)&convc_rt_cl.name = dlsym(library, "cl" #name); \
  if (!convc_rt_cl.name) snprintf(load_failure, sizeof load_failure, "it lacks cl" #name);
  CONVC_RT_DRIVER_FUNCTIONS(CONVC_RT_LOAD)
}

CONVC_RT_SHARED convc_status convc_rt_load_driver(const convc_rt_layer* layer) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_driver_once);
  if (!load_failure[0]) return CONVC_OK;
  return convc_rt_fail(layer, CONVC_ERROR_NO_DEVICE, "no OpenCL driver could be loaded: %s",
                       load_failure);
}

CONVC_RT_SHARED convc_status convc_rt_driver_status(const convc_rt_layer* layer, int error,
                                                    const char* doing) {
  if (error == 0) return CONVC_OK;
  if (error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY ||
      error == CL_INVALID_BUFFER_SIZE) {
    return convc_rt_fail(layer, CONVC_ERROR_DEVICE_MEMORY,
                         "the device ran out of memory while %s (OpenCL error %d)", doing, error);
  }
  return convc_rt_fail(layer, CONVC_ERROR_DEVICE, "OpenCL error %d while %s", error, doing);
}
