#include "pushes.h"

#include <string.h>

static int open_axis(const convc_port* port) {
  int axis = port->dims.rank - 1;
  while (axis >= 0 && port->dims.sizes[axis] >= 0) --axis;
  return axis;
}

/* Copies between a piece and its place in the whole, which begins at step `first`. */
static void copy_piece(const convc_array* whole, const convc_array* piece, int axis, int64_t first,
                       int to_piece) {
  size_t step = convc_dtype_size(whole->dtype), count = 1;
  for (int i = 0; i < whole->dims.rank; ++i) {
    if (i != axis) *(i < axis ? &count : &step) *= (size_t)whole->dims.sizes[i];
  }
  const size_t bytes = (size_t)piece->dims.sizes[axis] * step;
  if (first + piece->dims.sizes[axis] > whole->dims.sizes[axis])
    fail("the stream gave too many steps");
  for (size_t i = 0; i < count; ++i) {
    char* outer = (char*)whole->data + (i * (size_t)whole->dims.sizes[axis] + (size_t)first) * step;
    char* inner = (char*)piece->data + i * bytes;
    memcpy(to_piece ? inner : outer, to_piece ? outer : inner, bytes);
  }
}

void push_in_chunks(const convc_model* model, const convc_context* context, const void* prepared,
                    const convc_array* inputs, convc_array* outputs, int64_t chunk,
                    enum runner_placement placement) {
  const convc_stream* stream = model->stream;
  const size_t input_count = (size_t)model->input_count, output_count = (size_t)model->output_count;
  const buffer* state = new_buffer("state", stream->state_size(), 8, placement);
  check(stream->reset(state->data, state->size));
  convc_array* pieces = new_zeros(input_count + output_count, sizeof *pieces);
  convc_array* results = pieces + input_count;
  convc_dims* shapes = new_zeros(output_count, sizeof *shapes);
  int64_t* given = new_zeros(output_count, sizeof *given);
  int64_t length = 0;
  for (size_t i = 0; i < input_count; ++i) {
    const int axis = open_axis(&model->inputs[i]);
    pieces[i] = inputs[i];
    if (axis < 0) continue;
    pieces[i].data = new_zeros(convc_array_bytes(&inputs[i]), 1);
    length = inputs[i].dims.sizes[axis];
  }
  for (size_t i = 0; i < output_count; ++i) {
    results[i] = outputs[i];
    results[i].data = new_zeros(convc_array_bytes(&outputs[i]), 1);
  }
  for (int64_t first = 0, steps = 1; steps > 0; first += steps) {
    steps = length - first < chunk ? length - first : chunk;
    for (size_t i = 0; i < input_count; ++i) {
      const int axis = open_axis(&model->inputs[i]);
      if (axis < 0) continue;
      pieces[i].dims.sizes[axis] = steps;
      copy_piece(&inputs[i], &pieces[i], axis, first, 1);
    }
    check(stream->next_shapes(state->data, steps > 0 ? steps : CONVC_STREAM_END, shapes));
    for (size_t i = 0; i < output_count; ++i) results[i].dims = shapes[i];
    memset(context->workspace, 0xff, context->workspace_size);
    check((steps > 0 ? stream->push : stream->finish)(context, prepared, state->data, pieces,
                                                      results));
    for (size_t i = 0; i < output_count; ++i) {
      const int axis = open_axis(&model->outputs[i]);
      copy_piece(&outputs[i], &results[i], axis, given[i], 0);
      given[i] += results[i].dims.sizes[axis];
      if (steps == 0 && given[i] != outputs[i].dims.sizes[axis])
        fail("the stream gave too few steps");
    }
  }
}
