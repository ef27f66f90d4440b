/* Runs a stream as an app would, and joins what its pushes give. */
#ifndef CONVC_RUNNER_PUSHES_H
#define CONVC_RUNNER_PUSHES_H

#include "convc/stream.h"
#include "job.h"

void push_in_chunks(const convc_model* model, const convc_context* context, const void* prepared,
                    const convc_array* inputs, convc_array* outputs, int64_t chunk,
                    enum runner_placement placement);

#endif
