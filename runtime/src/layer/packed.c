/* Writes and recognises packed weights: a header, then each plan's weights and terms. */
#include <string.h>

#include "layer.h"

static convc_status check_packed_memory(const convc_rt_layer* layer, const void* packed) {
  if (!packed)
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_NULL_POINTER, "packed is null");
  if ((uintptr_t)packed % 4 == 0) return CONVC_OK;
  return convc_rt_fail(layer->kernel->name, CONVC_ERROR_ALIGNMENT,
                       "packed is not aligned to 4 bytes");
}

static convc_status packed_too_small(const convc_rt_layer* layer, size_t size) {
  return convc_rt_fail(layer->kernel->name, CONVC_ERROR_BUFFER_TOO_SMALL,
                       "packed has %zu bytes, but the kernel needs %zu", size,
                       (size_t)layer->header.size);
}

CONVC_RT_SHARED convc_status convc_rt_check_header(const convc_rt_layer* layer, const void* packed,
                                                   size_t size) {
  const convc_status status = check_packed_memory(layer, packed);
  if (status != CONVC_OK) return status;
  convc_rt_packed_header header;
  if (size < sizeof header) return packed_too_small(layer, size);
  memcpy(&header, packed, sizeof header);
  if (memcmp(header.magic, layer->header.magic, sizeof header.magic) != 0) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_PACKED_WEIGHTS,
                         "packed does not hold packed weights; fill it with %s_pack",
                         layer->kernel->name);
  }
  if (header.version != layer->header.version) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_PACKED_WEIGHTS,
                         "the packed weights have version %llu, but the kernel reads version %llu",
                         (unsigned long long)header.version,
                         (unsigned long long)layer->header.version);
  }
  if (header.layout_hash != layer->header.layout_hash || header.size != layer->header.size) {
    return convc_rt_fail(layer->kernel->name, CONVC_ERROR_PACKED_WEIGHTS,
                         "the weights were packed for another kernel or plan: their layout is "
                         "%016llx, but the kernel's is %016llx",
                         (unsigned long long)header.layout_hash,
                         (unsigned long long)layer->header.layout_hash);
  }
  return size < header.size ? packed_too_small(layer, size) : CONVC_OK;
}

/* The rest of the header: the checksum of the body, and zeros. The checksum has two bits always
 * set, so that no single flipped bit makes it look absent. */
typedef struct packed_seal {
  uint64_t words[(CONVC_RT_ALIGNMENT - sizeof(convc_rt_packed_header)) / 8];
} packed_seal;

static packed_seal seal_of(const void* packed, size_t size) {
  const uint8_t* body = (const uint8_t*)packed + CONVC_RT_ALIGNMENT;
  const packed_seal seal = {{convc_rt_checksum(body, size - CONVC_RT_ALIGNMENT) | 3}};
  return seal;
}

CONVC_RT_SHARED void convc_rt_seal_packed(const convc_rt_packed_header* header, void* packed) {
  const packed_seal seal = seal_of(packed, (size_t)header->size);
  memcpy((uint8_t*)packed + sizeof *header, &seal, sizeof seal);
  memcpy(packed, header, sizeof *header);
}

CONVC_RT_SHARED convc_status convc_rt_check_packed(const convc_rt_layer* layer, const void* packed,
                                                   size_t size) {
  const convc_status status = convc_rt_check_header(layer, packed, size);
  if (status != CONVC_OK) return status;
  const uint8_t* stored = (const uint8_t*)packed + sizeof layer->header;
  const packed_seal absent = {{0}};
  if (memcmp(stored, &absent, sizeof absent) == 0) return CONVC_OK;
  const packed_seal seal = seal_of(packed, (size_t)layer->header.size);
  if (memcmp(stored, &seal, sizeof seal) == 0) return CONVC_OK;
  return convc_rt_fail(layer->kernel->name, CONVC_ERROR_PACKED_WEIGHTS,
                       "the packed weights are damaged: their bytes do not match their checksum");
}

static convc_status check_constant(const convc_rt_layer* layer, const char* role,
                                   const convc_tensor* tensor, convc_dtype dtype,
                                   const convc_shape* shape) {
  const convc_status status =
      convc_rt_check_tensor(layer->kernel->name, role, tensor, dtype, shape);
  if (status != CONVC_OK || convc_rt_span(tensor, -1) <= INT32_MAX) return status;
  return convc_rt_fail(layer->kernel->name, CONVC_ERROR_STRIDE,
                       "the strides of %s spread it over more than 2^31 - 1 elements", role);
}

static convc_status check_bias(const convc_rt_layer* layer, const convc_tensor* bias) {
  const convc_kernel* kernel = layer->kernel;
  if (kernel->has_bias) {
    const int32_t* extents = layer->model->variants->packings->extents;
    const int64_t channels = (int64_t)extents[3] * extents[4];
    const convc_shape shape = convc_make_shape(1, 1, 1, channels);
    return check_constant(layer, "bias", bias, kernel->bias_dtype, &shape);
  }
  if (!bias) return CONVC_OK;
  return convc_rt_fail(layer->kernel->name, CONVC_ERROR_ARGUMENT,
                       "a bias was given, but the kernel has none");
}

CONVC_RT_SHARED convc_status convc_rt_pack(const convc_rt_layer* layer, const convc_tensor* weights,
                                           const convc_tensor* bias, void* packed, size_t size) {
  const convc_kernel* kernel = layer->kernel;
  convc_status status =
      check_constant(layer, "weights", weights, kernel->weights_dtype, &kernel->weights_shape);
  if (status == CONVC_OK) status = check_bias(layer, bias);
  if (status == CONVC_OK) status = check_packed_memory(layer, packed);
  if (status != CONVC_OK) return status;
  if (size < layer->header.size) return packed_too_small(layer, size);

  /* Gaps hold zeros, so that equal weights give equal bytes. The header is written last. */
  memset(packed, 0, layer->header.size);
  for (int i = 0; i < layer->model->variant_count; ++i) {
    convc_rt_packing packing = layer->model->variants[i].packings[0];
    for (int d = 0; d < CONVC_RT_MAX_DIMENSIONS; ++d) {
      const int64_t* view = layer->weights_view[d];
      packing.strides[d] =
          (int32_t)(packing.extents[d] > 1 ? weights->strides[view[0]] * view[1] : 1);
    }
    const int32_t channel = convc_rt_pack_weights(&packing, weights->data, bias ? bias->data : NULL,
                                                  bias ? bias->strides[3] : 1, packed);
    if (channel >= 0) {
      return convc_rt_fail(
          layer->kernel->name, CONVC_ERROR_WEIGHT_RANGE,
          kernel->weights_dtype == CONVC_F32 || kernel->weights_dtype == CONVC_F16
              ? "a weight of output channel %d is not finite, which a direct conv_transpose cannot "
                "take"
              : "the weights and bias of output channel %d could overflow an int32 sum",
          (int)channel);
    }
  }
  convc_rt_seal_packed(&layer->header, packed);
  return CONVC_OK;
}
