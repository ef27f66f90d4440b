/* One layer's work in a tuning bundle. Both machines are 64-bit and little-endian.
 *
 * The file holds a bundle_job, its candidates, its samples, and then the first `stored` bytes of
 * each operand, which repeat until it has `size` bytes.
 */
#ifndef CONVC_BUNDLE_JOB_H
#define CONVC_BUNDLE_JOB_H

#include <stdint.h>

#include "runtime/include/convc/model.h"
#include "tools/harness/runner/protocol.h"

#define BUNDLE_MOST_OPERANDS 4
#define BUNDLE_REMATCH_ROUNDS 5
#define BUNDLE_FINALISTS 3

struct bundle_job {
  struct runner_request request;
  struct {
    convc_dims dims;
    int64_t size;
    int64_t stored;
  } operands[BUNDLE_MOST_OPERANDS];
  int64_t dtype; /* a convc_dtype */
  int64_t outputs;
  int64_t candidates; /* the first is the starting plan */
  int64_t samples;
  int64_t time_limit_seconds;
};

struct bundle_candidate {
  char program[32];
  int64_t kernel;
  double l2_bound;
  double largest_bound;
};

struct bundle_sample {
  int64_t index;
  double value;
};

#endif
