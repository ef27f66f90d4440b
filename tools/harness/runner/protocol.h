/* What the tool and the runner say to each other. Both are 64-bit and little-endian.
 *
 * Standard input holds any number of jobs: a request, and then arrays, each as its convc_dims and
 * its dense elements. They are a model's inputs, or a kernel's weights and bias (unless the
 * embedded ones are used), input and residual. For each job, standard output gets a reply and the
 * outputs in the same form. Then come, for a model and if asked for, for each step the number of
 * its results and each in that form, with a byte for each element that it computed, and each step's
 * seconds as a double. A failure is described on standard error.
 */
#ifndef CONVC_RUNNER_PROTOCOL_H
#define CONVC_RUNNER_PROTOCOL_H

#include <stdint.h>

#define RUNNER_MAGIC INT64_C(0x0a0d0063766e6f63) /* "convc", then bytes that a terminal alters */
#define RUNNER_EXIT_BAD_DATA 65

enum runner_placement {
  RUNNER_GUARD_AFTER,  /* each buffer ends at an unmapped page */
  RUNNER_GUARD_BEFORE, /* each begins at one */
  RUNNER_MISALIGNED,   /* each has the least alignment that the C API allows */
  RUNNER_HEAP          /* 64-byte aligned and unguarded, as in an app */
};

struct runner_request {
  int64_t magic;
  int64_t subject; /* the number of the kernel or model */
  int64_t placement;
  int64_t threads;
  int64_t use_embedded;
  int64_t gaps[3]; /* a kernel's unused elements after each step along axes 0, 1 and 2 */
  int64_t wants_steps;
  int64_t chunk; /* above 0, a stream is pushed this many steps at a time */
  uint64_t seed;
  double timing_seconds; /* 0 runs once */
  char device[256];      /* the choice of OpenCL device */
};

struct runner_timing {
  int64_t runs;
  double median_seconds;
  double least_seconds;
};

struct runner_reply {
  int64_t magic;
  int64_t variant;
  int64_t prepared_size;
  int64_t workspace_size;
  double prepare_seconds;
  struct runner_timing timing;
  /* Of an OpenCL device, where they are known. */
  char device[256];
  char tensor_cores[16];
  char failure[1024];
  int64_t launches;
  int64_t device_bytes;
};

#endif
