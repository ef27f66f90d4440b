/* The program in a tuning bundle. It checks and times the candidates of 0.job, 1.job and so on,
 * then times the leaders again in turn, and writes times.txt. Each line there is
 *
 *   job candidate round seconds [fault]
 *
 * where round 0 is the first measurement.
 */
#include <libgen.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/include/convc/convc.h"
#include "runtime/include/convc/half.h"
#include "tools/tuner/bundle/job.h"

typedef struct {
  struct bundle_job job;
  struct bundle_candidate* candidates;
  struct bundle_sample* samples;
  FILE* request;
  void* output;
} layer;

static void require(int condition, const char* what) {
  if (condition) return;
  perror(what);
  exit(1);
}

static void* read_array(FILE* file, size_t size, int64_t count) {
  void* data = calloc((size_t)count + 1, size);
  require(data && fread(data, size, (size_t)count, file) == (size_t)count, "the bundle is damaged");
  return data;
}

static layer read_layer(FILE* file) {
  layer it;
  require(fread(&it.job, sizeof it.job, 1, file) == 1, "the bundle is damaged");
  it.candidates = read_array(file, sizeof *it.candidates, it.job.candidates);
  it.samples = read_array(file, sizeof *it.samples, it.job.samples);
  it.output = malloc((size_t)it.job.outputs * sizeof(float));
  it.request = fopen("request.tmp", "w+b");
  require(it.output && it.request && remove("request.tmp") == 0, "request.tmp");
  fwrite(&it.job.request, sizeof it.job.request, 1, it.request);
  for (int i = 0; i < BUNDLE_MOST_OPERANDS; ++i) {
    const int64_t stored = it.job.operands[i].stored;
    void* period = read_array(file, 1, stored);
    if (stored > 0) fwrite(&it.job.operands[i].dims, sizeof(convc_dims), 1, it.request);
    for (int64_t left = it.job.operands[i].size; left > 0; left -= stored) {
      fwrite(period, 1, (size_t)(left < stored ? left : stored), it.request);
    }
    free(period);
  }
  return it;
}

static double output_at(const layer* it, int64_t index) {
  if (it->job.dtype == CONVC_F32) return ((const float*)it->output)[index];
  if (it->job.dtype == CONVC_F16) return convc_f16_to_f32(((const uint16_t*)it->output)[index]);
  if (it->job.dtype == CONVC_U8) return ((const uint8_t*)it->output)[index];
  return ((const int8_t*)it->output)[index];
}

static int is_right(const layer* it, const struct bundle_candidate* candidate) {
  for (int64_t i = 0; i < it->job.outputs; ++i) {
    if (!isfinite(output_at(it, i))) return 0;
  }
  double errors = 0, values = 0, largest_error = 0, largest_value = 0;
  for (const struct bundle_sample* s = it->samples; s < it->samples + it->job.samples; ++s) {
    const double error = output_at(it, s->index) - s->value;
    errors += error * error;
    values += s->value * s->value;
    largest_error = fmax(largest_error, fabs(error));
    largest_value = fmax(largest_value, fabs(s->value));
  }
  return sqrt(errors) <= candidate->l2_bound * sqrt(values) &&
         largest_error <= candidate->largest_bound * largest_value;
}

/* Runs a candidate, and times it where `seconds` is given. Returns NULL or the fault. */
static const char* run(const layer* it, int64_t index, double* seconds) {
  const struct bundle_candidate* candidate = &it->candidates[index];
  struct runner_request request = it->job.request;
  request.subject = candidate->kernel;
  request.placement = seconds ? RUNNER_HEAP : RUNNER_GUARD_AFTER;
  if (!seconds) request.timing_seconds = 0;
  int reply_pipe[2];
  const int input = fileno(it->request);
  require(fflush(NULL) == 0 && pwrite(input, &request, sizeof request, 0) > 0 &&
              lseek(input, 0, SEEK_SET) == 0 && pipe(reply_pipe) == 0,
          "cannot write the request");
  const pid_t child = fork();
  require(child >= 0, "cannot start a process");
  if (child == 0) {
    dup2(input, STDIN_FILENO);
    dup2(reply_pipe[1], STDOUT_FILENO);
    close(reply_pipe[0]);
    alarm((unsigned)it->job.time_limit_seconds);
    execl(candidate->program, candidate->program, (char*)NULL);
    perror(candidate->program);
    _exit(1);
  }
  close(reply_pipe[1]);
  FILE* replies = fdopen(reply_pipe[0], "rb");
  struct runner_reply reply;
  convc_dims dims;
  const size_t size = convc_dtype_size((convc_dtype)it->job.dtype) * (size_t)it->job.outputs;
  const int whole = fread(&reply, sizeof reply, 1, replies) == 1 &&
                    fread(&dims, sizeof dims, 1, replies) == 1 &&
                    fread(it->output, size, 1, replies) == 1;
  fclose(replies);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) return "the run passed its time limit";
  if (status != 0 || !whole) return "the run failed";
  if (seconds) *seconds = reply.timing.median_seconds;
  return seconds || is_right(it, candidate) ? NULL : "wrong answer";
}

static double measure(const layer* it, int job, int index, int round, FILE* times) {
  double seconds = 0;
  const char* fault = round == 0 ? run(it, index, NULL) : NULL;
  if (!fault) fault = run(it, index, &seconds);
  fprintf(times, "%d %d %d %.6g %s\n", job, index, round, seconds, fault ? fault : "");
  return seconds;
}

static void measure_layer(const layer* it, int job, FILE* times) {
  /* The start, then the leaders in order, then room for one that drops out. */
  int field[BUNDLE_FINALISTS + 2] = {0};
  double best[BUNDLE_FINALISTS + 2] = {0};
  int count = 1;
  for (int index = 0; index < it->job.candidates; ++index) {
    const double seconds = measure(it, job, index, 0, times);
    fprintf(stderr, "layer %d [%d/%d] %.4f ms\n", job, index + 1, (int)it->job.candidates,
            seconds * 1e3);
    if (index == 0 || seconds == 0) continue;
    int place = count;
    for (; place > 1 && best[place - 1] > seconds; --place) {
      field[place] = field[place - 1];
      best[place] = best[place - 1];
    }
    field[place] = index;
    best[place] = seconds;
    if (count <= BUNDLE_FINALISTS) ++count;
  }
  for (int round = 1; round <= BUNDLE_REMATCH_ROUNDS; ++round) {
    for (int turn = 0; turn < count; ++turn) {
      measure(it, job, field[(turn + round) % count], round, times);
    }
  }
}

int main(int argc, char** argv) {
  require(argc > 0 && chdir(dirname(argv[0])) == 0, "cannot enter the bundle's folder");
  FILE* times = fopen("times.txt", "w");
  require(times != NULL, "times.txt");
  for (int job = 0;; ++job) {
    char name[32];
    snprintf(name, sizeof name, "%d.job", job);
    FILE* file = fopen(name, "rb");
    require(file || job > 0, name);
    if (!file) break;
    const layer it = read_layer(file);
    fclose(file);
    measure_layer(&it, job, times);
    fclose(it.request);
    free(it.candidates);
    free(it.samples);
    free(it.output);
  }
  require(fclose(times) == 0, "times.txt");
  return 0;
}
