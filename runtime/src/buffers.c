/* Checks memory, and describes it to Halide's pipelines. */
#include <string.h>

#include "runtime.h"

/* Halide's type code, bits and lanes, as the bytes of a little-endian word. */
CONVC_RT_SHARED uint32_t convc_rt_halide_type(convc_dtype dtype) {
  uint32_t code = dtype == CONVC_F16 || dtype == CONVC_U8 || dtype == CONVC_BOOL ||
                  dtype == CONVC_U16 || dtype == CONVC_U32 || dtype == CONVC_U64;
  if (dtype == CONVC_F32 || dtype == CONVC_F64) code = 2;
  return code | (uint32_t)convc_dtype_size(dtype) * 8 << 8 | 1U << 16;
}

CONVC_RT_SHARED void convc_rt_begin_buffer(convc_rt_buffer* buffer, const void* data,
                                           uint32_t halide_type) {
  struct halide_buffer_t* halide = &buffer->halide;
  memset((void*)halide, 0, sizeof *halide);
  memcpy((void*)&halide->type, &halide_type, sizeof halide_type);
  halide->host = (uint8_t*)data;
  halide->dim = buffer->dimensions;
}

CONVC_RT_SHARED void convc_rt_add_dimension(convc_rt_buffer* buffer, int64_t extent,
                                            int64_t stride) {
  struct halide_dimension_t* dimension = &buffer->dimensions[buffer->halide.dimensions++];
  dimension->min = 0;
  dimension->extent = (int32_t)extent;
  dimension->stride = (int32_t)stride;
  dimension->flags = 0;
}

CONVC_RT_SHARED void convc_rt_section_buffer(convc_rt_buffer* buffer, const void* packed,
                                             const convc_rt_section* section) {
  convc_rt_begin_buffer(buffer, (const uint8_t*)packed + section->offset, section->halide_type);
  int64_t stride = 1;
  for (int i = 0; i < 4 && section->extents[i] > 0; ++i) {
    convc_rt_add_dimension(buffer, section->extents[i], stride);
    stride *= section->extents[i];
  }
}

CONVC_RT_SHARED convc_status convc_rt_check_tensor(const char* name, const char* role,
                                                   const convc_tensor* tensor, convc_dtype dtype,
                                                   const convc_shape* shape) {
  if (!tensor || !tensor->data) {
    return convc_rt_fail(name, CONVC_ERROR_NULL_POINTER, "%s%s is null", role,
                         tensor ? " data" : "");
  }
  if (tensor->dtype != dtype) {
    return convc_rt_fail(name, CONVC_ERROR_TYPE, "%s has type %s, but the kernel takes %s", role,
                         convc_rt_dtype_name(tensor->dtype), convc_rt_dtype_name(dtype));
  }
  if (memcmp(&tensor->shape, shape, sizeof *shape) != 0) {
    return convc_rt_fail(name, CONVC_ERROR_SHAPE,
                         "%s has shape " CONVC_RT_SHAPE_FORMAT
                         ", but the kernel takes " CONVC_RT_SHAPE_FORMAT,
                         role, CONVC_RT_SHAPE(tensor->shape.sizes), CONVC_RT_SHAPE(shape->sizes));
  }
  if ((uintptr_t)tensor->data % convc_dtype_size(dtype) != 0) {
    return convc_rt_fail(name, CONVC_ERROR_ALIGNMENT,
                         "%s data is not aligned to its %d-byte elements", role,
                         (int)convc_dtype_size(dtype));
  }
  return CONVC_OK;
}

/* Four chains that each multiply in a word and rotate, so any one changed word changes the sum. */
CONVC_RT_SHARED uint64_t convc_rt_checksum(const void* bytes, size_t size) {
  const uint64_t prime = UINT64_C(0x9e3779b97f4a7c15);
  uint64_t chains[4] = {1, 2, 3, 4};
  for (size_t done = 0; done + sizeof chains <= size; done += sizeof chains) {
    uint64_t words[4];
    memcpy(words, (const uint8_t*)bytes + done, sizeof words);
    for (int i = 0; i < 4; ++i) {
      const uint64_t mixed = (chains[i] ^ words[i]) * prime;
      chains[i] = mixed << 31 | mixed >> 33;
    }
  }
  return ((chains[0] * prime + chains[1]) * prime + chains[2]) * prime + chains[3];
}
