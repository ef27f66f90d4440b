/* Loads the OpenCL driver, and reports its errors. */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

CONVC_RT_SHARED convc_rt_driver convc_rt_cl;

static char load_failure[512];

#if UINTPTR_MAX > UINT32_MAX
#define LIB "lib64"
#else
#define LIB "lib"
#endif

/* Android has no loader of drivers, and each vendor has its own name and folder. */
static const char* const kLibraries[] = {"libOpenCL.so.1",
                                         "libOpenCL.so",
                                         "libOpenCL-pixel.so",
                                         "libOpenCL-car.so",
                                         "libGLES_mali.so",
                                         "libmali.so",
                                         "libPVROCL.so",
                                         "/vendor/" LIB "/libOpenCL.so",
                                         "/vendor/" LIB "/egl/libGLES_mali.so",
                                         "/system/vendor/" LIB "/libOpenCL.so",
                                         "/system/vendor/" LIB "/egl/libGLES_mali.so",
                                         "/System/Library/Frameworks/OpenCL.framework/OpenCL"};

#ifdef __ANDROID__
static const char kAdvice[] =
    "; an app for Android 12 or later must name the driver in its manifest, with "
    "<uses-native-library android:name=\"libOpenCL.so\" android:required=\"false\"/>";
#else
static const char kAdvice[] = "";
#endif

/* The name of a function that the library lacks, or NULL. */
static const char* load_functions(void* library) {
  /* The libraries of Google's devices have to be switched on, and hand out their functions. */
  void (*enable)(void) = NULL;
  void* (*look_up)(const char*) = NULL;
  *(void**)&enable = dlsym(library, "enableOpenCL");
  *(void**)&look_up = dlsym(library, "loadOpenCLPointer");
  if (enable) enable();
#define CONVC_RT_LOAD(result, name, ...)                                                   \
  *(void**)&convc_rt_cl.name = look_up ? look_up("cl" #name) : dlsym(library, "cl" #name); \
  if (!convc_rt_cl.name) return "cl" #name;
  CONVC_RT_DRIVER_FUNCTIONS(CONVC_RT_LOAD)
  return NULL;
}

static void find_driver(void) {
  /* An app's own OpenCL library comes first, as does a tool that stands in for it. */
  void* own = dlopen(NULL, RTLD_NOW);
  if (own && !load_functions(own)) return;
  for (size_t i = 0; i < sizeof kLibraries / sizeof kLibraries[0]; ++i) {
    void* library = dlopen(kLibraries[i], RTLD_NOW);
    const char* lacking = library ? load_functions(library) : NULL;
    if (library && !lacking) {
      load_failure[0] = 0;
      return;
    }
    if (lacking) snprintf(load_failure, sizeof load_failure, "%s lacks %s", kLibraries[i], lacking);
    if (!load_failure[0]) snprintf(load_failure, sizeof load_failure, "%s", dlerror());
  }
}

CONVC_RT_SHARED convc_status convc_rt_load_driver(const char* name) {
  /* Unlike pthread_once, a mutex needs no -lpthread in any version of glibc. */
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static int has_looked;
  pthread_mutex_lock(&lock);
  if (!has_looked) find_driver();
  has_looked = 1;
  pthread_mutex_unlock(&lock);
  if (!load_failure[0]) return CONVC_OK;
  return convc_rt_fail(name, CONVC_ERROR_NO_DEVICE, "no OpenCL driver could be loaded: %s%s",
                       load_failure, kAdvice);
}

CONVC_RT_SHARED convc_status convc_rt_driver_status(const char* name, int error,
                                                    const char* doing) {
  if (error == 0) return CONVC_OK;
  if (error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY ||
      error == CL_INVALID_BUFFER_SIZE) {
    return convc_rt_fail(name, CONVC_ERROR_DEVICE_MEMORY,
                         "the device ran out of memory while %s (OpenCL error %d)", doing, error);
  }
  return convc_rt_fail(name, CONVC_ERROR_DEVICE, "OpenCL error %d while %s", error, doing);
}
