/* The loops that are too tight for Python. */
#include <immintrin.h>
#include <stdint.h>

/* The x86-64 calling convention lets a function with fewer integer or pointer arguments ignore
 * the rest, so one loop serves every library. */
typedef int (*entry_point)(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t);

/* Returns the first status that is not 0. */
int repeat_call(entry_point call, const intptr_t* arguments, int64_t count) {
  int status = 0;
  for (int64_t i = 0; i < count && status == 0; ++i) {
    status = call(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]);
  }
  return status;
}

/* 12 independent chains cover two FMA units of latency 5, and fit in AVX2's 16 registers. Each
 * function returns the number of operations that it did. */
enum { kChains = 12 };

#define DEFINE_FMA_LOOP(name, features, vector, prefix)                        \
  __attribute__((target(features))) int64_t name(int64_t steps) {              \
    const vector half = prefix##_set1_ps(0.5F);                                \
    vector sums[kChains];                                                      \
    _Pragma("GCC unroll 12") for (int i = 0; i < kChains; ++i) sums[i] = half; \
    for (int64_t step = 0; step < steps; ++step) {                             \
      _Pragma("GCC unroll 12") for (int i = 0; i < kChains; ++i) {             \
        sums[i] = prefix##_fmadd_ps(sums[i], half, half);                      \
        __asm__ volatile("" : "+v"(sums[i])); /* keeps the chain live */       \
      }                                                                        \
    }                                                                          \
    return steps * kChains * 2 * (int64_t)(sizeof(vector) / sizeof(float));    \
  }

DEFINE_FMA_LOOP(fma_loop_avx2, "avx2,fma", __m256, _mm256)
DEFINE_FMA_LOOP(fma_loop_avx512, "avx512f", __m512, _mm512)
