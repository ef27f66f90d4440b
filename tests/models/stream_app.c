/* Pushes through two sums of three neighbours. test_streams.py reads what it prints. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "convc/session.h"
#include "convc/stream.h"

const convc_model* model_model(void);

enum { LENGTH = 100000, DELAY = 2 };

static convc_session session;
static float signal[LENGTH], result[LENGTH];

/* Gives the count of steps that were written, or minus the status. */
static int64_t push(void* state, float* in, int64_t steps, float* out, int64_t room) {
  const convc_stream* stream = session.model->stream;
  const convc_array input = {in, CONVC_F32, {3, {1, 1, steps}}};
  convc_array output = {out, CONVC_F32, {3, {1, 1, room}}};
  const convc_status status = (in ? stream->push : stream->finish)(
      &session.context, session.prepared, state, in ? &input : NULL, &output);
  return status ? -(int64_t)status : output.dims.sizes[2];
}

static void push_at_random(void* state) {
  int64_t taken = 0, given = 0, late = 0, right = 0;
  for (uint32_t random = 1; taken < LENGTH; random = random * 1664525 + 1013904223) {
    const int64_t wanted = random >> 26, steps = wanted < LENGTH - taken ? wanted : LENGTH - taken;
    given += push(state, signal + taken, steps, result + given, LENGTH - given);
    taken += steps;
    late += given < taken - DELAY;
  }
  given += push(state, NULL, 0, result + given, LENGTH - given);
  const float* whole = session.outputs[0].data;
  for (int i = 0; i < LENGTH; ++i)
    right += result[i] - whole[i] < 1e-3F && whole[i] - result[i] < 1e-3F;
  printf("random pushes: %d of %d steps right, %s late\n", (int)right, (int)given,
         late ? "some" : "none");
}

int main(void) {
  for (int i = 0; i < LENGTH; ++i) signal[i] = (float)(i * 7 % 11);
  const convc_array all = {signal, CONVC_F32, {3, {1, 1, LENGTH}}};
  if (convc_create_session(&session, model_model()) || convc_run_session(&session, &all)) return 1;
  static int64_t state[1024], copy[1024];
  float ones[] = {1, 1, 1, 1, 1}, tiny[] = {1e-40F, 1e-40F, 1e-40F};
  printf("unset: %d", (int)-push(state, ones, 1, result, 1));
  printf(" %s\n", convc_last_error());
  if (session.model->stream->reset(state, sizeof state)) return 1;
  push_at_random(state);

  push(state, ones, 5, result, 5);
  printf("no room: %d", (int)-push(state, ones, 3, result, 2));
  printf(" %s\n", convc_last_error());
  memcpy(copy, state, sizeof state);
  push(state, NULL, 0, result, 5);
  push(copy, ones, 3, result, 3);
  printf("from a copy: %.3g %.3g %.3g\n", result[0], result[1], result[2]);

  push(state, tiny, 3, result, 3);
  volatile float outside = tiny[0];
  printf("denormals: %g inside, %s outside\n", result[0], outside + outside > 0 ? "kept" : "lost");
  convc_destroy_session(&session);
  return 0;
}
