/* A short name for the bytes of a run's outputs, which the tool and a program on a device share.
 * It is FNV-1a over each output's sizes and elements. All NaNs count as one. */
#ifndef CONVC_RUNNER_DIGEST_H
#define CONVC_RUNNER_DIGEST_H

#include <stdint.h>
#include <string.h>

#define EMPTY_DIGEST UINT64_C(0xcbf29ce484222325)

static inline uint64_t digest_with_number(uint64_t digest, uint64_t number, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) digest = (digest ^ (number >> 8 * i & 0xff)) * 0x100000001b3;
  return digest;
}

static inline uint64_t digest_with_array(uint64_t digest, const void* data, const int64_t* sizes,
                                         int rank, size_t element_bytes, int is_float) {
  const uint64_t magnitude = UINT64_MAX >> (65 - 8 * element_bytes);
  const int fraction_bits = element_bytes == 2 ? 10 : element_bytes == 4 ? 23 : 52;
  const uint64_t infinity = magnitude >> fraction_bits << fraction_bits;
  size_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    digest = digest_with_number(digest, (uint64_t)sizes[axis], sizeof *sizes);
    count *= (size_t)sizes[axis];
  }
  for (size_t i = 0; i < count; ++i) {
    uint64_t bits = 0;
    memcpy(&bits, (const char*)data + i * element_bytes, element_bytes);
    if (is_float && (bits & magnitude) > infinity) bits = magnitude;
    digest = digest_with_number(digest, bits, element_bytes);
  }
  return digest;
}

#endif
