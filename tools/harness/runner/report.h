/* What the tool builds into a program that checks and times a model by itself. */
#ifndef CONVC_RUNNER_REPORT_H
#define CONVC_RUNNER_REPORT_H

#include "convc/model.h"

typedef struct report_job {
  const char* title;
  const char* device; /* as convc_opencl_find_device takes it */
  uint64_t seed;
  int threads;    /* 0 tries from one up to all cores */
  double seconds; /* for each thread count; 0 only checks */
  const convc_array* inputs;
  const convc_array* expected; /* the reference's outputs, as doubles */
  /* For each variant: its name, the bound of each output, and the name of each step. */
  const char* const* variants;
  const double* bounds;
  const char* const* steps;
} report_job;

extern const report_job convc_report_job;

#endif
