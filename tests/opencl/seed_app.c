/* Runs a model on four ones, in one session, with each seed that it is given. It prints the first
 * result of each run. */
#include <stdio.h>
#include <stdlib.h>

#include "convc/session.h"

const convc_model* model_model(void);

int main(int count, char** words) {
  float ones[4] = {1, 1, 1, 1};
  const convc_array input = {ones, CONVC_F32, {1, {4}}};
  convc_session session;
  if (convc_create_session(&session, model_model()) != CONVC_OK) return 1;
  for (int i = 1; i < count; ++i) {
    convc_set_seed(strtoull(words[i], NULL, 10));
    if (convc_run_session(&session, &input) != CONVC_OK) return 1;
    printf("%.9g\n", *(const float*)session.outputs[0].data);
  }
  convc_destroy_session(&session);
  return 0;
}
