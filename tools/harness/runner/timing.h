#ifndef CONVC_RUNNER_TIMING_H
#define CONVC_RUNNER_TIMING_H

#include "protocol.h"

double seconds_now(void);
double sort_for_median(double* samples, int count);

/* Warms up, then calls `run` for about `seconds`, and at least five times. Where `run` only
 * enqueues, `finish` waits for all calls so far; otherwise it is NULL. */
struct runner_timing time_calls(void (*run)(const void*), void (*finish)(void),
                                const void* argument, double seconds);

#endif
