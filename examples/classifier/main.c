/* classify LABELS.txt PHOTO: prints the five likeliest labels of a photograph. */
#include <gdk-pixbuf/gdk-pixbuf.h>
#include <stdio.h>
#include <stdlib.h>

#include "classifier.h"
#include "convc/session.h"

enum { SHOWN = 5 };

static void fail(const char* cause) {
  fprintf(stderr, "classify: %s\n", cause);
  exit(EXIT_FAILURE);
}

/* The middle square of the picture, as rows of RGB bytes. */
static guchar* read_square(const char* path, int side) {
  GError* error = NULL;
  GdkPixbuf* stored = gdk_pixbuf_new_from_file(path, &error);
  if (!stored) fail(error->message);
  GdkPixbuf* photo = gdk_pixbuf_apply_embedded_orientation(stored);
  const int width = gdk_pixbuf_get_width(photo), height = gdk_pixbuf_get_height(photo);
  const double scale = (double)side / MIN(width, height);
  guchar* pixels = g_malloc0_n((gsize)side * (gsize)side, 3);
  GdkPixbuf* square = gdk_pixbuf_new_from_data(pixels, GDK_COLORSPACE_RGB, FALSE, 8, side, side,
                                               3 * side, NULL, NULL);
  gdk_pixbuf_composite(photo, square, 0, 0, side, side, (side - scale * width) / 2,
                       (side - scale * height) / 2, scale, scale, GDK_INTERP_BILINEAR, 255);
  return pixels;
}

static gchar** read_labels(const char* path, size_t count) {
  GError* error = NULL;
  gchar* text = NULL;
  if (!g_file_get_contents(path, &text, NULL, &error)) fail(error->message);
  gchar** labels = g_strsplit(g_strchomp(text), "\n", -1);
  if (g_strv_length(labels) != count) fail("the labels need one line for each class of the model");
  return labels;
}

int main(int argc, char** argv) {
  if (argc != 3) fail("usage: classify LABELS.txt PHOTO");
  const convc_model* model = classifier_model();
  const convc_dims dims = model->inputs[0].dims;
  const size_t classes = convc_dims_count(&model->outputs[0].dims);
  gchar** labels = read_labels(argv[1], classes);
  const convc_array input = {read_square(argv[2], (int)dims.sizes[0]), CONVC_U8, dims};

  convc_session session;
  if (convc_create_session(&session, model) || convc_run_session(&session, &input))
    fail(convc_last_error());
  float* probabilities = session.outputs[0].data;
  for (size_t shown = 0; shown < MIN(classes, SHOWN); ++shown) {
    size_t best = 0;
    for (size_t i = 1; i < classes; ++i) best = probabilities[i] > probabilities[best] ? i : best;
    printf("%5.1f%%  %s\n", 100 * probabilities[best], g_strchomp(labels[best]));
    probabilities[best] = -1;
  }
  convc_destroy_session(&session);
  return EXIT_SUCCESS;
}
