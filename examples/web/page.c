/* What worker.js calls. Pictures are rows of RGBA bytes, as a canvas has them. */
#include <stdlib.h>

#include "enlarger.h"

#ifdef __wasm__
#define EXPORTED(name) __attribute__((export_name(#name))) name
#else
#define EXPORTED(name) name
#endif

enum { SCALE = 3 };

static convc_session session;
static const char* failure = "";

void* EXPORTED(allocate)(size_t size) {
  return malloc(size);
}

void EXPORTED(release)(void* memory) {
  free(memory);
}

const char* EXPORTED(last_error)(void) {
  return failure;
}

/* Returns 0 on success. The model knows only colours, so each pixel's opacity is repeated. */
int EXPORTED(enlarge)(const uint8_t* small, int width, int height, uint8_t* large) {
  convc_array input = {NULL, CONVC_F32, {4, {1, height, width, 3}}};
  const size_t count = convc_dims_count(&input.dims);
  float* colours = input.data = calloc(count, sizeof *colours);
  failure = "out of memory";
  if (!colours || !small || !large) {
    free(colours);
    return 1;
  }
  for (size_t i = 0; i < count; ++i) {
    const size_t byte = i / 3 * 4 + i % 3;
    colours[i] = (float)small[byte] / 255;
  }
  const int failed =
      (!session.prepared && enlarger_create(&session)) || convc_run_session(&session, &input);
  free(colours);
  failure = convc_last_error();
  if (failed) return 1;

  const float* value = session.outputs[0].data;
  for (int y = 0; y < height * SCALE; ++y) {
    for (int x = 0; x < width * SCALE; ++x) {
      for (int c = 0; c < 3; ++c) *large++ = (uint8_t)__builtin_rintf(255 * *value++);
      *large++ = small[(y / SCALE * width + x / SCALE) * 4 + 3];
    }
  }
  return 0;
}
