/* upscale_cpu.c's job on an OpenCL device. An app with many images would keep `kernel`. */
#include <stdlib.h>

#include "tensor_of.h"
#include "upscaler_opencl.h"

static convc_status prepare(convc_opencl_kernel** kernel) {
  float filter[CHANNELS][TAPS][TAPS];
  bicubic_weights(filter);
  const convc_tensor weights =
      convc_dense_tensor(filter, CONVC_F32, enlarge_kernel()->weights_shape);
  void* packed = malloc(enlarge_packed_size());
  convc_status status = enlarge_pack(&weights, NULL, packed, enlarge_packed_size());
  if (status == CONVC_OK) status = enlarge_prepare(NULL, packed, kernel);
  free(packed);
  return status;
}

const char* upscale(const image* small, const image* large) {
  const convc_tensor input = tensor_of(small);
  convc_tensor output = tensor_of(large);
  convc_opencl_kernel* kernel = NULL;
  convc_opencl_tensor from = {0};
  convc_opencl_tensor to = {0};

  /* NULL stands for the default queue. */
  convc_status status = prepare(&kernel);
  if (status == CONVC_OK) status = convc_opencl_allocate(NULL, CONVC_F32, input.shape, &from);
  if (status == CONVC_OK) status = convc_opencl_allocate(NULL, CONVC_F32, output.shape, &to);
  if (status == CONVC_OK) status = convc_opencl_upload(NULL, &input, &from);
  if (status == CONVC_OK) status = convc_opencl_enqueue(kernel, &from, NULL, &to);
  if (status == CONVC_OK) status = convc_opencl_download(NULL, &to, &output);
  convc_opencl_free(&from);
  convc_opencl_free(&to);
  convc_opencl_release(kernel);
  return status == CONVC_OK ? NULL : convc_last_error();
}
