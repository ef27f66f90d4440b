/* Checks and times the model that is built into it, and prints a report. Its status is 1 if a check
 * fails. */
#include "report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "convc/half.h"
#include "convc/opencl_model.h"
#include "convc/pool.h"
#include "convc/session.h"
#include "digest.h"
#include "timing.h"

extern const convc_model* (*const convc_runner_subjects[])(void);

static const report_job* const job = &convc_report_job;
static convc_session session;

static void check(convc_status status) {
  if (status == CONVC_OK) return;
  printf("FAILED: %s\n", convc_last_error());
  exit(1);
}

static void run(const void* unused) {
  (void)unused;
  check(convc_run_session(&session, job->inputs));
}

static double element_of(const convc_array* array, size_t i) {
  switch (array->dtype) {
#define CASE(dtype, type) \
  case dtype:             \
    return (double)((const type*)array->data)[i]
    CASE(CONVC_F32, float);
    CASE(CONVC_F64, double);
    CASE(CONVC_S8, int8_t);
    CASE(CONVC_S16, int16_t);
    CASE(CONVC_U16, uint16_t);
    CASE(CONVC_S32, int32_t);
    CASE(CONVC_U32, uint32_t);
    CASE(CONVC_S64, int64_t);
    CASE(CONVC_U64, uint64_t);
#undef CASE
    case CONVC_F16:
      return convc_f16_to_f32(((const uint16_t*)array->data)[i]);
    default:
      return ((const uint8_t*)array->data)[i];
  }
}

/* The relative L2 distance, with the floor that `convc verify` has. */
static double error_of(const convc_array* actual, const convc_array* expected) {
  const size_t count = convc_dims_count(&expected->dims);
  if (convc_dims_count(&actual->dims) != count) return INFINITY;
  double errors = 0, squares = 0;
  for (size_t i = 0; i < count; ++i) {
    const double got = element_of(actual, i), wanted = element_of(expected, i);
    if (got != wanted && !(isnan(got) && isnan(wanted))) errors += (got - wanted) * (got - wanted);
    if (isfinite(wanted)) squares += wanted * wanted;
  }
  return errors == 0 ? 0 : sqrt(errors / fmax(squares, 1e-4 * (double)count));
}

static int check_outputs(int variant) {
  int passes = 1;
  uint64_t digest = EMPTY_DIGEST;
  for (int i = 0; i < session.model->output_count; ++i) {
    const convc_array* output = &session.outputs[i];
    const convc_dtype type = output->dtype;
    digest = digest_with_array(digest, output->data, output->dims.sizes, output->dims.rank,
                               convc_dtype_size(type),
                               type == CONVC_F16 || type == CONVC_F32 || type == CONVC_F64);
    const double error = error_of(output, &job->expected[i]);
    const double bound = job->bounds[variant * session.model->output_count + i];
    const int is_right = error <= bound || isinf(bound);
    printf("  output %d: error %.1e, bound %.0e, %s\n", i, error, bound,
           is_right ? "ok" : "FAILED");
    passes &= is_right;
  }
  printf("  Digest of the outputs: %016llx\n", (unsigned long long)digest);
  return passes;
}

static int check_and_time(int variant) {
  const int passes = check_outputs(variant);
  if (job->seconds > 0) {
    const struct runner_timing time = time_calls(run, NULL, NULL, job->seconds);
    printf("  median %.4g ms, least %.4g ms\n", time.median_seconds * 1e3,
           time.least_seconds * 1e3);
  }
  fflush(stdout);
  return passes;
}

#ifdef CONVC_WITH_OPENCL
static void open_hardware(void) {
  convc_opencl_device device;
  convc_opencl_options options = {0};
  check(convc_opencl_find_device(job->device, &device));
  check(convc_opencl_create_queue(job->device, &options.queue));
  check(convc_opencl_set_defaults(&options));
  convc_opencl_release_queue(options.queue);
  printf("Device: %s, driver %s\n", device.name, device.driver_version);
}

static int report_runs(int variant) {
  const convc_opencl_choice* choice = &convc_opencl_model_of(session.prepared)->choice;
  printf("Tensor cores: %s\n", choice->tensor_cores);
  if (choice->failure[0]) printf("A faster program failed on the device: %s\n", choice->failure);
  run(NULL);
  puts("With copies to the device and back:");
  return check_and_time(variant);
}
#else
static double *step_seconds, step_start;

static int core_count(void) {
  return convc_pool_cores() > 0 ? (int)convc_pool_cores() : 1;
}

/* Linux and Android name each core there. Equal neighbours are printed once. */
static void open_hardware(void) {
  printf("Cores: %d\n", core_count());
  FILE* file = fopen("/proc/cpuinfo", "r");
  char line[256], last[256] = "";
  while (file && fgets(line, sizeof line, file)) {
    if (strncmp(line, "model name", 10) != 0 && strncmp(line, "CPU part", 8) != 0) continue;
    if (strcmp(line, last) != 0) fputs(line, stdout);
    memcpy(last, line, sizeof last);
  }
  if (file) fclose(file);
}

static void begin_step(void* unused, int step) {
  (void)unused;
  (void)step;
  step_start = seconds_now();
}

static void end_step(void* unused, int step, const convc_part* written) {
  (void)unused;
  (void)written;
  step_seconds[step] += seconds_now() - step_start;
}

static void time_steps(int variant) {
  enum { RUNS = 5 };
  const convc_model* model = session.model;
  const convc_observer observer = {begin_step, end_step, NULL};
  step_seconds = (double*)calloc((size_t)model->step_count + 1, sizeof *step_seconds);
  for (int i = 0; i < RUNS && step_seconds; ++i)
    check(model->run_observed(&session.context, session.prepared, job->inputs, session.outputs,
                              &observer));
  puts("Steps on one thread, in ms:");
  for (int step = 0; step < model->step_count && step_seconds; ++step)
    printf("%5d %9.4f  %s\n", step, step_seconds[step] / RUNS * 1e3,
           job->steps[variant * model->step_count + step]);
}

static int report_runs(int variant) {
  int passes = 1;
  const int most = job->threads > 0 ? job->threads : core_count();
  for (int threads = 1; threads <= most;
       threads = threads < most && 2 * threads > most ? most : 2 * threads) {
    convc_pool* pool = threads > 1 ? convc_create_pool(threads) : NULL;
    convc_use_pool(&session.context, pool);
    run(NULL);
    printf("Threads: %d\n", session.context.threads);
    passes &= check_and_time(variant);
    convc_use_pool(&session.context, NULL);
    convc_destroy_pool(pool);
  }
  if (job->seconds > 0) time_steps(variant);
  return passes;
}
#endif

int main(void) {
  const convc_model* model = convc_runner_subjects[0]();
  if (model->on_arrays) model = model->on_arrays;
  puts(job->title);
  open_hardware();
  convc_set_seed(job->seed);
  const double start = seconds_now();
  check(convc_create_session(&session, model));
  const int variant = model->variant_index();
  printf("Variant: %s\nPreparing took %.3g ms\n", job->variants[variant],
         (seconds_now() - start) * 1e3);
  const int passes = report_runs(variant);
  puts(passes ? "All checks passed." : "A check FAILED.");
  convc_destroy_session(&session);
  return !passes;
}
