/* Exact conversions between float and IEEE binary16, which is held in uint16_t. They use integer
 * arithmetic only, so compiler flags and the rounding mode do not affect them. */
#ifndef CONVC_HALF_H
#define CONVC_HALF_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline float convc_f16_to_f32(uint16_t half) {
  uint32_t exponent = (half >> 10) & 0x1fU;
  uint32_t fraction = half & 0x3ffU;
  if (exponent == 0x1fU) {
    exponent = 0xffU;
  } else if (exponent != 0) {
    exponent += 127 - 15;
  } else if (fraction != 0) {
    for (exponent = 127 - 14; fraction < 0x400U; fraction <<= 1) --exponent;
    fraction &= 0x3ffU;
  }
  const uint32_t bits = (uint32_t)(half & 0x8000U) << 16 | exponent << 23 | fraction << 13;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Rounds to nearest, ties to even. Values from 65,520 up become infinity, and NaN stays NaN. */
static inline uint16_t convc_f32_to_f16(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t magnitude = bits & 0x7fffffffU;
  const int exponent = (int)(magnitude >> 23) - 127;
  if (magnitude > 0x7f800000U) return (uint16_t)(sign | 0x7e00U);
  if (exponent > 15) return (uint16_t)(sign | 0x7c00U);
  if (exponent < -25) return (uint16_t)sign;

  const uint32_t significand = (magnitude & 0x7fffffU) | 0x800000U;
  const int dropped = exponent < -14 ? -1 - exponent : 13;
  const uint32_t odd = (significand >> dropped) & 1U;
  const uint32_t rounded = (significand + (1U << (dropped - 1)) - 1U + odd) >> dropped;
  /* The significand's leading 1, and any carry, add to the exponent field. */
  return (uint16_t)(sign | (rounded + (exponent < -14 ? 0U : (uint32_t)(exponent + 14) << 10)));
}

static inline void convc_convert_f32_to_f16(const float* from, uint16_t* to, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] = convc_f32_to_f16(from[i]);
}

static inline void convc_convert_f16_to_f32(const uint16_t* from, float* to, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] = convc_f16_to_f32(from[i]);
}

#endif
