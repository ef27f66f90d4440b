/* Floating-point arithmetic on sizes, such as a width times a scale. The compiler and the runtime
 * share it, so a size is the same whether it is fixed or comes at run time.
 *
 * A real number is held as the bits of a double. F32's operations are those, rounded. */
#ifndef CONVC_RT_REALS_H
#define CONVC_RT_REALS_H

#include <stdint.h>
#include <string.h>

enum {
  CONVC_RT_REAL_OF_WHOLE,
  CONVC_RT_REAL_SUM,
  CONVC_RT_REAL_PRODUCT,
  CONVC_RT_REAL_QUOTIENT,
  CONVC_RT_REAL_MINIMUM,
  CONVC_RT_REAL_ROUNDED, /* to b binary digits, with ties to even */
  CONVC_RT_REAL_FLOOR    /* a whole number of at most 2^62 either way, or 0 for NaN */
};

static inline int64_t convc_rt_real_bits(double value) {
  int64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits == INT64_MIN ? 0 : bits;
}

static inline double convc_rt_real_value(int64_t bits) {
  double value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* A seed reaches kernels as two numbers that are like sizes. */
static inline int64_t convc_rt_seed_part(uint64_t seed, int64_t part) {
  return (int64_t)((part == 0 ? seed : seed >> 31 ^ (seed >> 62) * 0x2545f491) & INT32_MAX);
}

static inline int64_t convc_rt_calculate_real(int operation, int64_t a, int64_t b) {
  const double x = convc_rt_real_value(a), y = convc_rt_real_value(b);
  if (operation == CONVC_RT_REAL_OF_WHOLE) return convc_rt_real_bits((double)a);
  if (operation == CONVC_RT_REAL_SUM) return convc_rt_real_bits(x + y);
  if (operation == CONVC_RT_REAL_PRODUCT) return convc_rt_real_bits(x * y);
  if (operation == CONVC_RT_REAL_QUOTIENT) return convc_rt_real_bits(x / y);
  if (operation == CONVC_RT_REAL_MINIMUM) return x < y ? a : b;
  if (operation == CONVC_RT_REAL_ROUNDED) {
    const uint64_t unit = (uint64_t)1 << (53 - b), is_odd = ((uint64_t)a & unit) != 0;
    return (int64_t)(((uint64_t)a + unit / 2 - 1 + is_odd) & ~(unit - 1));
  }
  const int64_t limit = INT64_C(1) << 62;
  if (x > (double)-limit && x < (double)limit) return (int64_t)x - ((double)(int64_t)x > x);
  return x > 0 ? limit : x < 0 ? -limit : 0;
}

#endif
