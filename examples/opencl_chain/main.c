/* Chains two kernels on the app's own queue; the image between them never leaves the device.
 * An argument names a folder for compiled programs. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "chain.h"

static void check(convc_status status) {
  if (status == CONVC_OK) return;
  fprintf(stderr, "%s\n", convc_last_error());
  exit(1);
}

static void check_cl(cl_int error) {
  if (error == CL_SUCCESS) return;
  fprintf(stderr, "OpenCL error %d\n", error);
  exit(1);
}

/* With a 2x2 filter of one value. */
static convc_opencl_kernel* prepare(const convc_kernel* kernel, const convc_opencl_options* options,
                                    float weight) {
  const float filter[4] = {weight, weight, weight, weight};
  const convc_tensor weights = convc_dense_tensor(filter, CONVC_F32, kernel->weights_shape);
  void* packed = malloc(kernel->packed_size());
  check(kernel->pack(&weights, NULL, packed, kernel->packed_size()));
  convc_opencl_kernel* prepared = NULL;
  check(kernel->prepare(options, packed, &prepared));
  free(packed);
  return prepared;
}

static convc_opencl_tensor square_image(cl_context context, int side) {
  cl_int error = CL_SUCCESS;
  cl_mem buffer =
      clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(float) * side * side, NULL, &error);
  check_cl(error);
  return convc_opencl_dense_tensor(buffer, CONVC_F32, convc_make_shape(1, side, side, 1));
}

int main(int argc, char** argv) {
  convc_opencl_device device;
  check(convc_opencl_find_device(NULL, &device));
  cl_int error = CL_SUCCESS;
  cl_context context = clCreateContext(NULL, 1, &device.id, NULL, NULL, &error);
  check_cl(error);
  cl_command_queue queue = clCreateCommandQueue(context, device.id, 0, &error);
  check_cl(error);

  const convc_opencl_options options = {.queue = queue, .cache_folder = argc > 1 ? argv[1] : NULL};
  convc_opencl_kernel* shrink = prepare(shrink_kernel(), &options, 0.25F);
  convc_opencl_kernel* spread = prepare(spread_kernel(), &options, 1);
  const convc_opencl_tensor large = square_image(context, 4);
  const convc_opencl_tensor small = square_image(context, 2);

  float pixels[16];
  for (int i = 0; i < 16; ++i) pixels[i] = (float)i;
  check_cl(
      clEnqueueWriteBuffer(queue, large.buffer, CL_FALSE, 0, sizeof pixels, pixels, 0, NULL, NULL));
  check(convc_opencl_enqueue(shrink, &large, NULL, &small));
  check(convc_opencl_enqueue(spread, &small, NULL, &large));
  check_cl(
      clEnqueueReadBuffer(queue, large.buffer, CL_TRUE, 0, sizeof pixels, pixels, 0, NULL, NULL));
  for (int i = 0; i < 16; ++i) printf("%g%c", pixels[i], i % 4 == 3 ? '\n' : ' ');

  convc_opencl_release(shrink);
  convc_opencl_release(spread);
  clReleaseMemObject(large.buffer);
  clReleaseMemObject(small.buffer);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return 0;
}
