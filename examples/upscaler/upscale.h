/* What the image code and the code that runs the kernel share. The numbers match upscaler.json. */
#ifndef UPSCALE_H
#define UPSCALE_H

enum { CHANNELS = 4, FACTOR = 4, MARGIN = 2, TAPS = 2 * MARGIN * FACTOR };

/* Rows of RGBA pixels from 0 to 1, with colour multiplied by alpha. */
typedef struct image {
  int width;
  int height;
  float* values;
} image;

/* In the spec's ohwi layout. */
void bicubic_weights(float weights[CHANNELS][TAPS][TAPS]);

/* Fills `large` from `small`, which has MARGIN extra pixels on each side. Returns NULL, or what
 * went wrong. */
const char* upscale(const image* small, const image* large);

#endif
