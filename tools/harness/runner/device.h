/* The runner's OpenCL queue, and its data there. */
#ifndef CONVC_RUNNER_DEVICE_H
#define CONVC_RUNNER_DEVICE_H

#include "convc/opencl.h"
#include "job.h"

/* Makes the request's device the default one, and names it in the reply. A process serves one. */
void use_device(job* it);
void note_choice(job* it, const convc_opencl_choice* choice);

/* Copies the array's whole region to the device, so that offsets, strides and poison carry over.
 * The shape and strides are its first four. */
convc_opencl_tensor mirror(const placed* host);
void fetch_mirror(const convc_opencl_tensor* device, const placed* host);
void finish_queue(void);

#endif
