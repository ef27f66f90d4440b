/* Feeds a session its own outputs, and prints them after each run. The model takes a and b, and
 * gives b reversed, and a joined to b. */
#include <stdio.h>

#include "convc/session.h"

const convc_model* model_model(void);

static void run(convc_session* session, const convc_array* inputs) {
  printf("%d:", (int)convc_run_session(session, inputs));
  for (int i = 0; i < 2; ++i) {
    const convc_array* output = &session->outputs[i];
    for (size_t j = 0; j < convc_dims_count(&output->dims); ++j)
      printf(" %g", ((const float*)output->data)[j]);
    printf(i == 0 ? " |" : "\n");
  }
}

int main(void) {
  float a[] = {1}, b[] = {2, 3};
  convc_array inputs[] = {{a, CONVC_F32, {1, {1}}}, {b, CONVC_F32, {1, {2}}}};
  convc_session session;
  if (convc_create_session(&session, model_model()) != CONVC_OK) return 1;
  const convc_array nothing[] = {{NULL, CONVC_F32, {1, {0}}}, {NULL, CONVC_F32, {1, {0}}}};
  run(&session, nothing);
  run(&session, session.outputs);
  run(&session, inputs);

  /* While its size stays, an output stays where it is. */
  inputs[1] = session.outputs[0];
  run(&session, inputs);
  run(&session, inputs);

  /* The list of outputs itself, at sizes that grow. */
  run(&session, session.outputs);

  /* A refused run keeps the state, though it would have needed more memory. */
  inputs[0].dtype = CONVC_S64;
  inputs[1] = session.outputs[1];
  run(&session, inputs);
  inputs[0].dtype = CONVC_F32;
  run(&session, inputs);

  /* Parts of both, crossed, at sizes that shrink. */
  const convc_array parts[] = {{(float*)session.outputs[1].data + 1, CONVC_F32, {1, {2}}},
                               {(float*)session.outputs[0].data + 2, CONVC_F32, {1, {3}}}};
  run(&session, parts);
  convc_destroy_session(&session);
  return 0;
}
