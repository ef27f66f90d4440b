/* Lists and chooses devices. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "driver.h"

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

CONVC_RT_SHARED void convc_rt_describe_device(cl_device_id id, convc_opencl_device* device) {
  const size_t room = sizeof device->name - 1;
  uint64_t type = 0;
  cl_platform_id platform = NULL;
  memset(device, 0, sizeof *device);
  convc_rt_cl.GetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
  convc_rt_cl.GetDeviceInfo(id, CL_DEVICE_NAME, room, device->name, NULL);
  convc_rt_cl.GetDeviceInfo(id, CL_DRIVER_VERSION, room, device->driver_version, NULL);
  convc_rt_cl.GetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(void*), &platform, NULL);
  convc_rt_cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, room, device->platform, NULL);
  device->id = id;
  device->is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
}

static convc_status list_device_ids(cl_device_id ids[MOST_DEVICES], int* count) {
  *count = 0;
  const convc_status status = convc_rt_load_driver("convc");
  if (status != CONVC_OK) return status;
  cl_platform_id platforms[MOST_PLATFORMS];
  uint32_t platform_count = 0;
  if (convc_rt_cl.GetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count)) platform_count = 0;
  int gpus = 0;
  for (uint32_t p = 0; p < platform_count && p < MOST_PLATFORMS; ++p) {
    cl_device_id found[MOST_DEVICES];
    uint32_t found_count = 0;
    if (convc_rt_cl.GetDeviceIDs(platforms[p], UINT32_MAX, MOST_DEVICES, found, &found_count)) {
      continue;
    }
    for (uint32_t i = 0; i < found_count && *count < MOST_DEVICES; ++i) {
      convc_opencl_device device;
      convc_rt_describe_device(found[i], &device);
      const int place = device.is_gpu ? gpus++ : *count;
      for (int later = (*count)++; later > place; --later) ids[later] = ids[later - 1];
      ids[place] = found[i];
    }
  }
  if (*count > 0) return CONVC_OK;
  return convc_rt_fail("convc", CONVC_ERROR_NO_DEVICE, "no OpenCL driver offers a device");
}

CONVC_RT_COMMON convc_status convc_opencl_list_devices(convc_opencl_device* devices, int capacity,
                                                       int* count) {
  if (!count || (!devices && capacity > 0)) {
    return convc_rt_fail("convc", CONVC_ERROR_NULL_POINTER, "%s is null",
                         count ? "devices" : "count");
  }
  cl_device_id ids[MOST_DEVICES];
  const convc_status status = list_device_ids(ids, count);
  for (int i = 0; i < *count && i < capacity; ++i) convc_rt_describe_device(ids[i], &devices[i]);
  return status;
}

static int name_contains(const char* name, const char* part) {
  for (; *name; ++name) {
    if (strncasecmp(name, part, strlen(part)) == 0) return 1;
  }
  return 0;
}

CONVC_RT_COMMON convc_status convc_opencl_find_device(const char* choice,
                                                      convc_opencl_device* device) {
  if (!device) return convc_rt_fail("convc", CONVC_ERROR_NULL_POINTER, "device is null");
  if (!choice || !*choice) choice = getenv("CONVC_OPENCL_DEVICE");
  if (!choice || !*choice) choice = "0";
  cl_device_id ids[MOST_DEVICES];
  int count = 0;
  const convc_status status = list_device_ids(ids, &count);
  if (status != CONVC_OK) return status;

  /* A longer number is part of a name, as in "4090". */
  const int by_position = strlen(choice) <= 2 && strspn(choice, "0123456789") == strlen(choice);
  char listing[2048] = "";
  for (int i = 0; i < count; ++i) {
    convc_rt_describe_device(ids[i], device);
    if (by_position
            ? atoi(choice) == i
            : name_contains(device->name, choice) || name_contains(device->platform, choice)) {
      return CONVC_OK;
    }
    const size_t used = strlen(listing);
    snprintf(listing + used, sizeof listing - used, "%s%d (%s)", i ? ", " : "", i, device->name);
  }
  return convc_rt_fail("convc", CONVC_ERROR_NO_DEVICE,
                       "no OpenCL device matches \"%s\"; the devices are %s", choice, listing);
}
