#include "timing.h"

#include <stdlib.h>
#include <time.h>

#define LEAST_SAMPLES 5
#define MOST_SAMPLES 4096
/* Faster calls are timed in groups, so that reading the clock costs under 1%. */
#define LEAST_SAMPLE_SECONDS 2e-5
/* Likewise for waiting on a device. */
#define LEAST_DEVICE_SAMPLE_SECONDS 2e-3

double seconds_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int ascending(const void* left, const void* right) {
  const double a = *(const double*)left;
  const double b = *(const double*)right;
  return (a > b) - (a < b);
}

double sort_for_median(double* samples, int count) {
  qsort(samples, (size_t)count, sizeof samples[0], ascending);
  return samples[count / 2];
}

struct runner_timing time_calls(void (*run)(const void*), void (*finish)(void),
                                const void* argument, double seconds) {
  static double samples[MOST_SAMPLES];
  const double start = seconds_now();
  double warm_calls = 0;
  do {
    run(argument);
    if (finish) finish();
    ++warm_calls;
  } while (seconds_now() - start < seconds / 10);
  double sample_seconds = seconds / MOST_SAMPLES;
  const double least = finish ? LEAST_DEVICE_SAMPLE_SECONDS : LEAST_SAMPLE_SECONDS;
  if (sample_seconds < least) sample_seconds = least;
  const int64_t group = 1 + (int64_t)(sample_seconds * warm_calls / (seconds_now() - start));

  int count = 0;
  while (count < LEAST_SAMPLES || (count < MOST_SAMPLES && seconds_now() - start < seconds)) {
    const double before = seconds_now();
    for (int64_t i = 0; i < group; ++i) run(argument);
    if (finish) finish();
    samples[count++] = (seconds_now() - before) / (double)group;
  }
  const double median = sort_for_median(samples, count);
  return (struct runner_timing){count * group, median, samples[0]};
}
