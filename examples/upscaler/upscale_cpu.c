#include <stdlib.h>

#include "tensor_of.h"
#include "upscaler.h"

const char* upscale(const image* small, const image* large) {
  float filter[CHANNELS][TAPS][TAPS];
  bicubic_weights(filter);
  const convc_tensor weights =
      convc_dense_tensor(filter, CONVC_F32, convc_make_shape(CHANNELS, TAPS, TAPS, 1));
  const convc_tensor input = tensor_of(small);
  convc_tensor output = tensor_of(large);

  void* packed = malloc(enlarge_packed_size());
  convc_context context = {0};
  context.workspace_size = enlarge_workspace_size(&input.shape, 1);
  context.workspace = malloc(context.workspace_size);

  convc_status status = enlarge_pack(&weights, NULL, packed, enlarge_packed_size());
  if (status == CONVC_OK) status = enlarge_run(&context, &input, packed, &output);
  free(context.workspace);
  free(packed);
  return status == CONVC_OK ? NULL : convc_last_error();
}
