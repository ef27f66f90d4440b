/* Runs a model a few steps at a time.
 *
 * For each chunk of input, every step computes the rows whose inputs have all arrived. A line's
 * place in the arena gets its history from the state, then its new rows, and then the rows that are
 * still needed go back to the state. compiler/plan/streams.cpp finds how many those can be.
 *
 * A loop makes one trip for each new row. The mark at its beginning writes a line that stands for
 * the whole loop, and reads the tensors that the state carries from one chunk to the next. */
#include <string.h>

#include "parts.h"

/* Then come two counts for each line, and then the histories. A history holds the rows from the
 * second count up to the first. */
typedef struct stream_state {
  uint64_t identity;
  int64_t received;
} stream_state;

typedef struct stream_run {
  convc_rt_pass pass;
  const convc_rt_stream* stream;
  stream_state* state;
  int64_t* now; /* the slots for the input so far, which the pass may have for the whole */
  int64_t *goals, *kept, *first_rows; /* by line */
  uint8_t** buffers;
  convc_rt_worker worker;
  convc_status status; /* of the first bad index */
} stream_run;

static size_t counts_bytes(const convc_rt_stream* stream) {
  return sizeof(stream_state) + 2 * sizeof(int64_t) * (size_t)stream->line_count;
}

CONVC_RT_SHARED size_t convc_rt_state_size(const convc_rt_stream* stream) {
  return counts_bytes(stream) + stream->history_bytes;
}

static size_t aligned_size(size_t bytes) {
  return (bytes / CONVC_RT_ALIGNMENT + 1) * CONVC_RT_ALIGNMENT;
}

static size_t scratch_bytes(const convc_rt_pass* pass) {
  const size_t most = convc_rt_most_scratch(pass, 0, pass->model->described->step_count);
  return aligned_size(most) + CONVC_RT_ALIGNMENT;
}

static convc_status begin_run(convc_rt_stream_call call, stream_run* run) {
  const int slots = call.model->formula_count + 1, lines = call.stream->line_count;
  run->pass = convc_rt_new_pass(call.model, call.numbers);
  run->stream = call.stream;
  run->status = CONVC_OK;
  run->now = call.numbers;
  run->goals = call.numbers + 2 * (size_t)slots;
  run->kept = run->goals + lines;
  run->first_rows = run->kept + lines;
  return convc_rt_find_variant(call.model, &run->pass.variant);
}

/* The arena, the scratch, the lines' addresses, and the state of a whole run. */
static size_t stream_bytes(const stream_run* run) {
  return CONVC_RT_ALIGNMENT + (size_t)convc_rt_value(&run->pass, run->pass.model->arena_size) +
         scratch_bytes(&run->pass) + aligned_size(sizeof(void*) * (size_t)run->stream->line_count) +
         convc_rt_state_size(run->stream);
}

CONVC_RT_SHARED size_t convc_rt_stream_workspace_size(convc_rt_stream_call call,
                                                      const convc_dims* inputs) {
  stream_run run;
  if (begin_run(call, &run) != CONVC_OK ||
      convc_rt_compute_sizes(call.model, call.numbers, inputs, sizeof *inputs))
    return 0;
  return stream_bytes(&run);
}

/* Returns the place of a whole run's state in `*spare`. */
static convc_status take_memory(stream_run* run, const convc_context* context, const void* prepared,
                                void** spare) {
  const char* name = run->pass.model->described->name;
  if (!context || !context->workspace)
    return convc_rt_fail(name, CONVC_ERROR_NULL_POINTER, "%s is null",
                         context ? "workspace" : "context");
  if (context->workspace_size < stream_bytes(run)) {
    return convc_rt_fail(name, CONVC_ERROR_BUFFER_TOO_SMALL,
                         "workspace has %zu bytes, but the stream needs %zu",
                         context->workspace_size, stream_bytes(run));
  }
  static const convc_context one_thread = {NULL, 0, 1, NULL, NULL};
  run->pass.arena = convc_rt_aligned(context->workspace);
  const convc_rt_worker worker = {
      run->pass.arena + convc_rt_value(&run->pass, run->pass.model->arena_size), &one_thread, 0,
      NULL};
  run->worker = worker;
  run->buffers = (uint8_t**)(void*)(worker.scratch + scratch_bytes(&run->pass));
  for (int i = 0; i < run->stream->line_count; ++i)
    run->buffers[i] = run->pass.arena + run->stream->lines[i].arena_offset;
  *spare = (uint8_t*)run->buffers + aligned_size(sizeof(void*) * (size_t)run->stream->line_count);
  return convc_rt_open_prepared(run->pass.model, prepared, &run->pass.packed);
}

static convc_status check_state(const convc_rt_model* model, const void* state, int is_fresh) {
  const char* name = model->described->name;
  if (!state) return convc_rt_fail(name, CONVC_ERROR_NULL_POINTER, "the state is null");
  if ((uintptr_t)state % 8 != 0)
    return convc_rt_fail(name, CONVC_ERROR_ALIGNMENT, "the state is not aligned to 8 bytes");
  if (is_fresh || ((const stream_state*)state)->identity == model->identity) return CONVC_OK;
  return convc_rt_fail(name, CONVC_ERROR_ARGUMENT,
                       "the state is not this model's; fill it with %s_reset", name);
}

CONVC_RT_SHARED convc_status convc_rt_reset(convc_rt_stream_call call, void* state, size_t size) {
  const convc_status status = check_state(call.model, state, 1);
  if (status != CONVC_OK) return status;
  if (size < convc_rt_state_size(call.stream)) {
    return convc_rt_fail(call.model->described->name, CONVC_ERROR_BUFFER_TOO_SMALL,
                         "the state has %zu bytes, but the stream needs %zu", size,
                         convc_rt_state_size(call.stream));
  }
  memset(state, 0, convc_rt_state_size(call.stream));
  ((stream_state*)state)->identity = call.model->identity;
  return CONVC_OK;
}

static int64_t* done_of(const stream_run* run, int line) {
  return (int64_t*)(void*)(run->state + 1) + 2 * (size_t)line;
}

static int64_t rounded_down(int64_t row, int multiple) {
  return row / multiple * multiple;
}

/* How far each line can get with this much input, and from which row on it is then still needed. */
static void plan_rows(stream_run* run, int64_t received, int ends) {
  const convc_rt_stream* stream = run->stream;
  convc_rt_pass now = run->pass;
  now.computed = run->now;
  convc_rt_sizes_for_length(&now, received);
  for (int i = 0; i < stream->line_count; ++i) {
    const int64_t rows = received > 0 ? convc_rt_value(&now, stream->lines[i].rows) : 0;
    run->kept[i] = run->goals[i] = rows > 0 ? rows : 0;
  }
  const int64_t* least = stream->least_rows;
  for (int index = 0, loop = -1; index < now.model->described->step_count; ++index) {
    const convc_rt_step* step = &now.variant->steps[index];
    const convc_rt_access* reads = &now.variant->accesses[step->first_access];
    const int own = reads[step->read_count].where;
    least += step->read_count;
    if (step->mark >= 0) loop = loop < 0 ? own : -1;
    if (reads[step->read_count].kind != CONVC_RT_IN_BAND) continue;
    if (loop >= 0) run->goals[own] = run->goals[loop];
    for (int i = 0; i < step->read_count && !ends; ++i) {
      if (reads[i].kind != CONVC_RT_IN_BAND) continue;
      const int64_t there = run->goals[reads[i].where];
      const int64_t most =
          there < least[i - step->read_count]
              ? 0
              : convc_rt_divide_down(there * reads[i].divisor - 1 - reads[i].high, reads[i].scale) +
                    1;
      if (most < run->goals[own]) run->goals[own] = most > 0 ? most : 0;
    }
    const int64_t next = run->kept[own] =
        rounded_down(run->goals[own], stream->lines[own].multiple);
    for (int i = 0; i < step->read_count; ++i) {
      if (reads[i].kind != CONVC_RT_IN_BAND) continue;
      const int64_t first =
          convc_rt_divide_down(next * reads[i].scale + reads[i].low, reads[i].divisor);
      if (first < run->kept[reads[i].where]) run->kept[reads[i].where] = first;
    }
  }
  /* Reads beyond the end are clamped to the last row, so that stays too. */
  for (int i = 0; i < stream->line_count; ++i) {
    if (run->kept[i] >= run->goals[i]) run->kept[i] = run->goals[i] - 1;
    if (run->kept[i] < 0) run->kept[i] = 0;
  }
}

static convc_status plan_outputs(stream_run* run, int64_t steps, convc_dims* outputs,
                                 size_t pitch) {
  const convc_rt_model* model = run->pass.model;
  const int ends = steps == CONVC_STREAM_END;
  if ((steps < 0 && !ends) || steps > INT32_MAX)
    return convc_rt_fail(model->described->name, CONVC_ERROR_SHAPE, "a push cannot have %lld steps",
                         (long long)steps);
  const int64_t received = run->state->received + (ends ? 0 : steps);
  plan_rows(run, received, ends);
  const convc_status status =
      ends && received > 0 ? convc_rt_check_requirements(&run->pass, NULL) : CONVC_OK;
  for (int i = 0; i < run->stream->line_count && outputs && status == CONVC_OK; ++i) {
    const convc_rt_line* line = &run->stream->lines[i];
    if (line->output < 0) continue;
    convc_dims* dims = (convc_dims*)(void*)((char*)outputs + (size_t)line->output * pitch);
    *dims = model->described->outputs[line->output].dims;
    dims->sizes[line->axis] = run->goals[i] - *done_of(run, i);
  }
  return status;
}

CONVC_RT_SHARED convc_status convc_rt_next_shapes(convc_rt_stream_call call, const void* state,
                                                  int64_t steps, convc_dims* outputs) {
  if (!outputs)
    return convc_rt_fail(call.model->described->name, CONVC_ERROR_NULL_POINTER,
                         "the output shapes are null");
  stream_run run;
  run.state = (stream_state*)state;
  convc_status status = begin_run(call, &run);
  if (status == CONVC_OK) status = check_state(call.model, state, 0);
  return status == CONVC_OK ? plan_outputs(&run, steps, outputs, sizeof *outputs) : status;
}

/* Copies a line's new rows from or to its port, where they end `behind` rows before the array does.
 */
static void copy_port(const stream_run* run, int index, int64_t behind) {
  const convc_rt_line* line = &run->stream->lines[index];
  const int64_t done = *done_of(run, index);
  if (run->goals[index] == done) return;
  const convc_array* array =
      line->input >= 0 ? &run->pass.inputs[line->input] : &run->pass.outputs[line->output];
  const size_t element = convc_dtype_size(array->dtype);
  convc_dims sizes = array->dims;
  sizes.sizes[line->axis] = run->goals[index] - done;
  convc_rt_box port = convc_rt_box_of(array), own;
  port.data += (size_t)((array->dims.sizes[line->axis] - behind - sizes.sizes[line->axis]) *
                        port.strides[line->axis]) *
               element;
  own.data = run->buffers[index] + (size_t)(done - run->first_rows[index]) * line->row_bytes;
  memcpy(own.strides, line->strides, sizeof own.strides);
  convc_rt_copy_box(line->input >= 0 ? own : port, line->input >= 0 ? port : own, sizes, element);
}

static void run_stream_step(stream_run* run, int step, const convc_rt_band* band) {
  if (run->status == CONVC_OK)
    run->status = convc_rt_run_checked_step(&run->pass, step, &run->worker, band);
}

static uint8_t* history_of(const stream_run* run, size_t offset) {
  return (uint8_t*)run->state + counts_bytes(run->stream) + offset;
}

/* Gives the rows that it is to get. */
static convc_rt_band open_line(stream_run* run, int index) {
  const convc_rt_line* line = &run->stream->lines[index];
  const int64_t done = done_of(run, index)[0], kept = done_of(run, index)[1];
  run->first_rows[index] = kept;
  memcpy(run->buffers[index], history_of(run, line->state_offset),
         (size_t)(done - kept) * line->row_bytes);
  const convc_rt_band band = {0, rounded_down(done, line->multiple), run->goals[index],
                              run->buffers, run->first_rows};
  return band;
}

/* `remaining` has the line's rows that this call has yet to compute. */
static void close_line(stream_run* run, int index, int ends, int64_t* remaining) {
  const convc_rt_line* line = &run->stream->lines[index];
  int64_t* done = done_of(run, index);
  int64_t* kept = done + 1;
  *remaining -= run->goals[index] - *done;
  if (line->input >= 0 || line->output >= 0) copy_port(run, index, *remaining);
  if (ends) return;
  memcpy(history_of(run, line->state_offset),
         run->buffers[index] + (size_t)(run->kept[index] - *kept) * line->row_bytes,
         (size_t)(run->goals[index] - run->kept[index]) * line->row_bytes);
  *done = run->goals[index];
  *kept = run->kept[index];
}

static void copy_carried(const stream_run* run, const convc_rt_line* loop, int to_state) {
  const convc_rt_step* begin = &run->pass.variant->steps[loop->first_step];
  uint8_t* held = history_of(run, loop->carry_offset);
  for (int i = 0; i < begin->read_count; ++i) {
    const convc_rt_access* read = &run->pass.variant->accesses[begin->first_access + i];
    if (read->kind == CONVC_RT_IN_BAND) continue;
    convc_part part;
    convc_rt_locate(&run->pass, read, NULL, &part);
    const size_t bytes = convc_dims_count(&part.whole) * convc_dtype_size(part.dtype);
    memcpy(to_state ? held : (void*)part.data, to_state ? part.data : held, bytes);
    held += bytes;
  }
}

static void run_trips(stream_run* run, const convc_rt_line* loop, convc_rt_band rows) {
  const convc_rt_mark* mark = convc_rt_mark_of(&run->pass, loop->first_step);
  int32_t trip = (int32_t)rows.first;
  convc_rt_set_symbols(&run->pass, mark, &trip);
  if (trip > 0) copy_carried(run, loop, 0);
  for (const int64_t end = rows.end; trip < end;) {
    rows.first = trip;
    rows.end = ++trip;
    for (int step = loop->first_step + 1; step < mark->partner; ++step) {
      const convc_rt_step* it = &run->pass.variant->steps[step];
      run_stream_step(run, step, it->packing < 0 ? &rows : NULL);
    }
    convc_rt_set_symbols(&run->pass, mark, &trip);
  }
  copy_carried(run, loop, 1);
}

/* Lines are in the order of their steps, and a step that has no line runs whole. */
static void advance(stream_run* run, int64_t steps, int ends, int64_t* remaining) {
  const convc_rt_stream* stream = run->stream;
  plan_rows(run, run->state->received += steps, ends);
  for (int step = 0, line = 0; step < run->pass.model->described->step_count; ++step) {
    const convc_rt_step* it = &run->pass.variant->steps[step];
    const convc_rt_access* result = &run->pass.variant->accesses[it->first_access + it->read_count];
    const int last = it->mark >= 0 ? convc_rt_mark_of(&run->pass, step)->partner : step,
              first_line = line;
    convc_rt_band rows = {0, 0, 0, NULL, NULL};
    for (; line < stream->line_count && stream->lines[line].first_step <= last; ++line) {
      const convc_rt_band band = open_line(run, line);
      if (stream->lines[line].input >= 0) close_line(run, line, ends, &remaining[line]);
      if (line == result->where) rows = band;
    }
    if (result->kind != CONVC_RT_IN_BAND) {
      run_stream_step(run, step, NULL);
    } else if (rows.end > *done_of(run, result->where)) {
      if (it->mark >= 0) run_trips(run, &stream->lines[result->where], rows);
      if (it->mark < 0) run_stream_step(run, step, &rows);
    }
    for (int i = first_line; i < line; ++i) {
      if (stream->lines[i].input < 0) close_line(run, i, ends, &remaining[i]);
    }
    step = last;
  }
  /* Counts stay small, however long the stream is. */
  if (run->pass.computed != run->now || run->state->received < 2 * stream->cycle) return;
  run->state->received -= stream->cycle;
  for (int i = 0; i < 2 * stream->line_count; ++i)
    done_of(run, 0)[i] -= stream->lines[i / 2].per_cycle;
}

/* Takes the steps in chunks. `run->goals` has where the lines are to be at the end. */
static void take_steps(stream_run* run, int64_t steps, int ends) {
  int64_t* remaining = run->first_rows + run->stream->line_count;
  for (int i = 0; i < run->stream->line_count; ++i) remaining[i] = run->goals[i] - *done_of(run, i);
  const uint64_t mode = convc_rt_enter_float_mode(run->pass.model, CONVC_RT_NO_DENORMALS);
  for (; steps > 0; steps -= run->stream->chunk)
    advance(run, steps < run->stream->chunk ? steps : run->stream->chunk, 0, remaining);
  if (ends && run->state->received > 0) advance(run, 0, 1, remaining);
  convc_rt_swap_float_mode(mode);
}

/* The steps of the streamed inputs, or -1 if they differ. */
static int64_t steps_of(const convc_model* described, const convc_array* inputs) {
  int64_t steps = -2;
  for (int i = 0; i < described->input_count; ++i) {
    const int last = described->inputs[i].dims.rank - 1;
    if (last < 0 || described->inputs[i].dims.sizes[last] >= 0) continue;
    const int64_t own = inputs[i].dims.sizes[last];
    steps = own >= 0 && (steps == -2 || steps == own) ? own : -1;
  }
  return steps;
}

static convc_status uneven_inputs(const convc_model* described) {
  return convc_rt_fail(described->name, CONVC_ERROR_SHAPE,
                       "the streamed inputs must all have the same number of steps, from 0 up");
}

static convc_status check_push(const stream_run* run, int ends) {
  const convc_rt_model* model = run->pass.model;
  const convc_model* described = model->described;
  convc_status status = CONVC_OK;
  for (int i = 0; i < described->input_count && status == CONVC_OK; ++i) {
    const convc_port* port = &described->inputs[i];
    if (ends && port->dims.rank > 0 && port->dims.sizes[port->dims.rank - 1] < 0) continue;
    status = convc_rt_check_part(model, "input", port,
                                 run->pass.inputs ? &run->pass.inputs[i] : NULL, 0);
  }
  for (int i = 0; i < run->stream->line_count && status == CONVC_OK; ++i) {
    const int output = run->stream->lines[i].output;
    if (output < 0) continue;
    status = convc_rt_check_part(model, "output", &described->outputs[output],
                                 &run->pass.outputs[output], run->goals[i] - *done_of(run, i));
  }
  return status;
}

CONVC_RT_SHARED convc_status convc_rt_push(convc_rt_stream_call call, const convc_context* context,
                                           const void* prepared, void* state,
                                           const convc_array* inputs, convc_array* outputs,
                                           int ends) {
  const convc_model* described = call.model->described;
  if (!outputs || (!inputs && !ends))
    return convc_rt_fail(described->name, CONVC_ERROR_NULL_POINTER, "%s are null",
                         outputs ? "inputs" : "outputs");
  const int64_t steps = ends ? (int64_t)CONVC_STREAM_END : steps_of(described, inputs);
  if (!ends && steps < 0) return uneven_inputs(described);
  stream_run run;
  void* unused = NULL;
  convc_status status = begin_run(call, &run);
  run.state = (stream_state*)state;
  run.pass.inputs = inputs;
  run.pass.outputs = outputs;
  if (status == CONVC_OK) status = check_state(call.model, state, 0);
  if (status == CONVC_OK) status = take_memory(&run, context, prepared, &unused);
  if (status == CONVC_OK) status = plan_outputs(&run, steps, NULL, 0);
  if (status == CONVC_OK) status = check_push(&run, ends);
  if (status == CONVC_OK) status = plan_outputs(&run, steps, &outputs->dims, sizeof *outputs);
  if (status != CONVC_OK) return status;
  take_steps(&run, steps, ends);
  return ends && run.status == CONVC_OK ? convc_rt_reset(call, state, SIZE_MAX) : run.status;
}

CONVC_RT_SHARED convc_status convc_rt_run_stream(convc_rt_stream_call call,
                                                 const convc_context* context, const void* prepared,
                                                 const convc_array* inputs, convc_array* outputs,
                                                 const convc_observer* observer) {
  const convc_model* described = call.model->described;
  stream_run run;
  void* state = NULL;
  convc_status status = begin_run(call, &run);
  run.pass.computed = call.numbers + call.model->formula_count + 1;
  run.pass.inputs = inputs;
  run.pass.outputs = outputs;
  run.pass.observer = observer;
  if (status == CONVC_OK) status = convc_rt_accept_arrays(&run.pass);
  if (status == CONVC_OK && steps_of(described, inputs) < 0) status = uneven_inputs(described);
  if (status == CONVC_OK) status = take_memory(&run, context, prepared, &state);
  if (status == CONVC_OK) status = convc_rt_reset(call, state, SIZE_MAX);
  if (status != CONVC_OK) return status;
  run.state = (stream_state*)state;
  plan_rows(&run, steps_of(described, inputs), 1);
  take_steps(&run, steps_of(described, inputs), 1);
  return run.status;
}
