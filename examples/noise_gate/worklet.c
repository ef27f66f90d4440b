/* What worklet.js calls. The GRU's state is in the stream's, so no code here carries it. */
#include <stdlib.h>

#include "gate.h"

#ifdef __wasm__
#define EXPORTED(name) __attribute__((export_name(#name))) name
#else
#define EXPORTED(name) name
#endif

/* Web Audio's block. It holds whole frames of the model, so a push gives as many as it takes. */
enum { BLOCK = 128 };

static float noisy[BLOCK], gated[BLOCK];
static convc_context context = {.threads = 1};
static void *prepared, *state;

float* EXPORTED(input_block)(void) {
  return noisy;
}

const float* EXPORTED(output_block)(void) {
  return gated;
}

const char* EXPORTED(last_error)(void) {
  return convc_last_error();
}

/* Takes all memory, since an audio thread must not wait for any later. Returns 0 on success. */
int EXPORTED(start)(void) {
  context.workspace_size = gate_workspace_size(NULL, 1);
  context.workspace = malloc(context.workspace_size);
  prepared = malloc(gate_prepared_size());
  state = malloc(gate_state_size());
  return gate_prepare(prepared, gate_prepared_size()) || gate_reset(state, gate_state_size());
}

/* Turns the input block into the output block. Returns 0 on success. */
int EXPORTED(push)(void) {
  const convc_array input = {noisy, CONVC_F32, {3, {1, 1, BLOCK}}};
  convc_array output = {gated, CONVC_F32, {3, {1, 1, BLOCK}}};
  return gate_push(&context, prepared, state, &input, &output) != CONVC_OK;
}
