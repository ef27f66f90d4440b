/* What the tool and a whole model's runner say to each other.
 *
 * Standard input holds any number of jobs: a request, then each input as its convc_dims and its
 * elements. For each, standard output gets a reply and each output in the same form. Then come, if
 * asked for, each step's result in that form with a byte for each element that it computed, and
 * each step's seconds as a double.
 */
#ifndef CONVC_RUNNER_MODEL_PROTOCOL_H
#define CONVC_RUNNER_MODEL_PROTOCOL_H

#include "protocol.h"

struct model_request {
  int64_t magic;
  int64_t placement;
  int64_t threads;
  int64_t wants_steps;
  int64_t chunk;         /* above 0, a stream is pushed this many steps at a time */
  double timing_seconds; /* 0 runs once */
  char device[256];      /* OpenCL: the choice of device */
};

struct model_reply {
  int64_t magic;
  int64_t variant;
  int64_t prepared_size;
  int64_t workspace_size;
  double prepare_seconds;
  struct runner_timing timing;
  struct runner_choice choice;
  /* OpenCL, where it was timed: */
  int64_t launches;
  int64_t device_bytes;
};

#endif
