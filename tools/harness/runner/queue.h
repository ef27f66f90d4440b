/* The runner's OpenCL queue. */
#ifndef CONVC_RUNNER_QUEUE_H
#define CONVC_RUNNER_QUEUE_H

#include <stdio.h>
#include <stdlib.h>

#include "buffer.h"
#include "convc/opencl.h"

/* Makes the default queue one on this device. A process serves one device. */
static inline const convc_opencl_device* use_queue_on(const char* choice) {
  static convc_opencl_device device;
  if (device.id) return &device;
  int count = 0;
  check(convc_opencl_list_devices(NULL, 0, &count));
  if (convc_opencl_find_device(choice, &device) != CONVC_OK) {
    fprintf(stderr, "%s\n", convc_last_error());
    exit(RUNNER_EXIT_BAD_DATA);
  }
  convc_opencl_options options = {0};
  check(convc_opencl_create_queue(choice, &options.queue));
  check(convc_opencl_set_defaults(&options));
  convc_opencl_release_queue(options.queue);
  return &device;
}

static inline void copy_choice(const convc_opencl_choice* from, struct runner_choice* to) {
  snprintf(to->tensor_cores, sizeof to->tensor_cores, "%s", from->tensor_cores);
  snprintf(to->failure, sizeof to->failure, "%s", from->failure);
}

static inline void finish_queue(void) {
  check(convc_opencl_finish(NULL));
}

#endif
