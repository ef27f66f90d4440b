/* Runs the model `model` and the kernel k on host memory, linked with odd_driver.c, and prints what
 * stays on the device. Both take one float, and double it. */
#include <stdio.h>
#include <stdlib.h>

#include "convc/opencl_model.h"
#include "convc/session.h"

const convc_model* model_model(void);
const convc_kernel* k_kernel(void);
extern int live_buffers;

static void report(const char* what, convc_status status, float result) {
  printf("%s: %d %g, %s\n", what, (int)status, result, live_buffers > 0 ? "held" : "freed");
}

int main(void) {
  float x = 3, y = 0;
  const convc_model* model = model_model();
  const convc_array input = {&x, CONVC_F32, {4, {1, 1, 1, 1}}};
  convc_array output = {&y, CONVC_F32, input.dims};
  for (int round = 0; round < 2; ++round) {
    convc_session session;
    convc_status status = convc_create_session(&session, model);
    if (status == CONVC_OK) status = convc_run_session(&session, &input);
    if (status != CONVC_OK) return 1;
    printf("tensor cores: %s\n", convc_opencl_model_of(session.prepared)->choice.tensor_cores);
    char prepared[64];
    if (round == 1) model->prepare(prepared, sizeof prepared);
    const float result = *(float*)session.outputs[0].data;
    convc_destroy_session(&session);
    report("after the session", status, result);
    if (round == 0) continue;
    const convc_context context = {0};
    status = model->run(&context, prepared, &input, &output);
    convc_release_prepared(model, prepared);
    convc_release_prepared(model, prepared);
    report("after the last hold", status, y);
    report("too late", model->run(&context, prepared, &input, &output), y);
  }

  const convc_kernel* kernel = k_kernel();
  static char workspace[1 << 12];
  const convc_context context = {workspace, sizeof workspace, 1, NULL, NULL};
  const convc_tensor from = convc_dense_tensor(&x, CONVC_F32, kernel->input_shape);
  convc_tensor to = convc_dense_tensor(&y, CONVC_F32, kernel->input_shape);
  for (int round = 0; round < 2; ++round) {
    x += 1;
    const convc_status status = kernel->run(&context, &from, kernel->embedded, NULL, &to);
    report("after the kernel", status, y);
  }
  return 0;
}
