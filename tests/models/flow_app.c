/* Runs a model whose output has as many elements as its input says, with and without a session. */
#include <stdio.h>
#include <stdlib.h>

#include "convc/session.h"

const convc_model* model_model(void);

static void print(const char* label, convc_status status, const convc_array* output) {
  double sum = 0;
  const size_t count = convc_dims_count(&output->dims);
  for (size_t i = 0; status == CONVC_OK && i < count; ++i) sum += ((const float*)output->data)[i];
  printf("%s: %d %zu %.0f\n", label, (int)status, count, sum);
}

int main(void) {
  const convc_model* model = model_model();
  int64_t count = 0;
  const convc_array input = {&count, CONVC_S64, {0, {0}}};
  convc_session session;
  if (convc_create_session(&session, model) != CONVC_OK) return 1;
  const int64_t counts[] = {3, 1000000, 0, 5};
  for (int i = 0; i < 4; ++i) {
    count = counts[i];
    const convc_status status = convc_run_session(&session, &input);
    print("session", status, &session.outputs[0]);
  }

  count = 1000000;
  convc_array output = {NULL, CONVC_F32, {1, {4}}};
  size_t size = model->workspace_size(&input.dims, 1);
  convc_status status = CONVC_ERROR_BUFFER_TOO_SMALL;
  for (int attempt = 0; attempt < 4 && status == CONVC_ERROR_BUFFER_TOO_SMALL; ++attempt) {
    convc_context context = {0};
    context.workspace = malloc(size + 1);
    context.workspace_size = size;
    output.data = malloc(convc_dims_count(&output.dims) * sizeof(float));
    status = model->run(&context, session.prepared, &input, &output);
    print("plain", status, &output);
    size = convc_needed_workspace();
    free(output.data);
    free(context.workspace);
  }
  convc_destroy_session(&session);
  return 0;
}
