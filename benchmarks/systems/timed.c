/* Exports work for a host to time: one run of the model `m`, or a loop of nothing but products. */
#include <stdlib.h>

#include "convc/session.h"

#ifdef __wasm__
typedef float vector __attribute__((vector_size(16)));
#define IS_FUSED 0
#else
typedef float vector __attribute__((vector_size(32)));
#define IS_FUSED 1
#endif

enum { CHAINS = 14, ROUNDS = 1 << 19 };

const convc_model* m_model(void);

static convc_session session;
static convc_array input;
volatile vector zero, result;

/* Returns the floating-point operations that it did. Each chain needs just one register. */
double peak(void) {
  vector chains[CHAINS];
  for (int i = 0; i < CHAINS; ++i) chains[i] = zero;
  for (int round = 0; round < ROUNDS; ++round) {
#pragma GCC unroll 56
    for (int i = 0; i < 4 * CHAINS; ++i) {
      const vector x = chains[i % CHAINS];
      chains[i % CHAINS] = IS_FUSED ? x * x + x : i % 2 ? x * x : x + x;
    }
  }
  for (int i = 0; i < CHAINS; ++i) result = chains[i];
  return (1.0 + IS_FUSED) * ROUNDS * 4 * CHAINS * sizeof(vector) / sizeof(float);
}

/* The first call prepares the model, and an input of numbers from 0 to 1. */
double run(void) {
  if (!input.data) {
    input = (convc_array){NULL, CONVC_F32, m_model()->inputs[0].typical};
    float* values = input.data = malloc(convc_array_bytes(&input));
    if (!values || convc_create_session(&session, m_model()) != CONVC_OK) abort();
    for (size_t i = 0; i < convc_dims_count(&input.dims); ++i)
      values[i] = (float)(i * 7919 % 1000) / 1000;
  }
  if (convc_run_session(&session, &input) != CONVC_OK) abort();
  return 0;
}
