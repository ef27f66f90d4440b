/* Copies between the caller's arrays and the parts that a model runs on. */
#include <string.h>

#include "parts.h"

CONVC_RT_SHARED convc_rt_box convc_rt_box_of(const convc_array* array) {
  convc_rt_box box = {(uint8_t*)array->data, {0}};
  int64_t stride = 1;
  for (int axis = array->dims.rank - 1; axis >= 0; stride *= array->dims.sizes[axis--])
    box.strides[axis] = stride;
  return box;
}

CONVC_RT_SHARED void convc_rt_copy_box(convc_rt_box to, convc_rt_box from, convc_dims sizes,
                                       size_t element) {
  if (convc_dims_count(&sizes) == 0) return;
  /* The innermost axes that lie together on both sides are one run. */
  int64_t run = 1;
  int last = sizes.rank - 1;
  for (; last >= 0 &&
         (sizes.sizes[last] == 1 || (to.strides[last] == run && from.strides[last] == run));
       --last)
    run *= sizes.sizes[last];
  const size_t bytes = (size_t)run * element;
  const int64_t count = last < 0 ? 1 : sizes.sizes[last];
  const int64_t to_step = last < 0 ? 0 : to.strides[last] * (int64_t)element;
  const int64_t from_step = last < 0 ? 0 : from.strides[last] * (int64_t)element;
  int64_t position[CONVC_MAX_RANK] = {0};
  for (int axis = 0; axis >= 0;) {
    uint8_t* target = to.data;
    const uint8_t* source = from.data;
    for (axis = 0; axis < last; ++axis) {
      target += position[axis] * to.strides[axis] * (int64_t)element;
      source += position[axis] * from.strides[axis] * (int64_t)element;
    }
    for (int64_t i = 0; i < count; ++i) {
      /* A constant size makes the usual case one move. */
      if (bytes == sizeof(float)) {
        __builtin_memcpy(target + i * to_step, source + i * from_step, sizeof(float));
      } else {
        memcpy(target + i * to_step, source + i * from_step, bytes);
      }
    }
    for (axis = last - 1; axis >= 0 && ++position[axis] == sizes.sizes[axis]; --axis)
      position[axis] = 0;
  }
}
