#ifndef CONVC_RUNNER_TIMING_H
#define CONVC_RUNNER_TIMING_H

#include "protocol.h"

/* Warms up, then calls `run` for about `seconds`, and at least five times. */
struct runner_timing time_calls(void (*run)(const void*), const void* argument, double seconds);

#endif
