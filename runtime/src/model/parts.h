/* How a model describes to the runtime the ways to run it in parts: as a stream, or in tiles. */
#ifndef CONVC_RT_MODEL_PARTS_H
#define CONVC_RT_MODEL_PARTS_H

#include "../model.h"
#include "convc/stream.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { CONVC_RT_MOST_TILED_PORTS = 16 };

/* A tensor of a stream. Accesses to it have the kind CONVC_RT_IN_BAND, and its number. */
typedef struct convc_rt_line {
  convc_rt_slot rows; /* that it would have if the input ended now */
  int64_t per_cycle;
  int multiple; /* its writer begins at a multiple of this row */
  size_t row_bytes, arena_offset, state_offset;
  size_t carry_offset; /* where a loop's line has that loop's tensors in the state */
  int first_step;      /* that writes it, or for an input the first that reads it */
  int input, output;   /* the ports that it is, or -1 */
  int axis;
  int64_t strides[CONVC_MAX_RANK];
} convc_rt_line;

typedef struct convc_rt_stream {
  const convc_rt_line* lines;
  int line_count;
  const int64_t* least_rows; /* for each read of each step: the rows that must be there first */
  int64_t chunk;             /* the most steps that the arena has room for */
  int64_t cycle;             /* after twice this many steps, all counts go back by one cycle */
  size_t history_bytes;
} convc_rt_stream;

/* Room for one call's sizes and counts: twice the slots, and four numbers for each line. */
typedef struct convc_rt_stream_call {
  const convc_rt_model* model;
  const convc_rt_stream* stream;
  int64_t* numbers;
} convc_rt_stream_call;

size_t convc_rt_state_size(const convc_rt_stream* stream);
size_t convc_rt_stream_workspace_size(convc_rt_stream_call call, const convc_dims* inputs);
convc_status convc_rt_reset(convc_rt_stream_call call, void* state, size_t size);
convc_status convc_rt_next_shapes(convc_rt_stream_call call, const void* state, int64_t steps,
                                  convc_dims* outputs);
convc_status convc_rt_push(convc_rt_stream_call call, const convc_context* context,
                           const void* prepared, void* state, const convc_array* inputs,
                           convc_array* outputs, int ends);
convc_status convc_rt_run_stream(convc_rt_stream_call call, const convc_context* context,
                                 const void* prepared, const convc_array* inputs,
                                 convc_array* outputs, const convc_observer* observer);

/* An axis along which the model can be cut. Lengths count the input's steps. */
typedef struct convc_rt_cut {
  int64_t period;
  int64_t before, after; /* the halo, in whole periods */
  int64_t longest;       /* tile that still suits the cache */
  /* For each input and then each output: its axis or -1, and its rows in one period. */
  int axes[CONVC_RT_MOST_TILED_PORTS];
  int64_t per_period[CONVC_RT_MOST_TILED_PORTS];
} convc_rt_cut;

typedef struct convc_rt_tiling {
  uint64_t most_bytes;
  int threads; /* that tiles are chosen for, so that results are the same on any number */
  int whole_requirements; /* the model's first; the rest limit only a tile's tensors */
  convc_rt_slot zero;
  const convc_rt_cut* cuts;
  int cut_count;
  const int* pools;     /* that each pass over the tiles adds up; the last pass has 0 */
  convc_rt_slot pooled; /* the elements of all of those */
  /* The model on one tile. `memory` counts what is on a device too. */
  size_t (*memory)(const convc_dims* inputs, int threads);
  size_t (*workspace_size)(const convc_dims* inputs, int threads);
  convc_status (*run)(const convc_context* context, const void* prepared, const convc_array* inputs,
                      convc_array* outputs, const convc_observer* observer, convc_rt_tile* tile);
} convc_rt_tiling;

/* The model as the caller sees it, for the two calls that follow and for its outputs' shapes. */
convc_rt_model convc_rt_uncut_model(const convc_rt_model* model, const convc_rt_tiling* tiling);
size_t convc_rt_tiled_workspace_size(const convc_rt_model* model, int64_t* computed,
                                     const convc_rt_tiling* tiling, const convc_dims* inputs,
                                     int threads);
convc_status convc_rt_run_tiles(const convc_rt_model* model, int64_t* computed,
                                const convc_rt_tiling* tiling, const convc_context* context,
                                const void* prepared, const convc_array* inputs,
                                convc_array* outputs, const convc_observer* observer);

/* A box of elements, with strides in elements. */
typedef struct convc_rt_box {
  uint8_t* data;
  int64_t strides[CONVC_MAX_RANK];
} convc_rt_box;

convc_rt_box convc_rt_box_of(const convc_array* array);
void convc_rt_copy_box(convc_rt_box to, convc_rt_box from, convc_dims sizes, size_t element);

#ifdef __cplusplus
}
#endif

#endif
