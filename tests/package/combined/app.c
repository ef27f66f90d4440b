/* Each library averages four numbers, between calls of the Halide pipeline that adds 1 to them. */
#include <HalideRuntime.h>
#include <stdio.h>
#include <stdlib.h>

#include "edges.h" /* `first`, under its spec's name */
#include "increment.h"
#include "second.h"
#include "third.h"

static float average(const convc_kernel* kernel, const float* values) {
  float result = 0;
  const convc_tensor input = convc_dense_tensor(values, CONVC_F32, convc_make_shape(1, 4, 1, 1));
  convc_tensor output = convc_dense_tensor(&result, CONVC_F32, convc_make_shape(1, 1, 1, 1));
  convc_context context = {0};
  context.workspace_size = kernel->workspace_size(&input.shape, 1);
  context.workspace = malloc(context.workspace_size);
  if (kernel->run(&context, &input, kernel->embedded, NULL, &output) != CONVC_OK) {
    puts(convc_last_error());
  }
  free(context.workspace);
  return result;
}

int main(void) {
  float values[] = {1, 2, 3, 6};
  halide_dimension_t dimension = {.extent = 4, .stride = 1};
  halide_buffer_t buffer = {.host = (uint8_t*)values,
                            .type = {halide_type_float, 32, 1},
                            .dimensions = 1,
                            .dim = &dimension};

  const convc_kernel* kernels[] = {strength_kernel(), my_strength_kernel(),
                                   portable_strength_kernel()};
  for (int i = 0; i < 3; ++i) {
    printf("%g\n", average(kernels[i], values));
    if (increment(&buffer, &buffer) != 0) return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
