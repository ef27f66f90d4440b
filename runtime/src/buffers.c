/* Describes memory to Halide's pipelines. */
#include <string.h>

#include "layer.h"

/* Halide's type code, bits and lanes, as the bytes of a little-endian word. */
CONVC_RT_SHARED uint32_t convc_rt_halide_type(convc_dtype dtype) {
  uint32_t code = dtype == CONVC_F16 || dtype == CONVC_U8 || dtype == CONVC_BOOL;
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

CONVC_RT_SHARED int64_t convc_rt_items_per_call(const convc_tensor* const images[CONVC_RT_IMAGES]) {
  int64_t items = images[CONVC_RT_INPUT]->shape.sizes[0];
  for (int i = 0; i < CONVC_RT_IMAGES && items > 1; ++i) {
    const int64_t stride = images[i]->strides[0];
    if (stride == 0) continue;
    const int64_t room = (INT32_MAX - convc_rt_span(images[i], 0)) / stride;
    const int64_t fitting = 1 + (room < 0 ? -room : room);
    if (fitting < items) items = fitting;
  }
  return items;
}

CONVC_RT_SHARED void convc_rt_batch_buffers(convc_rt_buffer buffers[CONVC_RT_IMAGES],
                                            const convc_rt_layer* layer,
                                            const convc_tensor* const images[CONVC_RT_IMAGES],
                                            int64_t first, int64_t items) {
  for (int i = 0; i < CONVC_RT_IMAGES; ++i) {
    const convc_tensor* image = images[i];
    convc_shape shape = image->shape;
    shape.sizes[0] = shape.sizes[0] - first < items ? shape.sizes[0] - first : items;
    const int64_t skipped = first * image->strides[0] * (int64_t)convc_dtype_size(image->dtype);
    convc_rt_begin_buffer(&buffers[i], (uint8_t*)image->data + skipped,
                          convc_rt_halide_type(image->dtype));
    for (int d = 0; d < 4; ++d) {
      const int64_t size = shape.sizes[layer->order[d]];
      convc_rt_add_dimension(&buffers[i], size, size == 1 ? 1 : image->strides[layer->order[d]]);
    }
  }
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
