/* One request being served. main.c does what is the same for every library, and kernel.c or model.c
 * calls the C API. */
#ifndef CONVC_RUNNER_JOB_H
#define CONVC_RUNNER_JOB_H

#include "buffer.h"
#include "convc/model.h"

/* An array and the memory that it lies in. */
typedef struct placed {
  convc_array array;
  int64_t strides[CONVC_MAX_RANK];
  const buffer* memory;
  int has_gaps;
} placed;

typedef struct job {
  const struct runner_request* request;
  struct runner_reply reply;
  int input_count, output_count;
  placed* arrays; /* the inputs, and then the outputs */
  const void* prepared;
  convc_context context;
} job;

/* Receives the arrays, places the outputs, prepares the weights, and gives the workspace's size. */
size_t open_job(job* it);
/* Runs, and times if the request says so. */
void perform_job(job* it);
/* Sends what follows the outputs. */
void close_job(job* it);

/* Zeros, which last until the job's end. */
void* new_zeros(size_t count, size_t size);
/* `gaps` may be NULL. A received array is read-only. */
placed place_array(const job* it, const char* name, convc_dtype dtype, convc_dims dims,
                   const int64_t* gaps);
placed receive_array(const job* it, const char* name, convc_dtype dtype, const int64_t* gaps);
void place_workspace(job* it, size_t size);
/* Visits the elements in order, in contiguous runs. */
void for_each_run(const placed* whole, void (*visit)(unsigned char*, size_t));
void send_bytes(const void* bytes, size_t size);

#endif
