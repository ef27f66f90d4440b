/* Runs a library as an app would, through the C API alone. See protocol.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "convc/pool.h"
#include "device.h"
#include "job.h"

void* new_zeros(size_t count, size_t size) {
  const buffer* memory = new_buffer("runner's own memory", count * size, 8, RUNNER_HEAP);
  return memset(memory->data, 0, memory->size);
}

placed place_array(const job* it, const char* name, convc_dtype dtype, convc_dims dims,
                   const int64_t* gaps) {
  placed result = {{NULL, dtype, dims}, {0}, NULL, 0};
  int64_t extent = 1;
  for (int axis = dims.rank - 1; axis >= 0; --axis) {
    result.strides[axis] = axis == dims.rank - 1 ? 1
                                                 : result.strides[axis + 1] * dims.sizes[axis + 1] +
                                                       (gaps ? gaps[axis] : 0);
    extent += (dims.sizes[axis] - 1) * result.strides[axis];
  }
  const size_t element = convc_dtype_size(dtype);
  result.memory =
      new_buffer(name, gaps ? (size_t)extent * element : convc_array_bytes(&result.array), element,
                 (enum runner_placement)it->request->placement);
  result.array.data = result.memory->data;
  result.has_gaps = result.memory->size != convc_array_bytes(&result.array);
  return result;
}

void place_workspace(job* it, size_t size) {
  it->context.workspace =
      new_buffer("workspace", size, 1, (enum runner_placement)it->request->placement)->data;
  it->context.workspace_size = size;
  it->reply.workspace_size = (int64_t)size;
}

void for_each_run(const placed* whole, void (*visit)(unsigned char*, size_t)) {
  if (!whole->has_gaps) {
    visit(whole->memory->data, convc_array_bytes(&whole->array));
    return;
  }
  const int64_t *sizes = whole->array.dims.sizes, *strides = whole->strides;
  const size_t element = convc_dtype_size(whole->array.dtype);
  for (int64_t a = 0; a < sizes[0]; ++a) {
    for (int64_t b = 0; b < sizes[1]; ++b) {
      for (int64_t c = 0; c < sizes[2]; ++c) {
        const int64_t first = a * strides[0] + b * strides[1] + c * strides[2];
        visit(whole->memory->data + (size_t)first * element, (size_t)sizes[3] * element);
      }
    }
  }
}

static void receive(unsigned char* bytes, size_t size) {
  if (size > 0 && fread(bytes, size, 1, stdin) != 1)
    fail("the runner's standard input ended early");
}

placed receive_array(const job* it, const char* name, convc_dtype dtype, const int64_t* gaps) {
  convc_dims dims;
  receive((unsigned char*)&dims, sizeof dims);
  const placed result = place_array(it, name, dtype, dims, gaps);
  for_each_run(&result, receive);
  make_read_only(result.memory);
  return result;
}

void send_bytes(const void* bytes, size_t size) {
  if (size > 0 && fwrite(bytes, size, 1, stdout) != 1)
    fail("the runner cannot write its standard output");
}

static void send_and_poison(unsigned char* bytes, size_t size) {
  send_bytes(bytes, size);
  memset(bytes, POISON, size);
}

#ifdef __wasm__
/* There is only one thread, but the work is still divided as it is for several. */
static void take_turns(void* pool, int count, convc_task task, void* argument) {
  (void)pool;
  while (count > 0) task(argument, --count);
}
#endif

static void serve(const struct runner_request* request) {
  job it = {.request = request,
            .reply = {.magic = RUNNER_MAGIC},
            .context = {.threads = (int)request->threads}};
#ifdef __wasm__
  if (request->threads > 1 && request->timing_seconds > 0) fail("this runner has one thread");
  it.context.parallel_for = take_turns;
#else
  convc_pool* pool = convc_create_pool(it.context.threads);
  if (!pool) fail("the runner cannot start %d threads", it.context.threads);
  convc_use_pool(&it.context, pool);
#endif
#ifdef CONVC_WITH_OPENCL
  use_device(&it);
#endif
  place_workspace(&it, open_job(&it));
  perform_job(&it);

  send_bytes(&it.reply, sizeof it.reply);
  for (int i = 0; i < it.output_count; ++i) {
    const placed* output = &it.arrays[it.input_count + i];
    send_bytes(&output->array.dims, sizeof output->array.dims);
    for_each_run(output, send_and_poison);
    if (!is_poison(output->memory->data, output->memory->size))
      fail(
          "the kernel wrote between the rows or pixels of a strided output, or after an output's "
          "end");
  }
  close_job(&it);
  convc_destroy_pool(it.context.pool);
  release_buffers();
}

int main(void) {
  struct runner_request request;
  report_faults();
  while (fread(&request, sizeof request, 1, stdin) == 1) {
    if (request.magic != RUNNER_MAGIC) fail("the runner's standard input was altered on its way");
    serve(&request);
#ifdef __GLIBC__
    /* Later jobs reuse each other's pages, since new ones can take longer than a run does. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
#endif
  }
  return fflush(stdout) == 0 ? 0 : 1;
}
