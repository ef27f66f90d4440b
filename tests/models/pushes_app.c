/* Usage: app SEED LENGTH. Reads a signal from signal.bin, and writes to results.bin what one whole
 * call gives, and then what three streams of random pushes do. The model has one input and one
 * output, in F32 and with time last. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "convc/session.h"
#include "convc/stream.h"

const convc_model* model_model(void);

enum { ROOM = 1 << 20 };

static convc_session session;
static float signal[ROOM], result[ROOM], pushed[ROOM], pulled[ROOM];
static int64_t state[ROOM], length, result_length;
static uint32_t chance;

static void check(convc_status status) {
  if (status == CONVC_OK) return;
  fprintf(stderr, "%s\n", convc_last_error());
  exit(1);
}

static convc_array with_steps(float* data, convc_dims dims, int64_t steps) {
  dims.sizes[dims.rank - 1] = steps;
  const convc_array array = {data, CONVC_F32, dims};
  return array;
}

static void copy_steps(convc_dims part, float* to, int64_t to_pitch, const float* from,
                       int64_t from_pitch) {
  const size_t bytes = (size_t)part.sizes[--part.rank] * sizeof(float);
  for (int64_t row = 0; row < (int64_t)convc_dims_count(&part); ++row)
    memcpy(to + row * to_pitch, from + row * from_pitch, bytes);
}

/* Gives the count of steps that were added to the result. */
static int64_t push(int64_t taken, int64_t steps, int64_t given) {
  const convc_stream* stream = session.model->stream;
  const int ends = steps == CONVC_STREAM_END;
  const convc_array input = with_steps(pushed, session.model->inputs[0].dims, ends ? 0 : steps);
  convc_array output = with_steps(pulled, session.outputs[0].dims, result_length - given);
  copy_steps(input.dims, pushed, steps, signal + taken, length);
  /* Only the state may carry anything from one push to the next. */
  memset(session.context.workspace, 0xFF, session.context.workspace_size);
  check((ends ? stream->finish : stream->push)(&session.context, session.prepared, state,
                                               ends ? NULL : &input, &output));
  const int64_t count = output.dims.sizes[output.dims.rank - 1];
  copy_steps(output.dims, result + given, result_length, pulled, count);
  return count;
}

static void stream_all(int64_t longest_push, FILE* results) {
  memset(result, 0xFF, sizeof result);
  int64_t given = 0;
  for (int64_t taken = 0, steps; taken < length; taken += steps) {
    chance = chance * 1664525 + 1013904223;
    steps = (chance >> 16) % (longest_push + 1);
    if (steps > length - taken) steps = length - taken;
    given += push(taken, steps, given);
  }
  push(0, CONVC_STREAM_END, given);
  fwrite(result, sizeof(float), convc_dims_count(&session.outputs[0].dims), results);
}

int main(int count, char** words) {
  if (count != 3) return 1;
  chance = (uint32_t)atoi(words[1]);
  length = atoi(words[2]);
  FILE *source = fopen("signal.bin", "rb"), *results = fopen("results.bin", "wb");
  if (!source || !results || fread(signal, sizeof(float), ROOM, source) == 0) return 1;
  check(convc_create_session(&session, model_model()));
  const convc_array all = with_steps(signal, session.model->inputs[0].dims, length);
  check(convc_run_session(&session, &all));
  const convc_array* whole = &session.outputs[0];
  result_length = whole->dims.sizes[whole->dims.rank - 1];
  fwrite(whole->data, sizeof(float), convc_dims_count(&whole->dims), results);

  check(session.model->stream->reset(state, sizeof state));
  stream_all(2, results);
  stream_all(100, results); /* after a finish */
  push(length / 2, length / 3, 0);
  check(session.model->stream->reset(state, sizeof state));
  stream_all(12, results);
  convc_destroy_session(&session);
  return fclose(source) || fclose(results);
}
