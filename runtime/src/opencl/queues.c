/* Creates queues, and keeps the defaults. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

/* This keeps its name and layout in every release, since all libraries share it. */
CONVC_RT_COMMON struct convc_opencl_defaults {
  pthread_mutex_t lock;
  cl_command_queue queue;
  char* cache_folder;
} convc_opencl_defaults = {PTHREAD_MUTEX_INITIALIZER, NULL, NULL};

/* The queues of convc_opencl_create_queue, each of which holds a reference to its context. */
typedef struct own_queue {
  cl_command_queue handle;
  cl_context context;
  struct own_queue* next;
} own_queue;
static own_queue* own_queues;
static pthread_mutex_t own_queues_lock = PTHREAD_MUTEX_INITIALIZER;

CONVC_RT_COMMON convc_status convc_opencl_create_queue(const char* choice,
                                                       cl_command_queue* queue) {
  if (!queue) return convc_rt_fail("convc", CONVC_ERROR_NULL_POINTER, "queue is null");
  *queue = NULL;
  convc_opencl_device device;
  const convc_status status = convc_opencl_find_device(choice, &device);
  if (status != CONVC_OK) return status;
  int error = 0;
  cl_context context = convc_rt_cl.CreateContext(NULL, 1, &device.id, NULL, NULL, &error);
  if (error) return convc_rt_driver_status("convc", error, "creating a context");
  *queue = convc_rt_cl.CreateCommandQueue(context, device.id, 0, &error);
  own_queue* entry = error ? NULL : (own_queue*)malloc(sizeof *entry);
  if (!entry) {
    if (!error) convc_rt_cl.ReleaseCommandQueue(*queue);
    *queue = NULL;
    convc_rt_cl.ReleaseContext(context);
    return convc_rt_driver_status("convc", error ? error : CL_OUT_OF_HOST_MEMORY,
                                  "creating a queue");
  }
  entry->handle = *queue;
  entry->context = context;
  pthread_mutex_lock(&own_queues_lock);
  entry->next = own_queues;
  own_queues = entry;
  pthread_mutex_unlock(&own_queues_lock);
  return CONVC_OK;
}

CONVC_RT_COMMON void convc_opencl_release_queue(cl_command_queue queue) {
  if (!queue || convc_rt_load_driver("convc") != CONVC_OK) return;
  pthread_mutex_lock(&own_queues_lock);
  own_queue** link = &own_queues;
  while (*link && (*link)->handle != queue) link = &(*link)->next;
  own_queue* entry = *link;
  if (entry) *link = entry->next;
  pthread_mutex_unlock(&own_queues_lock);
  convc_rt_cl.ReleaseCommandQueue(queue);
  if (entry) convc_rt_cl.ReleaseContext(entry->context);
  free(entry);
}

static convc_rt_queue described(cl_command_queue handle) {
  convc_rt_queue queue = {handle, NULL, NULL};
  convc_rt_cl.GetCommandQueueInfo(handle, CL_QUEUE_CONTEXT, sizeof(void*), &queue.context, NULL);
  convc_rt_cl.GetCommandQueueInfo(handle, CL_QUEUE_DEVICE, sizeof(void*), &queue.device, NULL);
  return queue;
}

CONVC_RT_SHARED void convc_rt_retain_queue(const convc_rt_queue* queue) {
  convc_rt_cl.RetainContext(queue->context);
  convc_rt_cl.RetainCommandQueue(queue->handle);
}

CONVC_RT_SHARED void convc_rt_release_queue(const convc_rt_queue* queue) {
  convc_rt_cl.ReleaseCommandQueue(queue->handle);
  convc_rt_cl.ReleaseContext(queue->context);
}

static void replace_default_queue(const convc_rt_queue* queue) {
  convc_rt_retain_queue(queue);
  if (convc_opencl_defaults.queue) {
    const convc_rt_queue old = described(convc_opencl_defaults.queue);
    convc_rt_release_queue(&old);
  }
  convc_opencl_defaults.queue = queue->handle;
}

CONVC_RT_SHARED convc_status convc_rt_default_device(cl_device_id* device) {
  convc_status status = convc_rt_load_driver("convc");
  if (status != CONVC_OK) return status;
  convc_opencl_device found;
  pthread_mutex_lock(&convc_opencl_defaults.lock);
  if (convc_opencl_defaults.queue) {
    found.id = described(convc_opencl_defaults.queue).device;
  } else {
    status = convc_opencl_find_device(NULL, &found);
  }
  pthread_mutex_unlock(&convc_opencl_defaults.lock);
  if (status == CONVC_OK) *device = found.id;
  return status;
}

CONVC_RT_SHARED convc_status convc_rt_resolve_queue(const char* name, cl_command_queue handle,
                                                    convc_rt_queue* queue) {
  convc_status status = convc_rt_load_driver(name);
  if (status == CONVC_OK && !handle) {
    struct convc_opencl_defaults* defaults = &convc_opencl_defaults;
    pthread_mutex_lock(&defaults->lock);
    if (!defaults->queue) status = convc_opencl_create_queue(NULL, &handle);
    if (handle) {
      *queue = described(handle);
      replace_default_queue(queue);
      convc_opencl_release_queue(handle);
    }
    handle = defaults->queue;
    pthread_mutex_unlock(&defaults->lock);
  }
  if (status != CONVC_OK) return status;
  uint64_t properties = 0;
  const int error = convc_rt_cl.GetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof properties,
                                                    &properties, NULL);
  if (error) return convc_rt_driver_status(name, error, "examining the queue");
  *queue = described(handle);
  if (!(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)) return CONVC_OK;
  return convc_rt_fail(name, CONVC_ERROR_ARGUMENT,
                       "the queue runs out of order, but an in-order one is needed");
}

CONVC_RT_COMMON convc_status convc_opencl_set_defaults(const convc_opencl_options* options) {
  if (!options) return convc_rt_fail("convc", CONVC_ERROR_NULL_POINTER, "options is null");
  convc_rt_queue queue;
  const convc_status status =
      options->queue ? convc_rt_resolve_queue("convc", options->queue, &queue) : CONVC_OK;
  if (status != CONVC_OK) return status;
  struct convc_opencl_defaults* defaults = &convc_opencl_defaults;
  pthread_mutex_lock(&defaults->lock);
  if (options->queue) replace_default_queue(&queue);
  if (options->cache_folder) {
    free(defaults->cache_folder);
    defaults->cache_folder = strdup(options->cache_folder);
  }
  pthread_mutex_unlock(&defaults->lock);
  return CONVC_OK;
}

CONVC_RT_SHARED void convc_rt_cache_folder(const convc_opencl_options* options,
                                           char folder[CONVC_RT_PATH_SIZE]) {
  pthread_mutex_lock(&convc_opencl_defaults.lock);
  const char* name = options ? options->cache_folder : NULL;
  if (!name) name = convc_opencl_defaults.cache_folder;
  if (!name) name = getenv("CONVC_OPENCL_CACHE");
  snprintf(folder, CONVC_RT_PATH_SIZE, "%s", name ? name : "");
  pthread_mutex_unlock(&convc_opencl_defaults.lock);
}
