/* enlarge PICTURE OUT.png: enlarges a picture of any size three times, with a trained model. */
#include <gdk-pixbuf/gdk-pixbuf.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "convc/session.h"
#include "enlarger.h"

static void fail(const char* cause) {
  fprintf(stderr, "enlarge: %s\n", cause);
  exit(EXIT_FAILURE);
}

static guchar* pixel_of(const GdkPixbuf* picture, int x, int y) {
  return gdk_pixbuf_get_pixels(picture) + (ptrdiff_t)y * gdk_pixbuf_get_rowstride(picture) +
         (ptrdiff_t)x * gdk_pixbuf_get_n_channels(picture);
}

static convc_array colours_of(const GdkPixbuf* picture) {
  const int width = gdk_pixbuf_get_width(picture), height = gdk_pixbuf_get_height(picture);
  convc_array array = {NULL, CONVC_F32, {4, {1, height, width, 3}}};
  float* value = array.data = g_malloc(convc_array_bytes(&array));
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (int c = 0; c < 3; ++c) *value++ = (float)pixel_of(picture, x, y)[c] / 255;
    }
  }
  return array;
}

/* The model knows only colours, so any transparency is interpolated. */
static GdkPixbuf* with_colours(const GdkPixbuf* small, const convc_array* colours) {
  const int width = (int)colours->dims.sizes[2], height = (int)colours->dims.sizes[1];
  GdkPixbuf* large = gdk_pixbuf_scale_simple(small, width, height, GDK_INTERP_BILINEAR);
  if (!large) fail("out of memory");
  const float* value = colours->data;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (int c = 0; c < 3; ++c) pixel_of(large, x, y)[c] = (guchar)lrintf(255 * *value++);
    }
  }
  return large;
}

int main(int argc, char** argv) {
  if (argc != 3) fail("usage: enlarge PICTURE OUT.png");
  GError* error = NULL;
  GdkPixbuf* stored = gdk_pixbuf_new_from_file(argv[1], &error);
  if (!stored) fail(error->message);
  GdkPixbuf* small = gdk_pixbuf_apply_embedded_orientation(stored);

  const convc_array input = colours_of(small);
  convc_session session;
  if (convc_create_session(&session, enlarger_model()) || convc_run_session(&session, &input))
    fail(convc_last_error());
  GdkPixbuf* large = with_colours(small, &session.outputs[0]);
  convc_destroy_session(&session);
  g_free(input.data);

  if (!gdk_pixbuf_save(large, argv[2], "png", &error, NULL)) fail(error->message);
  printf("%s (%dx%d) -> %s (%dx%d)\n", argv[1], gdk_pixbuf_get_width(small),
         gdk_pixbuf_get_height(small), argv[2], gdk_pixbuf_get_width(large),
         gdk_pixbuf_get_height(large));
  return EXIT_SUCCESS;
}
