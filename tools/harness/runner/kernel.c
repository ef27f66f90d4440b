/* A job for one of a library's kernels. */
#include <string.h>

#include "device.h"
#include "job.h"
#include "timing.h"

/* What malloc gives. */
#define PACKED_ALIGNMENT 16

/* Generated for each library. */
extern const convc_kernel* (*const convc_runner_subjects[])(void);

typedef struct call {
  const convc_kernel* kernel;
  const job* it;
  convc_tensor input, residual;
  convc_tensor* output;
} call;

static const convc_kernel* kernel_of(const job* it) {
  return convc_runner_subjects[it->request->subject]();
}

static convc_tensor tensor_of(const placed* array) {
  convc_tensor tensor = {array->array.data, array->array.dtype, {{0}}, {0}};
  memcpy(tensor.shape.sizes, array->array.dims.sizes, sizeof tensor.shape.sizes);
  memcpy(tensor.strides, array->strides, sizeof tensor.strides);
  return tensor;
}

static const void* receive_and_pack(const job* it, const convc_kernel* kernel) {
  const placed received = receive_array(it, "weights", kernel->weights_dtype, NULL);
  const convc_tensor weights = tensor_of(&received);
  convc_tensor bias;
  if (kernel->has_bias) {
    const convc_array line = receive_array(it, "bias", kernel->bias_dtype, NULL).array;
    bias = convc_dense_tensor(line.data, line.dtype, convc_make_shape(1, 1, 1, line.dims.sizes[0]));
  }
  const buffer* packed = new_buffer("packed weights", kernel->packed_size(), PACKED_ALIGNMENT,
                                    (enum runner_placement)it->request->placement);
  check(kernel->pack(&weights, kernel->has_bias ? &bias : NULL, packed->data, packed->size));
  make_read_only(packed);
  check(kernel->check_packed(packed->data, packed->size));
  return packed->data;
}

size_t open_job(job* it) {
  const convc_kernel* kernel = kernel_of(it);
  const int64_t* gaps = it->request->gaps;
  it->prepared = it->request->use_embedded ? kernel->embedded : receive_and_pack(it, kernel);
  it->reply.prepared_size = (int64_t)kernel->packed_size();
  it->arrays = new_zeros(3, sizeof *it->arrays);
  it->arrays[it->input_count++] = receive_array(it, "input", kernel->dtype, gaps);
  /* Unlike the output's gaps, so that neither can borrow the other's strides. */
  const int64_t other_gaps[3] = {gaps[1], gaps[2], gaps[0]};
  if (kernel->has_residual)
    it->arrays[it->input_count++] = receive_array(it, "residual", kernel->dtype, other_gaps);

  const convc_shape input = tensor_of(it->arrays).shape;
  convc_shape output;
  check(kernel->output_shape(&input, &output));
  const convc_dims dims = {4, {output.sizes[0], output.sizes[1], output.sizes[2], output.sizes[3]}};
  it->arrays[it->input_count] = place_array(it, "output", kernel->dtype, dims, gaps);
  it->output_count = 1;
  return kernel->workspace_size(&input, it->context.threads);
}

#ifdef CONVC_WITH_OPENCL
typedef struct resident_call {
  convc_opencl_kernel* kernel;
  convc_opencl_tensor input, residual, output;
} resident_call;

static void enqueue(const void* argument) {
  const resident_call* on = argument;
  check(convc_opencl_enqueue(on->kernel, &on->input, on->residual.buffer ? &on->residual : NULL,
                             &on->output));
}

static void run_resident(job* it, double seconds) {
  const placed* output = &it->arrays[it->input_count];
  resident_call on = {NULL, mirror(it->arrays), {0}, mirror(output)};
  if (it->input_count > 1) on.residual = mirror(&it->arrays[1]);
  check(kernel_of(it)->prepare(NULL, it->prepared, &on.kernel));
  it->reply.variant = on.kernel->plan_index;
  note_choice(it, &on.kernel->choice);
  enqueue(&on);
  fetch_mirror(&on.output, output);
  if (seconds > 0) it->reply.timing = time_calls(enqueue, finish_queue, &on, seconds);
  convc_opencl_release(on.kernel);
  convc_opencl_free(&on.input);
  convc_opencl_free(&on.residual);
  convc_opencl_free(&on.output);
}
#endif

static void run(const void* argument) {
  const call* on = argument;
  check(on->kernel->run(&on->it->context, &on->input, on->it->prepared,
                        on->kernel->has_residual ? &on->residual : NULL, on->output));
}

static void run_and_time(job* it, double seconds) {
#ifdef CONVC_WITH_OPENCL
  if (it->request->placement != RUNNER_GUARD_AFTER || it->request->timing_seconds > 0) {
    run_resident(it, seconds);
    return;
  }
#endif
  convc_tensor output = tensor_of(&it->arrays[it->input_count]);
  const call on = {kernel_of(it), it, tensor_of(it->arrays), tensor_of(&it->arrays[1]), &output};
  run(&on);
  it->reply.variant = on.kernel->plan_index();
  if (seconds > 0) it->reply.timing = time_calls(run, NULL, &on, seconds);
}

static void clear(unsigned char* bytes, size_t size) {
  memset(bytes, 0, size);
}

void perform_job(job* it) {
  run_and_time(it, it->request->timing_seconds);
  const placed* output = &it->arrays[it->input_count];
  if (convc_dtype_size(output->array.dtype) > 1) return;
  /* No byte is an impossible output, so an unwritten one shows only by following its poison. */
  const buffer* memory = output->memory;
  const void* first = memcpy(new_zeros(memory->size, 1), memory->data, memory->size);
  for_each_run(output, clear);
  clear(it->context.workspace, it->context.workspace_size);
  run_and_time(it, 0);
  if (memcmp(first, memory->data, memory->size) != 0)
    fail("the kernel left outputs unwritten, or read the workspace before writing it");
}

void close_job(job* it) {
  (void)it;
}
