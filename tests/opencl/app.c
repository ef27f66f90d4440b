/* An app with its own OpenCL objects. `app SCENARIO [FOLDER]` prints one line per call: what it
 * tried, the status and the message. The kernel k is 3x3 with padding, from ?x?x?x4 to 4 channels.
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "convc/opencl.h"

const convc_kernel* k_kernel(void);

/* The runtime finds these before the driver's. Each passes its arguments on untouched. */
static int slow_calls;
#define COUNT_CALLS(name)                                                                        \
  void* counted_##name(void* a, void* b, void* c, void* d, void* e, void* f, void* g, void* h,   \
                       void* i, void* j) __asm__(#name);                                         \
  void* counted_##name(void* a, void* b, void* c, void* d, void* e, void* f, void* g, void* h,   \
                       void* i, void* j) {                                                       \
    ++slow_calls;                                                                                \
    return ((__typeof__(&counted_##name))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g, h, i, j); \
  }
COUNT_CALLS(clCreateKernel)
COUNT_CALLS(clBuildProgram)
COUNT_CALLS(clEnqueueWriteBuffer)
COUNT_CALLS(clEnqueueReadBuffer)
COUNT_CALLS(clEnqueueMapBuffer)
COUNT_CALLS(clFinish)

static int memory_is_exhausted;
cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* error) {
  ++slow_calls;
  if (memory_is_exhausted) {
    *error = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
  }
  return ((__typeof__(&clCreateBuffer))dlsym(RTLD_NEXT, "clCreateBuffer"))(context, flags, size,
                                                                           host, error);
}

enum { SIDE = 6, ELEMENTS = SIDE * SIDE * 4 };

static convc_status report(const char* what, convc_status status) {
  printf("%s: %d %s\n", what, (int)status, status == CONVC_OK ? "" : convc_last_error());
  return status;
}

static void try_misuse(convc_opencl_kernel* kernel, convc_opencl_tensor in,
                       convc_opencl_tensor out) {
  report("in place", convc_opencl_enqueue(kernel, &in, NULL, &in));
  report("no output", convc_opencl_enqueue(kernel, &in, NULL, NULL));
  report("no kernel", convc_opencl_enqueue(NULL, &in, NULL, &out));
  convc_opencl_tensor wrong = out;
  wrong.offset += 1;
  report("past the end", convc_opencl_enqueue(kernel, &in, NULL, &wrong));
  wrong = in;
  wrong.dtype = CONVC_F16;
  report("type", convc_opencl_enqueue(kernel, &wrong, NULL, &out));
  convc_opencl_allocate(NULL, CONVC_F32, in.shape, &wrong);
  report("context", convc_opencl_enqueue(kernel, &wrong, NULL, &out));
  report("huge",
         convc_opencl_allocate(NULL, CONVC_F32, convc_make_shape(1 << 20, 1 << 20, 4, 4), &wrong));
}

int main(int argc, char** argv) {
  float ones[ELEMENTS], sums[ELEMENTS], filter[4 * 9 * 4];
  for (int i = 0; i < ELEMENTS; ++i) ones[i] = filter[i] = 1;
  const convc_kernel* k = k_kernel();
  const convc_tensor weights = convc_dense_tensor(filter, CONVC_F32, k->weights_shape);
  void* packed = malloc(k->packed_size());
  k->pack(&weights, NULL, packed, k->packed_size());

  convc_opencl_device device;
  if (report("device", convc_opencl_find_device(NULL, &device)) != CONVC_OK) return 0;
  cl_context context = clCreateContext(NULL, 1, &device.id, NULL, NULL, NULL);
  const int ordered = strcmp(argv[1], "unordered") != 0;
  cl_command_queue queue = clCreateCommandQueue(
      context, device.id, ordered ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
  const convc_opencl_options options = {.queue = queue, .cache_folder = argc > 2 ? argv[2] : ""};
  convc_opencl_kernel* kernel = NULL;
  memory_is_exhausted = strcmp(argv[1], "exhausted") == 0;
  if (report("prepare", k->prepare(&options, packed, &kernel)) != CONVC_OK) return 0;
  printf("from cache: %d\nprepare is counted: %d\n", kernel->from_cache, slow_calls > 0);

  /* Both images lie in one buffer, the output at an odd offset and upside down. */
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 2 * sizeof ones + 4, NULL, NULL);
  const convc_shape shape = convc_make_shape(1, SIDE, SIDE, 4);
  const convc_opencl_tensor in = convc_opencl_dense_tensor(buffer, CONVC_F32, shape);
  convc_opencl_tensor out = in;
  out.offset = 2 * ELEMENTS + 1 - out.strides[1];
  out.strides[1] *= -1;
  const convc_tensor host_in = convc_dense_tensor(ones, CONVC_F32, shape);
  convc_tensor host_out = convc_dense_tensor(sums, CONVC_F32, shape);
  convc_opencl_upload(queue, &host_in, &in);
  slow_calls = 0;
  report("enqueue", convc_opencl_enqueue(kernel, &in, NULL, &out));
  printf("slow calls: %d\n", slow_calls);
  if (strcmp(argv[1], "misuse") == 0) try_misuse(kernel, in, out);
  convc_opencl_release(kernel);
  convc_opencl_download(queue, &out, &host_out);
  printf("sums: %.2f %.2f %.2f\n", sums[0], sums[4], sums[(SIDE + 1) * 4]);
  return 0;
}
