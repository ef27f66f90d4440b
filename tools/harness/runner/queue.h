/* The runner's OpenCL queue. */
#ifndef CONVC_RUNNER_QUEUE_H
#define CONVC_RUNNER_QUEUE_H

#include "convc/opencl.h"

/* Makes the default queue one on this device. A process serves one device. */
const convc_opencl_device* use_queue_on(const char* choice);
void finish_queue(void);

#endif
