/* The three steps of using a kernel: pack its weights, give it a workspace, run it. */
#include <stdio.h>
#include <stdlib.h>

#include "blur.h"

enum { SIDE = 4 };

static void check(convc_status status) {
  if (status == CONVC_OK) return;
  fprintf(stderr, "%s\n", convc_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  const float ones[3 * 3] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
  const convc_tensor weights = convc_dense_tensor(ones, CONVC_F32, convc_make_shape(1, 3, 3, 1));
  void* packed = malloc(box_packed_size());
  check(box_pack(&weights, NULL, packed, box_packed_size()));

  const convc_shape shape = convc_make_shape(1, SIDE, SIDE, 1);
  convc_context context = {0};
  context.workspace_size = box_workspace_size(&shape, 1);
  context.workspace = malloc(context.workspace_size);

  float pixels[SIDE * SIDE];
  float sums[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; ++i) pixels[i] = (float)i;
  const convc_tensor input = convc_dense_tensor(pixels, CONVC_F32, shape);
  convc_tensor output = convc_dense_tensor(sums, CONVC_F32, shape);
  check(box_run(&context, &input, packed, &output));

  for (int i = 0; i < SIDE * SIDE; ++i) printf("%4.0f%s", sums[i], (i + 1) % SIDE ? "" : "\n");
  free(context.workspace);
  free(packed);
  return EXIT_SUCCESS;
}
