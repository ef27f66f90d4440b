/* Enqueues a model on an app's own queue and buffers, and prints one line per call. The model takes
 * 1x4xHxW, and gives -16 for an input of ones. */
#include <stdio.h>
#include <stdlib.h>

#include "convc/opencl_model.h"

const convc_model* model_model(void);

enum { ELEMENTS = 8192, HALF = ELEMENTS / 2 };

static convc_status report(const char* what, convc_status status, const char* end) {
  printf("%s: %d %s%s", what, (int)status, status == CONVC_OK ? "" : convc_last_error(), end);
  return status;
}

static void run(const char* what, convc_opencl_model* model, convc_cl_command_queue queue,
                const convc_opencl_tensor* memory, int64_t side) {
  static float values[ELEMENTS];
  for (int i = 0; i < ELEMENTS; ++i) values[i] = 1;
  convc_tensor host = convc_dense_tensor(values, CONVC_F32, memory->shape);
  convc_opencl_upload(queue, &host, memory);
  const convc_opencl_array input = {memory->buffer, 0, CONVC_F32, {4, {1, 4, side, side}}};
  const convc_opencl_array output = {memory->buffer, HALF, CONVC_F32, input.dims};
  const size_t before = model->device_bytes;
  const convc_status status = convc_opencl_enqueue_model(model, &input, &output);
  report(what, status != CONVC_OK ? status : convc_opencl_check_run(model), "");
  convc_opencl_download(queue, memory, &host);
  printf(", last %g, arena %s\n", values[HALF + 4 * side * side - 1],
         model->device_bytes > before ? "grown" : "kept");
}

int main(int count, char** words) {
  static uint64_t weights[1 << 14];
  FILE* file = count > 1 ? fopen(words[1], "rb") : NULL;
  if (!file) return 1;
  const size_t size = fread(weights, 1, sizeof weights, file);
  fclose(file);

  convc_opencl_options options = {0};
  convc_opencl_model* model = NULL;
  convc_opencl_tensor memory;
  if (convc_opencl_create_queue(NULL, &options.queue) ||
      convc_opencl_allocate(options.queue, CONVC_F32, convc_make_shape(1, 1, 1, ELEMENTS),
                            &memory)) {
    return 1;
  }
  report("no weights", model_model()->prepare_opencl(&options, NULL, 0, &model), "\n");
  if (report("prepare", model_model()->prepare_opencl(&options, weights, size, &model), "\n"))
    return 1;
  run("small", model, options.queue, &memory, 2);
  run("large", model, options.queue, &memory, 31);
  run("small", model, options.queue, &memory, 2);

  const convc_opencl_array input = {memory.buffer, 0, CONVC_F32, {4, {1, 4, 2, 2}}};
  const struct {
    const char* what;
    int64_t offset, width;
  } faults[] = {{"misaligned", HALF + 1, 2},
                {"past the end", ELEMENTS - 4, 2},
                {"in place", 4, 2},
                {"shape", HALF, 3}};
  for (size_t i = 0; i < sizeof faults / sizeof faults[0]; ++i) {
    const convc_opencl_array output = {
        memory.buffer, faults[i].offset, CONVC_F32, {4, {1, 4, 2, faults[i].width}}};
    report(faults[i].what, convc_opencl_enqueue_model(model, &input, &output), "\n");
  }
  convc_opencl_free(&memory);
  convc_opencl_release_queue(options.queue);
  convc_opencl_release_model(model);
  return 0;
}
