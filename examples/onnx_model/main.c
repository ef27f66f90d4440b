/* Runs a model whose weights are built in, so there is nothing to load or pack. edges.onnx, which
 * edges.txt shows as text, becomes the kernels `slopes` (Conv and Relu) and `strength`. */
#include <stdio.h>
#include <stdlib.h>

#include "edges.h"

enum { HEIGHT = 8, WIDTH = 16 };

static void check(convc_status status) {
  if (status == CONVC_OK) return;
  fprintf(stderr, "find_edges: %s\n", convc_last_error());
  exit(EXIT_FAILURE);
}

/* The caller frees the result's data. */
static convc_tensor apply(const convc_kernel* kernel, const convc_tensor* input) {
  convc_shape shape;
  check(kernel->output_shape(&input->shape, &shape));
  convc_tensor output =
      convc_dense_tensor(calloc(convc_element_count(shape), sizeof(float)), CONVC_F32, shape);

  convc_context context = {0};
  context.workspace_size = kernel->workspace_size(&input->shape, 1);
  context.workspace = malloc(context.workspace_size);
  check(kernel->run(&context, input, kernel->embedded, NULL, &output));
  free(context.workspace);
  return output;
}

int main(void) {
  float pixels[HEIGHT][WIDTH] = {{0}};
  for (int y = 2; y < HEIGHT - 2; ++y) {
    for (int x = 3; x < WIDTH - 3; ++x) pixels[y][x] = 4;
  }
  const convc_tensor image =
      convc_dense_tensor(pixels, CONVC_F32, convc_make_shape(1, 1, HEIGHT, WIDTH));
  const convc_tensor rises = apply(slopes_kernel(), &image);
  const convc_tensor edges = apply(strength_kernel(), &rises);

  const float* strength = edges.data;
  for (int i = 0; i < HEIGHT * WIDTH; ++i) {
    printf("%c%s", strength[i] > 1 ? '#' : '.', (i + 1) % WIDTH ? "" : "\n");
  }
  free(edges.data);
  free(rises.data);
  return EXIT_SUCCESS;
}
