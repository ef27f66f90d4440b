/* Runs a library's kernels as an app would, through the C API alone. See protocol.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "convc/convc.h"
#include "device.h"
#include "protocol.h"
#include "timing.h"

#ifdef _OPENMP
#include "convc/openmp.h"
#endif

/* What malloc gives. */
#define PACKED_ALIGNMENT 16

/* Generated for each library. */
extern const convc_kernel* (*const convc_runner_kernels[])(void);

typedef struct call {
  const convc_kernel* kernel;
  convc_context context;
  const tensor* input;
  const void* packed;
  const tensor* residual;
  tensor* output;
  int resident; /* on the device's own buffers, not through the kernel's run function */
  struct runner_reply* reply;
} call;

static const int64_t kNoGaps[3] = {0, 0, 0};

static tensor new_tensor(const char* name, convc_dtype dtype, convc_shape shape,
                         const int64_t gaps[3], int64_t placement) {
  tensor result = {convc_dense_tensor(NULL, dtype, shape), NULL};
  int64_t* strides = result.view.strides;
  int64_t extent = shape.sizes[3];
  for (int axis = 2; axis >= 0; --axis) {
    strides[axis] = strides[axis + 1] * shape.sizes[axis + 1] + gaps[axis];
    extent += (shape.sizes[axis] - 1) * strides[axis];
  }
  const size_t element = convc_dtype_size(dtype);
  result.memory =
      new_buffer(name, (size_t)extent * element, element, (enum runner_placement)placement);
  result.view.data = result.memory->data;
  return result;
}

/* Visits the tensor's elements in order, in contiguous runs. */
static void for_each_run(const tensor* whole, void (*visit)(unsigned char*, size_t)) {
  const convc_tensor* view = &whole->view;
  const int64_t* sizes = view->shape.sizes;
  const size_t element = convc_dtype_size(view->dtype);
  if (whole->memory->size == convc_element_count(view->shape) * element) {
    visit(whole->memory->data, whole->memory->size);
    return;
  }
  for (int64_t a = 0; a < sizes[0]; ++a) {
    for (int64_t b = 0; b < sizes[1]; ++b) {
      for (int64_t c = 0; c < sizes[2]; ++c) {
        const int64_t first = a * view->strides[0] + b * view->strides[1] + c * view->strides[2];
        visit(whole->memory->data + (size_t)first * element, (size_t)sizes[3] * element);
      }
    }
  }
}

static void receive(unsigned char* bytes, size_t size) {
  if (fread(bytes, size, 1, stdin) != 1) fail("the runner's standard input ended early");
}

static void send_and_poison(unsigned char* bytes, size_t size) {
  if (fwrite(bytes, size, 1, stdout) != 1) fail("the runner cannot write its standard output");
  memset(bytes, POISON, size);
}

static void clear(unsigned char* bytes, size_t size) {
  memset(bytes, 0, size);
}

static tensor receive_tensor(const char* name, convc_dtype dtype, convc_shape shape,
                             const int64_t gaps[3], int64_t placement) {
  const tensor result = new_tensor(name, dtype, shape, gaps, placement);
  for_each_run(&result, receive);
  make_read_only(result.memory);
  return result;
}

static const void* receive_and_pack(const convc_kernel* kernel,
                                    const struct runner_request* request) {
  const int64_t placement = request->placement;
  const convc_tensor weights =
      receive_tensor("weights", kernel->weights_dtype, kernel->weights_shape, kNoGaps, placement)
          .view;
  convc_tensor bias;
  if (kernel->has_bias) {
    const convc_shape shape = convc_make_shape(1, 1, 1, request->out_channels);
    bias = receive_tensor("bias", kernel->bias_dtype, shape, kNoGaps, placement).view;
  }
  const buffer* packed = new_buffer("packed weights", kernel->packed_size(), PACKED_ALIGNMENT,
                                    (enum runner_placement)placement);
  check(kernel->pack(&weights, kernel->has_bias ? &bias : NULL, packed->data, packed->size));
  make_read_only(packed);
  check(kernel->check_packed(packed->data, packed->size));
  return packed->data;
}

static void run(const void* argument) {
  const call* it = argument;
  check(it->kernel->run(&it->context, &it->input->view, it->packed,
                        it->residual ? &it->residual->view : NULL, &it->output->view));
}

static struct runner_timing run_and_time(const call* it, double seconds) {
#ifdef RUNNER_OPENCL
  if (it->resident)
    return run_resident(it->kernel, it->packed, it->input, it->residual, it->output, seconds,
                        it->reply);
#endif
  const struct runner_timing untimed = {0, 0, 0};
  run(it);
  it->reply->plan_index = it->kernel->plan_index();
  return seconds > 0 ? time_calls(run, NULL, it, seconds) : untimed;
}

/* No byte is an impossible 8-bit output, so an unwritten one shows only by following its poison. */
static void run_again_over_zeros(const call* it, const tensor* output, const buffer* workspace) {
  const buffer* first = new_buffer("first output", output->memory->size, 1, RUNNER_HEAP);
  memcpy(first->data, output->memory->data, first->size);
  for_each_run(output, clear);
  clear(workspace->data, workspace->size);
  run_and_time(it, 0);
  if (memcmp(first->data, output->memory->data, first->size) != 0) {
    fail("the kernel left outputs unwritten, or read the workspace before writing it");
  }
}

#ifdef __wasm__
/* There is only one thread, but the work is still divided as it is for several. */
static void take_turns(void* pool, int count, convc_task task, void* argument) {
  (void)pool;
  while (count > 0) task(argument, --count);
}
#endif

static void serve(const struct runner_request* request) {
  const convc_kernel* kernel = convc_runner_kernels[request->kernel]();
  const int64_t placement = request->placement;
  convc_shape input_shape;
  convc_shape output_shape;
  memcpy(input_shape.sizes, request->input_sizes, sizeof input_shape.sizes);
  check(kernel->output_shape(&input_shape, &output_shape));

  call it = {.kernel = kernel, .context = {.threads = (int)request->threads}};
  it.packed = request->use_embedded ? kernel->embedded : receive_and_pack(kernel, request);
  const tensor input =
      receive_tensor("input", kernel->dtype, input_shape, request->gaps, placement);
  it.input = &input;
  tensor residual;
  if (kernel->has_residual) {
    /* Unlike the output's gaps, so that neither can borrow the other's strides. */
    const int64_t gaps[3] = {request->gaps[1], request->gaps[2], request->gaps[0]};
    residual = receive_tensor("residual", kernel->dtype, output_shape, gaps, placement);
    it.residual = &residual;
  }
  tensor output = new_tensor("output", kernel->dtype, output_shape, request->gaps, placement);
  it.output = &output;
  const buffer* workspace =
      new_buffer("workspace", kernel->workspace_size(&input_shape, it.context.threads), 1,
                 (enum runner_placement)placement);
  it.context.workspace = workspace->data;
  it.context.workspace_size = workspace->size;
#ifdef _OPENMP
  if (it.context.threads > 1) it.context.parallel_for = convc_openmp_parallel_for;
#elif defined(__wasm__)
  if (it.context.threads > 1 && request->timing_seconds > 0) fail("this runner has one thread");
  it.context.parallel_for = take_turns;
#else
  if (it.context.threads > 1) fail("this runner was built for one thread");
#endif

  struct runner_reply reply = {.magic = RUNNER_MAGIC,
                               .packed_size = (int64_t)kernel->packed_size(),
                               .workspace_size = (int64_t)workspace->size};
  memcpy(reply.output_sizes, output_shape.sizes, sizeof reply.output_sizes);
  it.reply = &reply;
#ifdef RUNNER_OPENCL
  use_device(request, &reply);
  it.resident = placement != RUNNER_GUARD_AFTER || request->timing_seconds > 0;
#endif
  reply.timing = run_and_time(&it, request->timing_seconds);
  if (convc_dtype_size(kernel->dtype) == 1) run_again_over_zeros(&it, &output, workspace);

  send_and_poison((unsigned char*)&reply, sizeof reply);
  for_each_run(&output, send_and_poison);
  if (!is_poison(output.memory->data, output.memory->size)) {
    fail("the kernel wrote between the rows or pixels of a strided output");
  }
  release_buffers();
}

int main(void) {
  struct runner_request request;
  report_faults();
  while (fread(&request, sizeof request, 1, stdin) == 1) {
    if (request.magic != RUNNER_MAGIC) fail("the runner's standard input was altered on its way");
    serve(&request);
  }
  return fflush(stdout) == 0 ? 0 : 1;
}
