/* A thread's mode of floating-point arithmetic: how it rounds, and whether denormals count. */
#ifndef CONVC_RT_FLOAT_MODE_H
#define CONVC_RT_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
/* The low six bits only record exceptions. */
enum { CONVC_RT_STANDARD_MODE = 0x1f80, CONVC_RT_NO_DENORMALS = 0x8040 };

static inline uint64_t convc_rt_float_mode(void) {
  uint32_t word = 0;
  __asm__ volatile("stmxcsr %0" : "=m"(word) : : "memory");
  return word & ~0x3fU;
}

static inline void convc_rt_load_float_mode(uint64_t mode) {
  const uint32_t word = (uint32_t)mode;
  __asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory");
}
#elif defined(__aarch64__)
enum { CONVC_RT_STANDARD_MODE = 0, CONVC_RT_NO_DENORMALS = 1 << 24 };

static inline uint64_t convc_rt_float_mode(void) {
  uint64_t word = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(word) : : "memory");
  return word;
}

static inline void convc_rt_load_float_mode(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
enum { CONVC_RT_STANDARD_MODE = 0, CONVC_RT_NO_DENORMALS = 0 };

static inline uint64_t convc_rt_float_mode(void) {
  return 0;
}

static inline void convc_rt_load_float_mode(uint64_t mode) {
  (void)mode;
}
#endif

/* Returns the mode that the thread had. */
static inline uint64_t convc_rt_swap_float_mode(uint64_t mode) {
  const uint64_t old = convc_rt_float_mode();
  if (old != mode) convc_rt_load_float_mode(mode);
  return old;
}

#endif
