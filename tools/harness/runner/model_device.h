/* Times a whole model on resident data, as an OpenCL app would run it. */
#ifndef CONVC_RUNNER_MODEL_DEVICE_H
#define CONVC_RUNNER_MODEL_DEVICE_H

#include "convc/model.h"
#include "model_protocol.h"

/* `arrays` has the inputs and then the outputs. Fills in the reply's timing and what it says of the
 * device, and each step's seconds. */
void time_on_device(const convc_model* model, const convc_array* arrays, double seconds,
                    struct model_reply* reply, double* step_seconds);

#endif
