/* What m_prepare leaves in the caller's memory where the weights are on a device. It keeps its
 * layout in every release, since any library's sessions may release it. The memory need not be
 * aligned, so it is copied in and out. */
#ifndef CONVC_RT_DEVICE_HOLD_H
#define CONVC_RT_DEVICE_HOLD_H

#include "convc/model.h"

typedef struct convc_rt_device_hold {
  uint64_t identity; /* the model's */
  void (*release)(void* owner);
  void* owner;
  struct convc_opencl_model* const* on_device;
} convc_rt_device_hold;

#endif
