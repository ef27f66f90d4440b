/* speak LATENTS.f32 OUT.wav: turns the latents that latents.py wrote into speech. */
#include <errno.h>
#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "convc/session.h"
#include "decoder.h"

enum { CHANNELS = 192, SAMPLE_RATE = 22050 };

static void fail(const char* subject, const char* cause) {
  fprintf(stderr, "speak: %s: %s\n", subject, cause);
  exit(EXIT_FAILURE);
}

static convc_array read_latents(const char* path) {
  struct stat about;
  FILE* file = fopen(path, "rb");
  if (!file || stat(path, &about) != 0) fail(path, strerror(errno));
  const size_t size = (size_t)about.st_size, frame = CHANNELS * sizeof(float);
  if (size == 0 || size % frame != 0) fail(path, "it does not hold 192 rows of F32");
  const convc_array latents = {
      malloc(size), CONVC_F32, {3, {1, CHANNELS, (int64_t)(size / frame)}}};
  if (!latents.data || fread(latents.data, size, 1, file) != 1) fail(path, strerror(errno));
  fclose(file);
  return latents;
}

static void write_wav(const char* path, const float* samples, sf_count_t count) {
  SF_INFO format = {.samplerate = SAMPLE_RATE, .channels = 1};
  format.format = SF_FORMAT_WAV | SF_FORMAT_PCM_16;
  SNDFILE* file = sf_open(path, SFM_WRITE, &format);
  if (!file || sf_write_float(file, samples, count) != count) fail(path, sf_strerror(file));
  const int status = sf_close(file);
  if (status != 0) fail(path, sf_error_number(status));
}

int main(int argc, char** argv) {
  if (argc != 3) fail("usage", "speak LATENTS.f32 OUT.wav");
  const convc_array latents = read_latents(argv[1]);
  convc_session session;
  if (convc_create_session(&session, decoder_model()) || convc_run_session(&session, &latents))
    fail(argv[1], convc_last_error());
  const size_t count = convc_dims_count(&session.outputs[0].dims);
  write_wav(argv[2], session.outputs[0].data, (sf_count_t)count);
  printf("%s: %.2f seconds\n", argv[2], (double)count / SAMPLE_RATE);
  convc_destroy_session(&session);
  free(latents.data);
  return EXIT_SUCCESS;
}
