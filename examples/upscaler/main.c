/* upscale IN.png OUT.png: enlarges an image of any size four times. */
#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

#include "upscale.h"

enum { ALPHA = 3 };

static void fail(const char* subject, const char* cause) {
  fprintf(stderr, "upscale: %s: %s\n", subject, cause);
  exit(EXIT_FAILURE);
}

static void* allocate_pixels(int width, int height, size_t element_size) {
  void* memory = calloc((size_t)width * (size_t)height, CHANNELS * element_size);
  if (memory == NULL) fail("the image", "out of memory");
  return memory;
}

static image new_image(int width, int height) {
  const image result = {width, height, allocate_pixels(width, height, sizeof(float))};
  return result;
}

static size_t nearest_inside(int position, png_uint_32 size) {
  if (position < 0) return 0;
  return (png_uint_32)position < size ? (size_t)position : size - 1;
}

/* The margin repeats the edge, since zero padding would darken it. */
static image read_with_margin(const char* path) {
  png_image png = {.version = PNG_IMAGE_VERSION};
  if (!png_image_begin_read_from_file(&png, path)) fail(path, png.message);
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  png_byte* bytes = allocate_pixels((int)png.width, (int)png.height, 1);
  if (!png_image_finish_read(&png, NULL, bytes, 0, NULL)) fail(path, png.message);

  const image result = new_image((int)png.width + 2 * MARGIN, (int)png.height + 2 * MARGIN);
  float* value = result.values;
  for (int y = 0; y < result.height; ++y) {
    for (int x = 0; x < result.width; ++x) {
      const size_t row = nearest_inside(y - MARGIN, png.height);
      const size_t column = nearest_inside(x - MARGIN, png.width);
      const png_byte* pixel = bytes + (row * png.width + column) * CHANNELS;
      const float alpha = (float)pixel[ALPHA] / 255;
      for (int c = 0; c < ALPHA; ++c) *value++ = (float)pixel[c] / 255 * alpha;
      *value++ = alpha;
    }
  }
  free(bytes);
  return result;
}

static void write_image(const char* path, const image* picture) {
  png_byte* bytes = allocate_pixels(picture->width, picture->height, 1);
  const size_t count = (size_t)picture->width * (size_t)picture->height * CHANNELS;
  for (size_t i = 0; i < count; i += CHANNELS) {
    const float alpha = picture->values[i + ALPHA];
    for (int c = 0; c < ALPHA && alpha > 0; ++c) {
      bytes[i + c] = (png_byte)lrintf(255 * fminf(picture->values[i + c] / alpha, 1));
    }
    bytes[i + ALPHA] = (png_byte)lrintf(255 * alpha);
  }
  png_image png = {.version = PNG_IMAGE_VERSION,
                   .width = (png_uint_32)picture->width,
                   .height = (png_uint_32)picture->height,
                   .format = PNG_FORMAT_RGBA};
  if (!png_image_write_to_file(&png, path, 0, bytes, 0, NULL)) fail(path, png.message);
  free(bytes);
}

int main(int argc, char** argv) {
  if (argc != 3) fail("usage", "upscale IN.png OUT.png");
  const image small = read_with_margin(argv[1]);
  const int width = small.width - 2 * MARGIN;
  const int height = small.height - 2 * MARGIN;
  const image large = new_image(FACTOR * width, FACTOR * height);

  const char* error = upscale(&small, &large);
  if (error != NULL) fail(argv[1], error);
  write_image(argv[2], &large);
  printf("%s (%dx%d) -> %s (%dx%d)\n", argv[1], width, height, argv[2], large.width, large.height);
  free(large.values);
  free(small.values);
  return EXIT_SUCCESS;
}
