/* Uses the model `joiner` of test_c_api.py as an app does, and prints what each call says. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "convc/pool.h"
#include "convc/session.h"

const convc_model* joiner_model(void);

static void report(const char* what, convc_status status) {
  printf("%s: %s\n", what, status == CONVC_OK ? "ok" : convc_last_error());
}

static float first[1 * 2 * 3] = {1, 2, 3, 4, 5, 6}, second[1 * 1 * 3] = {7, 8, 9};

static void misuse(const convc_session* session, const convc_array* inputs) {
  const convc_model* model = session->model;
  float untouched[4] = {0};
  convc_array output = session->outputs[0];
  output.data = untouched;
  convc_array changed[2] = {inputs[0], inputs[1]};
  changed[1].dims.sizes[2] = 2;
  report("unequal", model->run(&session->context, session->prepared, changed, &output));
  changed[1] = inputs[1];
  changed[0].dtype = CONVC_F16;
  report("type", model->run(&session->context, session->prepared, changed, &output));
  convc_context small = session->context;
  small.workspace_size = 1;
  report("workspace", model->run(&small, session->prepared, inputs, &output));
  const char unprepared[64] = {0};
  report("unprepared", model->run(&session->context, unprepared, inputs, &output));
  output.dims.sizes[2] = 4;
  report("output", model->run(&session->context, session->prepared, inputs, &output));
  printf("written: %g\n", untouched[0] + untouched[1] + untouched[2] + untouched[3]);
}

/* The argument, if any, is a weights file. */
int main(int argc, char** argv) {
  static uint64_t weights[4096];
  FILE* file = argc > 1 ? fopen(argv[1], "rb") : NULL;
  convc_session session;
  const convc_status status =
      file ? convc_create_session_from(&session, joiner_model(), weights,
                                       fread(weights, 1, sizeof weights, file))
           : convc_create_session(&session, joiner_model());
  if (file) fclose(file);
  report("create", status);
  if (status == CONVC_OK) {
    convc_use_pool(&session.context, convc_create_pool(2));
    const convc_array inputs[2] = {{first, CONVC_F32, {3, {1, 2, 3}}},
                                   {second, CONVC_F32, {3, {1, 1, 3}}}};
    report("run", convc_run_session(&session, inputs));
    const float* y = session.outputs[0].data;
    printf("y: %g %g %g\n", y[0], y[1], y[2]);
    misuse(&session, inputs);
    convc_destroy_pool(session.context.pool);
  }
  convc_destroy_session(&session);
  return 0;
}
