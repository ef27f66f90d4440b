/* Checks a model's weights, and packs them for this CPU. */
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "../model.h"

/* Prepared memory begins with this, at any alignment. */
typedef struct prepared_header {
  uint64_t identity;
  const uint8_t* elsewhere; /* weights that were packed at build time stay where they are */
  uint32_t offset;          /* otherwise they follow, this far from the start */
  int32_t variant;
} prepared_header;

CONVC_RT_SHARED size_t convc_rt_cpu_prepared_size(const convc_rt_model* model) {
  const int index = convc_rt_cpu_variant(model);
  if (model->is_packed || index < 0) return CONVC_RT_ALIGNMENT;
  return 2 * CONVC_RT_ALIGNMENT + (size_t)model->variants[index].packed_size;
}

CONVC_RT_SHARED convc_status convc_rt_check_weights(const convc_rt_model* model,
                                                    const void* weights, size_t size) {
  const char* name = model->described->name;
  convc_rt_weights_header header;
  if (weights && weights == model->embedded) return CONVC_OK;
  if (!weights) {
    return convc_rt_fail(
        name, CONVC_ERROR_NULL_POINTER,
        "the weights are not in the archive; pass the bytes of %s.weights to %s_prepare_from", name,
        name);
  }
  if (size < sizeof header || memcmp(weights, model->header.magic, sizeof header.magic) != 0) {
    return convc_rt_fail(name, CONVC_ERROR_PACKED_WEIGHTS, "these %zu bytes are not a weights file",
                         size);
  }
  memcpy(&header, weights, sizeof header);
  if (header.version != model->header.version) {
    return convc_rt_fail(name, CONVC_ERROR_PACKED_WEIGHTS,
                         "the weights file has version %llu, but the model reads version %llu",
                         (unsigned long long)header.version,
                         (unsigned long long)model->header.version);
  }
  if (header.checksum != model->header.checksum || header.size != model->header.size) {
    return convc_rt_fail(name, CONVC_ERROR_PACKED_WEIGHTS,
                         "the weights file is damaged, belongs to another model, or has a "
                         "constant that an earlier release computed wrongly: its checksum "
                         "is %016llx, but the model's is %016llx",
                         (unsigned long long)header.checksum,
                         (unsigned long long)model->header.checksum);
  }
  if (size < header.size) {
    return convc_rt_fail(name, CONVC_ERROR_PACKED_WEIGHTS,
                         "the weights file is cut short: it has %zu of %zu bytes", size,
                         (size_t)header.size);
  }
  if ((uintptr_t)weights % 8 != 0)
    return convc_rt_fail(name, CONVC_ERROR_ALIGNMENT, "the weights are not aligned to 8 bytes");
  const uint8_t* bytes = (const uint8_t*)weights;
  uint8_t padding = 0;
  for (size_t i = sizeof header; i < CONVC_RT_ALIGNMENT; ++i) padding |= bytes[i];
  if (!padding && convc_rt_checksum(bytes + CONVC_RT_ALIGNMENT,
                                    (size_t)header.size - CONVC_RT_ALIGNMENT) == header.checksum)
    return CONVC_OK;
  return convc_rt_fail(name, CONVC_ERROR_PACKED_WEIGHTS,
                       "the weights file is damaged: its bytes do not match its checksum");
}

CONVC_RT_SHARED convc_status convc_rt_check_memory(const char* name, const void* memory,
                                                   size_t size, size_t needed) {
  if (!memory)
    return convc_rt_fail(name, CONVC_ERROR_NULL_POINTER, "the memory to prepare is null");
  if (size >= needed) return CONVC_OK;
  return convc_rt_fail(name, CONVC_ERROR_BUFFER_TOO_SMALL,
                       "the memory to prepare has %zu bytes, but the model needs %zu", size,
                       needed);
}

/* Large pages are filled sooner, and a run then waits less often for an address. */
CONVC_RT_SHARED void convc_rt_prefer_large_pages(void* memory, size_t size) {
#ifdef MADV_HUGEPAGE
  const size_t page = (size_t)2 << 20;
  const size_t before = -(uintptr_t)memory % page;
  if (size >= before + page)
    madvise((uint8_t*)memory + before, (size - before) / page * page, MADV_HUGEPAGE);
#else
  (void)memory;
  (void)size;
#endif
}

CONVC_RT_SHARED convc_status convc_rt_cpu_prepare(const convc_rt_model* model, const void* weights,
                                                  size_t weights_size, void* memory, size_t size) {
  const convc_rt_variant* variant = NULL;
  convc_status status = convc_rt_find_variant(model, &variant);
  if (status == CONVC_OK) status = convc_rt_check_weights(model, weights, weights_size);
  if (status == CONVC_OK)
    status = convc_rt_check_memory(model->described->name, memory, size,
                                   convc_rt_cpu_prepared_size(model));
  if (status != CONVC_OK) return status;
  const uint8_t* file = (const uint8_t*)weights;
  prepared_header header = {model->identity, NULL, 0, (int32_t)(variant - model->variants)};
  if (model->is_packed) {
    header.elsewhere = file + variant->packed_offset;
  } else {
    header.offset = (uint32_t)(CONVC_RT_ALIGNMENT + -(uintptr_t)memory % CONVC_RT_ALIGNMENT);
    uint8_t* packed = (uint8_t*)memory + header.offset;
    convc_rt_prefer_large_pages(packed, (size_t)variant->packed_size);
    memcpy(packed, file + CONVC_RT_ALIGNMENT, (size_t)model->constants_size);
    const uint64_t mode = convc_rt_enter_float_mode(model, 0);
    for (int i = 0; i < variant->packing_count; ++i) {
      const convc_rt_packing* packing = &variant->packings[i];
      if (packing->weights < 0) continue;
      convc_rt_pack_weights(packing, file + packing->weights,
                            packing->bias < 0 ? NULL : file + packing->bias, 1, packed);
    }
    convc_rt_swap_float_mode(mode);
  }
  memcpy(memory, &header, sizeof header);
  return CONVC_OK;
}

CONVC_RT_SHARED convc_status convc_rt_open_prepared(const convc_rt_model* model,
                                                    const void* prepared, const uint8_t** packed) {
  const char* name = model->described->name;
  prepared_header header;
  if (!prepared)
    return convc_rt_fail(name, CONVC_ERROR_NULL_POINTER, "the prepared memory is null");
  memcpy(&header, prepared, sizeof header);
  if (header.identity != model->identity || header.variant != convc_rt_cpu_variant(model)) {
    return convc_rt_fail(
        name, CONVC_ERROR_PACKED_WEIGHTS,
        "the memory was not prepared for this model on this CPU; fill it with %s_prepare", name);
  }
  *packed = model->is_packed ? header.elsewhere : (const uint8_t*)prepared + header.offset;
  return CONVC_OK;
}
