/* speak PHONEMES.txt OUT.wav: turns the phonemes that phonemes.py wrote into speech, which it
 * writes as it comes. */
#include <errno.h>
#include <inttypes.h>
#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "decoder.h"
#include "encoder.h"

enum { CHANNELS = 192, SAMPLE_RATE = 22050, CHUNK = 16, MOST_PHONEMES = 4096 };

static void fail(const char* subject, const char* cause) {
  fprintf(stderr, "speak: %s: %s\n", subject, cause);
  exit(EXIT_FAILURE);
}

/* Returns how many there are. */
static int64_t read_phonemes(const char* path, int64_t* phonemes) {
  FILE* file = fopen(path, "r");
  if (!file) fail(path, strerror(errno));
  int64_t count = 0, phoneme = 0;
  int found = 0;
  while ((found = fscanf(file, "%18" SCNd64, &phoneme)) == 1) {
    if (count == MOST_PHONEMES) fail(path, "the sentence is too long");
    phonemes[count++] = phoneme;
  }
  if (found != EOF || count == 0) fail(path, "it does not hold the numbers of phonemes");
  fclose(file);
  return count;
}

/* The model chooses how long each phoneme lasts. A session finds room for whatever that gives. */
static convc_array encode(convc_session* encoder, const char* path) {
  static int64_t phonemes[MOST_PHONEMES];
  int64_t count = read_phonemes(path, phonemes);
  /* The noise in the sound, the slowness of the speech, and the noise in its timing. */
  float scales[] = {0.667F, 1, 0.333F};
  const convc_array inputs[] = {{phonemes, CONVC_S64, {2, {1, count}}},
                                {&count, CONVC_S64, {1, {1}}},
                                {scales, CONVC_F32, {1, {3}}}};
  if (encoder_create(encoder) || convc_run_session(encoder, inputs))
    fail("the encoder", convc_last_error());
  return encoder->outputs[0];
}

typedef struct voice {
  convc_context context;
  void *prepared, *state;
  convc_array samples;
} voice;

/* All memory is taken here, since a push takes none. */
static voice create_voice(void) {
  voice it = {
      {malloc(decoder_workspace_size(NULL, 1)), decoder_workspace_size(NULL, 1), 1, NULL, NULL},
      malloc(decoder_prepared_size()),
      malloc(decoder_state_size()),
      {NULL, CONVC_F32, {0, {0}}}};
  /* No call gives more than the whole result of a chunk and a receptive field. */
  const convc_dims longest = {3, {1, CHANNELS, CHUNK + decoder_model()->stream->receptive_field}};
  if (decoder_prepare(it.prepared, decoder_prepared_size()) ||
      decoder_reset(it.state, decoder_state_size()) ||
      decoder_output_shapes(&longest, &it.samples.dims))
    fail("the decoder", convc_last_error());
  it.samples.data = malloc(convc_array_bytes(&it.samples));
  return it;
}

/* Takes the frames from `first` on, or ends the stream if there are none. Returns the samples. */
static convc_array speak(const voice* it, const convc_array* latents, int64_t first) {
  const int64_t length = latents->dims.sizes[2],
                frames = length - first < CHUNK ? length - first : CHUNK;
  float chunk[CHANNELS * CHUNK];
  for (int64_t channel = 0; channel < CHANNELS && frames > 0; ++channel) {
    memcpy(chunk + channel * frames, (const float*)latents->data + channel * length + first,
           (size_t)frames * sizeof(float));
  }
  const convc_array input = {chunk, CONVC_F32, {3, {1, CHANNELS, frames}}};
  convc_array samples = it->samples;
  if (frames > 0 ? decoder_push(&it->context, it->prepared, it->state, &input, &samples)
                 : decoder_finish(&it->context, it->prepared, it->state, NULL, &samples))
    fail("the decoder", convc_last_error());
  return samples;
}

int main(int argc, char** argv) {
  if (argc != 3) fail("usage", "speak PHONEMES.txt OUT.wav");
  convc_session encoder;
  const convc_array latents = encode(&encoder, argv[1]);
  const voice it = create_voice();
  SF_INFO format = {.samplerate = SAMPLE_RATE, .channels = 1};
  format.format = SF_FORMAT_WAV | SF_FORMAT_PCM_16;
  SNDFILE* file = sf_open(argv[2], SFM_WRITE, &format);
  if (!file) fail(argv[2], sf_strerror(file));
  sf_count_t total = 0;
  for (int64_t first = 0; first < latents.dims.sizes[2] + CHUNK; first += CHUNK) {
    const convc_array samples = speak(&it, &latents, first);
    const sf_count_t count = (sf_count_t)convc_dims_count(&samples.dims);
    if (sf_write_float(file, samples.data, count) != count) fail(argv[2], sf_strerror(file));
    total += count;
  }
  const int status = sf_close(file);
  if (status != 0) fail(argv[2], sf_error_number(status));
  printf("%s: %.2f seconds\n", argv[2], (double)total / SAMPLE_RATE);
  free(it.context.workspace);
  free(it.prepared);
  free(it.state);
  free(it.samples.data);
  encoder_destroy(&encoder);
  return EXIT_SUCCESS;
}
