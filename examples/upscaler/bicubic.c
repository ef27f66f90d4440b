#include <math.h>

#include "upscale.h"

/* The Catmull-Rom filter at a distance, in input pixels, of less than 2. */
static float cubic(float distance) {
  const float x = fabsf(distance);
  return x < 1 ? (1.5F * x - 2.5F) * x * x + 1 : ((-0.5F * x + 2.5F) * x - 4) * x + 2;
}

static float tap(int index) {
  return cubic(((float)index + 0.5F) / FACTOR - MARGIN);
}

void bicubic_weights(float weights[CHANNELS][TAPS][TAPS]) {
  for (int channel = 0; channel < CHANNELS; ++channel) {
    for (int y = 0; y < TAPS; ++y) {
      for (int x = 0; x < TAPS; ++x) weights[channel][y][x] = tap(y) * tap(x);
    }
  }
}
