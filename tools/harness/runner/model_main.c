/* Runs a whole model as an app would, through the C API alone. See model_protocol.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "convc/model.h"
#include "convc/opencl_model.h"
#include "convc/pool.h"
#include "model_device.h"
#include "model_protocol.h"
#include "model_pushes.h"
#include "queue.h"
#include "timing.h"

/* Generated for each library. */
extern const convc_model* (*const convc_runner_model)(void);

enum { PROFILED_RUNS = 15 };

typedef struct call {
  const convc_model* model;
  convc_context context;
  const void* prepared;
  convc_array* inputs;
  convc_array* outputs;
} call;

static void* zeros(size_t count, size_t size) {
  void* memory = calloc(count + 1, size);
  if (!memory) fail("the runner is out of memory");
  return memory;
}

static void receive(void* bytes, size_t size) {
  if (size > 0 && fread(bytes, size, 1, stdin) != 1)
    fail("the runner's standard input ended early");
}

static void send(const void* bytes, size_t size) {
  if (size > 0 && fwrite(bytes, size, 1, stdout) != 1)
    fail("the runner cannot write its standard output");
}

static void send_array(const convc_array* array) {
  send(&array->dims, sizeof array->dims);
  send(array->data, convc_array_bytes(array));
}

static void run(const void* argument) {
  const call* it = argument;
  check(it->model->run(&it->context, it->prepared, it->inputs, it->outputs));
}

static convc_pool_gate results_gate;

/* Copies the part into the step's whole result, and marks its elements in the bytes after that. */
static void keep_part(void* user, int step, const convc_part* part) {
  convc_array* result = (convc_array*)user + step;
  const size_t element = convc_dtype_size(part->dtype);
  const int rank = part->whole.rank;
  convc_pool_lock(&results_gate);
  if (!result->data) {
    *result = (convc_array){NULL, part->dtype, part->whole};
    result->data = zeros(convc_dims_count(&part->whole), element + 1);
  }
  char* is_computed = (char*)result->data + convc_array_bytes(result);
  int64_t position[CONVC_MAX_RANK] = {0};
  for (int axis = 0; axis >= 0 && convc_dims_count(&part->whole) > 0;) {
    int64_t from = 0, to = 0;
    for (axis = 0; axis < rank; ++axis) {
      from += position[axis] * part->strides[axis];
      to = to * part->whole.sizes[axis] + part->first[axis] + position[axis];
    }
    memcpy((char*)result->data + (size_t)to * element,
           (const char*)part->data + from * (int64_t)element, element);
    is_computed[to] = 1;
    for (axis = rank - 1; axis >= 0 && ++position[axis] == part->sizes[axis]; --axis)
      position[axis] = 0;
  }
  convc_pool_unlock(&results_gate);
}

static void send_steps(const call* it) {
  convc_array* results = zeros((size_t)it->model->step_count, sizeof *results);
  const convc_observer observer = {NULL, keep_part, results};
  check(it->model->run_observed(&it->context, it->prepared, it->inputs, it->outputs, &observer));
  for (int step = 0; step < it->model->step_count; ++step) {
    /* A step in bands is not reported if none of its rows is needed. */
    const char has_run = results[step].data != NULL;
    send(&has_run, 1);
    if (!has_run) continue;
    send_array(&results[step]);
    send((char*)results[step].data + convc_array_bytes(&results[step]),
         convc_dims_count(&results[step].dims));
    free(results[step].data);
  }
  free(results);
}

static __thread double step_start;

static void start_clock(void* user, int step) {
  (void)user;
  (void)step;
  step_start = seconds_now();
}

static void stop_clock(void* user, int step, const convc_part* part) {
  (void)part;
  __atomic_fetch_add((int64_t*)user + step, (int64_t)(1e9 * (seconds_now() - step_start)),
                     __ATOMIC_RELAXED);
}

/* The median over several runs, summed over the threads that share a step's bands. */
static void time_steps(const call* it, int runs, double* seconds) {
  const size_t steps = (size_t)it->model->step_count;
  int64_t* nanoseconds = zeros(steps * PROFILED_RUNS, sizeof *nanoseconds);
  for (int i = 0; i < runs; ++i) {
    const convc_observer observer = {start_clock, stop_clock, nanoseconds + (size_t)i * steps};
    check(it->model->run_observed(&it->context, it->prepared, it->inputs, it->outputs, &observer));
  }
  for (size_t step = 0; step < steps; ++step) {
    double samples[PROFILED_RUNS];
    for (int i = 0; i < runs; ++i)
      samples[i] = 1e-9 * (double)nanoseconds[(size_t)i * steps + step];
    seconds[step] = sort_for_median(samples, runs);
  }
  free(nanoseconds);
}

static void time_model(const call* it, double seconds, struct model_reply* reply, double* steps) {
#ifdef RUNNER_OPENCL
  if (it->model->prepare_opencl) {
    time_on_device(it->model, it->inputs, seconds, reply, steps);
    return;
  }
#endif
  reply->timing = time_calls(run, NULL, it, seconds);
  time_steps(it, reply->timing.runs < PROFILED_RUNS ? (int)reply->timing.runs : PROFILED_RUNS,
             steps);
}

static const buffer* place_array(convc_array* array, const convc_port* port,
                                 enum runner_placement placement) {
  array->dtype = port->dtype;
  const buffer* memory =
      new_buffer(port->name, convc_array_bytes(array), convc_dtype_size(port->dtype), placement);
  array->data = memory->data;
  return memory;
}

static void serve(const struct model_request* request) {
  const convc_model* model = convc_runner_model();
  const enum runner_placement placement = (enum runner_placement)request->placement;
  const size_t inputs = (size_t)model->input_count, outputs = (size_t)model->output_count;
  convc_dims* dims = zeros(inputs + outputs, sizeof *dims);
  convc_array* arrays = zeros(inputs + outputs, sizeof *arrays);
  call it = {model, {0}, NULL, arrays, arrays + inputs};
  for (size_t i = 0; i < inputs; ++i) {
    receive(&dims[i], sizeof *dims);
    it.inputs[i].dims = dims[i];
    const buffer* memory = place_array(&it.inputs[i], &model->inputs[i], placement);
    receive(memory->data, memory->size);
    make_read_only(memory);
  }
  check(model->output_shapes(dims, dims + inputs));
  for (size_t i = 0; i < outputs; ++i) {
    it.outputs[i].dims = dims[inputs + i];
    place_array(&it.outputs[i], &model->outputs[i], placement);
  }

#ifdef RUNNER_OPENCL
  if (model->prepare_opencl) use_queue_on(request->device);
#endif
  const buffer* prepared = new_buffer("prepared memory", model->prepared_size(), 1, placement);
  const double start = seconds_now();
  check(model->prepare(prepared->data, prepared->size));
  struct model_reply reply = {.magic = RUNNER_MAGIC,
                              .prepare_seconds = seconds_now() - start,
                              .prepared_size = (int64_t)prepared->size};
  reply.variant = model->variant_index();
#ifdef RUNNER_OPENCL
  copy_choice(&convc_opencl_model_of(prepared->data)->choice, &reply.choice);
#endif
  make_read_only(prepared);
  it.prepared = prepared->data;
  convc_pool* pool = convc_create_pool((int)request->threads);
  if (!pool) fail("the runner cannot start %d threads", (int)request->threads);
  convc_use_pool(&it.context, pool);
  const buffer* workspace =
      new_buffer("workspace", model->workspace_size(dims, it.context.threads), 1, placement);
  it.context.workspace = workspace->data;
  it.context.workspace_size = workspace->size;
  reply.workspace_size = (int64_t)workspace->size;

  if (request->chunk > 0) {
    push_in_chunks(model, &it.context, it.prepared, it.inputs, it.outputs, request->chunk,
                   placement);
  } else {
    run(&it);
  }
  double* step_seconds = zeros((size_t)model->step_count, sizeof *step_seconds);
  if (request->timing_seconds > 0) time_model(&it, request->timing_seconds, &reply, step_seconds);
  send(&reply, sizeof reply);
  for (size_t i = 0; i < outputs; ++i) send_array(&it.outputs[i]);
  if (request->wants_steps) send_steps(&it);
  if (request->timing_seconds > 0)
    send(step_seconds, (size_t)model->step_count * sizeof *step_seconds);
  free(step_seconds);
  convc_destroy_pool(pool);
  release_buffers();
  free(arrays);
  free(dims);
}

int main(void) {
  struct model_request request;
  report_faults();
  convc_pool_create_gate(&results_gate);
  while (fread(&request, sizeof request, 1, stdin) == 1) {
    if (request.magic != RUNNER_MAGIC) fail("the runner's standard input was altered on its way");
    serve(&request);
  }
  return fflush(stdout) == 0 ? 0 : 1;
}
