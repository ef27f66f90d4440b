/* What the tool and the runner say to each other. Both are 64-bit and little-endian.
 *
 * Standard input holds any number of jobs: a request, then the dense weights and bias (unless the
 * embedded ones are used), input and residual. For each, standard output gets a reply and the
 * dense output. A failure is described on standard error.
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
  int64_t kernel;
  int64_t use_embedded;
  int64_t input_sizes[4];
  int64_t out_channels;
  int64_t placement;
  int64_t gaps[3]; /* unused elements after each step along axes 0, 1 and 2 */
  int64_t threads;
  double timing_seconds; /* 0 runs once */
  char device[256];      /* the choice of OpenCL device */
};

struct runner_timing {
  int64_t runs;
  double median_seconds;
  double least_seconds;
};

/* A convc_opencl_choice. Both are empty where it is not known. */
struct runner_choice {
  char tensor_cores[16];
  char failure[1024];
};

struct runner_reply {
  int64_t magic;
  int64_t plan_index;
  int64_t packed_size;
  int64_t workspace_size;
  int64_t output_sizes[4];
  struct runner_timing timing;
  char device[256]; /* the OpenCL device's name */
  struct runner_choice choice;
};

#endif
