/* A job for a whole model. */
#include <stdlib.h>
#include <string.h>

#include "convc/opencl_model.h"
#include "convc/pool.h"
#include "device.h"
#include "job.h"
#include "pushes.h"
#include "timing.h"

/* Generated for each library. */
extern const convc_model* (*const convc_runner_subjects[])(void);

enum { PROFILED_RUNS = 15 };

typedef struct call {
  const convc_model* model;
  convc_context context;
  const void* prepared;
  convc_array *inputs, *outputs;
} call;

static double* step_seconds;

/* The tool sends a picture as its arrays, so that each plane gets guard pages. */
static const convc_model* subject(void) {
  const convc_model* model = convc_runner_subjects[0]();
  return model->on_arrays ? model->on_arrays : model;
}

static call call_of(const job* it) {
  const int count = it->input_count + it->output_count;
  convc_array* arrays = new_zeros((size_t)count, sizeof *arrays);
  for (int i = 0; i < count; ++i) arrays[i] = it->arrays[i].array;
  return (call){subject(), it->context, it->prepared, arrays, arrays + it->input_count};
}

static convc_pool_gate results_gate;

/* A step in a loop has a result for each trip. */
typedef struct step_results {
  convc_array* list;
  int64_t count;
} step_results;

/* The bytes after a result mark the elements that have been computed. */
static convc_array* result_for(step_results* all, const convc_part* part) {
  if (all->count > 0) {
    convc_array* last = &all->list[all->count - 1];
    const int is_whole =
        memcmp(part->sizes, part->whole.sizes, (size_t)part->whole.rank * sizeof(int64_t)) == 0;
    if (!is_whole ||
        memchr((char*)last->data + convc_array_bytes(last), 0, convc_dims_count(&last->dims)))
      return last;
  }
  void* data = calloc(convc_dims_count(&part->whole) + 1, convc_dtype_size(part->dtype) + 1);
  convc_array* list = realloc(all->list, (size_t)(all->count + 1) * sizeof *list);
  if (!data || !list) fail("the runner is out of memory");
  all->list = list;
  list[all->count] = (convc_array){data, part->dtype, part->whole};
  return &list[all->count++];
}

static void keep_part(void* user, int step, const convc_part* part) {
  const size_t element = convc_dtype_size(part->dtype);
  const int rank = part->whole.rank;
  convc_pool_lock(&results_gate);
  const convc_array* result = result_for((step_results*)user + step, part);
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
  step_results* results = new_zeros((size_t)it->model->step_count, sizeof *results);
  convc_pool_create_gate(&results_gate);
  const convc_observer observer = {NULL, keep_part, results};
  check(it->model->run_observed(&it->context, it->prepared, it->inputs, it->outputs, &observer));
  for (int step = 0; step < it->model->step_count; ++step) {
    send_bytes(&results[step].count, sizeof results[step].count);
    for (int64_t i = 0; i < results[step].count; ++i) {
      const convc_array* result = &results[step].list[i];
      send_bytes(&result->dims, sizeof result->dims);
      send_bytes(result->data, convc_array_bytes(result) + convc_dims_count(&result->dims));
      free(result->data);
    }
    free(results[step].list);
  }
  convc_pool_destroy_gate(&results_gate);
}

#ifdef CONVC_WITH_OPENCL
typedef struct resident_steps {
  convc_opencl_model* prepared;
  const convc_opencl_array* arrays;
  int first, end;
} resident_steps;

static void enqueue(const void* argument) {
  const resident_steps* on = argument;
  check(on->prepared->enqueue_steps(
      on->prepared, on->arrays, on->arrays + on->prepared->model->input_count, on->first, on->end));
}

/* With the data resident, as an OpenCL app would run it. */
static void time_model(job* it, const call* on_host) {
  const convc_model* model = on_host->model;
  const int count = it->input_count + it->output_count;
  const double seconds = it->request->timing_seconds;
  convc_opencl_array* resident = new_zeros((size_t)count, sizeof *resident);
  for (int i = 0; i < count; ++i) {
    const convc_opencl_tensor device = mirror(&it->arrays[i]);
    resident[i] =
        (convc_opencl_array){device.buffer, device.offset, device.dtype, it->arrays[i].array.dims};
  }
  resident_steps on = {NULL, resident, 0, model->step_count};
  check(model->prepare_opencl(NULL, NULL, 0, &on.prepared));
  it->reply.timing = time_calls(enqueue, finish_queue, &on, seconds);
  it->reply.launches = on.prepared->launches;
  it->reply.device_bytes = (int64_t)on.prepared->device_bytes;
  for (; on.first < model->step_count; ++on.first) {
    on.end = on.first + 1;
    /* A model with loops or branches does not run in parts. */
    if (on.prepared->enqueue_steps(on.prepared, resident, resident + it->input_count, 0, 0)) break;
    step_seconds[on.first] =
        time_calls(enqueue, finish_queue, &on, seconds / model->step_count).median_seconds;
  }
  convc_opencl_release_model(on.prepared);
  for (int i = 0; i < count; ++i)
    convc_opencl_free(&(convc_opencl_tensor){.buffer = resident[i].buffer});
}
#else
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
static void time_steps(const call* it, int runs) {
  const size_t steps = (size_t)it->model->step_count;
  int64_t* nanoseconds = new_zeros(steps * PROFILED_RUNS, sizeof *nanoseconds);
  for (int i = 0; i < runs; ++i) {
    const convc_observer observer = {start_clock, stop_clock, nanoseconds + (size_t)i * steps};
    check(it->model->run_observed(&it->context, it->prepared, it->inputs, it->outputs, &observer));
  }
  for (size_t step = 0; step < steps; ++step) {
    double samples[PROFILED_RUNS];
    for (int i = 0; i < runs; ++i)
      samples[i] = 1e-9 * (double)nanoseconds[(size_t)i * steps + step];
    step_seconds[step] = sort_for_median(samples, runs);
  }
}

static void run(const void* argument) {
  const call* it = argument;
  check(it->model->run(&it->context, it->prepared, it->inputs, it->outputs));
}

static void time_model(job* it, const call* on) {
  it->reply.timing = time_calls(run, NULL, on, it->request->timing_seconds);
  time_steps(on,
             it->reply.timing.runs < PROFILED_RUNS ? (int)it->reply.timing.runs : PROFILED_RUNS);
}
#endif

size_t open_job(job* it) {
  const convc_model* model = subject();
  const int inputs = it->input_count = model->input_count;
  const size_t count = (size_t)inputs + (size_t)(it->output_count = model->output_count);
  convc_dims* dims = new_zeros(count, sizeof *dims);
  it->arrays = new_zeros(count, sizeof *it->arrays);
  for (int i = 0; i < inputs; ++i) {
    it->arrays[i] = receive_array(it, model->inputs[i].name, model->inputs[i].dtype, NULL);
    dims[i] = it->arrays[i].array.dims;
  }
  check(model->output_shapes(dims, dims + inputs));
  for (int i = 0; i < it->output_count; ++i)
    it->arrays[inputs + i] =
        place_array(it, model->outputs[i].name, model->outputs[i].dtype, dims[inputs + i], NULL);

  /* Preparing takes longer than a run does, so later jobs share the first one's. */
  static const buffer* prepared;
  if (!prepared) {
    prepared = new_buffer("prepared memory", model->prepared_size(), 1,
                          (enum runner_placement)it->request->placement);
    keep_buffers();
    const double start = seconds_now();
    check(model->prepare(prepared->data, prepared->size));
    it->reply.prepare_seconds = seconds_now() - start;
  }
  it->reply.prepared_size = (int64_t)prepared->size;
  it->reply.variant = model->variant_index();
#ifdef CONVC_WITH_OPENCL
  note_choice(it, &convc_opencl_model_of(prepared->data)->choice);
#endif
  make_read_only(prepared);
  it->prepared = prepared->data;
  return model->workspace_size(dims, it->context.threads);
}

/* Where the data decides sizes, it may ask for more room, each time further on. */
static void run_with_room(job* it) {
  while (1) {
    const call on = call_of(it);
    const convc_status status = on.model->run(&on.context, on.prepared, on.inputs, on.outputs);
    int asks = status == CONVC_ERROR_BUFFER_TOO_SMALL &&
               convc_needed_workspace() > on.context.workspace_size;
    if (asks) place_workspace(it, convc_needed_workspace());
    for (int i = 0; i < it->output_count; ++i) {
      placed* output = &it->arrays[it->input_count + i];
      if (status == CONVC_OK) output->array.dims = on.outputs[i].dims;
      if (convc_array_bytes(&on.outputs[i]) <= output->memory->size) continue;
      *output =
          place_array(it, output->memory->name, output->array.dtype, on.outputs[i].dims, NULL);
      asks = 1;
    }
    if (asks) continue;
    check(status);
    return;
  }
}

void perform_job(job* it) {
  convc_set_seed(it->request->seed);
  if (it->request->chunk == 0) run_with_room(it);
  const call on = call_of(it);
  if (it->request->chunk > 0) {
    push_in_chunks(on.model, &on.context, on.prepared, on.inputs, on.outputs, it->request->chunk,
                   (enum runner_placement)it->request->placement);
  }
  step_seconds = new_zeros((size_t)on.model->step_count, sizeof *step_seconds);
  if (it->request->timing_seconds > 0) time_model(it, &on);
}

void close_job(job* it) {
  const call on = call_of(it);
  if (it->request->wants_steps) send_steps(&on);
  if (it->request->timing_seconds > 0)
    send_bytes(step_seconds, (size_t)on.model->step_count * sizeof *step_seconds);
}
