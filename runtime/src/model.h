/* How a model, which may be one layer, describes itself to the runtime. Apps never see this.
 *
 * Every size, stride and offset is a slot. Slot -1 is the first of `constants`, -2 the second and
 * so on. Slots from 0 up are worked out for each run, by `formulas`, from the inputs' sizes. */
#ifndef CONVC_RT_MODEL_H
#define CONVC_RT_MODEL_H

#include "convc/model.h"
#include "float_mode.h"
#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  CONVC_RT_LONGEST_GROUP = 48,
  CONVC_RT_MOST_ACCESSES = 12,
  CONVC_RT_MOST_ROUTINE_PARTS = 6,
  CONVC_RT_MOST_PARAMETERS = 192,
  CONVC_RT_MOST_TRIPS = 1 << 24,
  CONVC_RT_WEIGHTS_VERSION = 1
};

typedef int32_t convc_rt_slot;

/* CONVC_RT_GIVEN is filled in by a layer's API, which computes no others. CONVC_RT_SIZE_OF is axis
 * b of input a. The others work on the slots a and b: CONVC_RT_LATE is a until a mark sets it, and
 * CONVC_RT_SEED is part a of the caller's seed. Those of reals.h are numbered from
 * CONVC_RT_REAL on. */
enum {
  CONVC_RT_GIVEN,
  CONVC_RT_SIZE_OF,
  CONVC_RT_SUM,
  CONVC_RT_PRODUCT,
  CONVC_RT_QUOTIENT,
  CONVC_RT_MINIMUM,
  CONVC_RT_LATE,
  CONVC_RT_SEED,
  CONVC_RT_REAL
};
typedef struct convc_rt_formula {
  int32_t operation, a, b;
} convc_rt_formula;

enum { CONVC_RT_EQUAL, CONVC_RT_AT_LEAST, CONVC_RT_AT_MOST };
typedef struct convc_rt_requirement {
  convc_rt_slot actual, wanted;
  int kind;
  const char* subject;
} convc_rt_requirement;

/* core/graph/graph.h describes marks and routines. */
enum { CONVC_RT_BEGIN, CONVC_RT_END, CONVC_RT_READ, CONVC_RT_TILE };
typedef struct convc_rt_mark {
  int kind;
  const char* node;
  convc_rt_slot trips; /* of a CONVC_RT_BEGIN */
  int partner;         /* the group at the loop's other end */
  int resizes;         /* whether any tensor's size depends on its symbols */
  int is_last;         /* outputs are written only after this one */
  const convc_rt_requirement* requirements;
  int requirement_count;
  const convc_rt_slot* symbols;
  int symbol_count;
  const convc_rt_slot* dependents; /* all that follow from those, in order */
  int dependent_count;
} convc_rt_mark;

enum { CONVC_RT_RANK, CONVC_RT_FIND, CONVC_RT_SUPPRESS, CONVC_RT_SCATTER, CONVC_RT_POOL };
enum {
  CONVC_RT_REPLACED = -1,
  CONVC_RT_ADDED,
  CONVC_RT_MULTIPLIED,
  CONVC_RT_LEAST,
  CONVC_RT_GREATEST
};

/* One of a run's tiles, in one pass over them. */
typedef struct convc_rt_tile {
  /* For each cut: the first period that is this tile's own, the end of those, and how many more
   * steps the whole input has. */
  int32_t window[3 * CONVC_MAX_RANK];
  int pass, is_first;
  int pools_left; /* of this pass; the run ends early when they reach 0 */
  double* totals; /* of the next pool */
} convc_rt_tile;

typedef struct convc_thread_values {
  uint64_t seed;
  size_t needed_workspace;
} convc_thread_values;
convc_thread_values* convc_values_of_thread(void);

enum {
  CONVC_RT_IN_INPUT,
  CONVC_RT_IN_OUTPUT,
  CONVC_RT_IN_CONSTANTS,
  CONVC_RT_IN_ARENA,
  CONVC_RT_IN_BAND
};

/* A tensor as one step sees it. */
typedef struct convc_rt_access {
  int kind;
  /* The number of the input or output; a slot with the bytes into the constants or the arena; or
   * the number of a band buffer within its group. */
  int32_t where;
  convc_dtype dtype;
  int rank;
  convc_rt_slot offset, sizes[CONVC_MAX_RANK], strides[CONVC_MAX_RANK];
  int dimension_count;
  int8_t dimensions[CONVC_MAX_RANK]; /* the axis of each of the kernel's dimensions, or -1 */
  int8_t row_axis, item_axis;        /* -1 where the step needs it whole */
  /* Rows a to b of the result need (a * scale + low) / divisor to (b * scale + high) / divisor. */
  int32_t scale, divisor, low, high;
} convc_rt_access;

typedef int (*convc_rt_entry)(void** arguments);

/* A convolution's weights. */
typedef struct convc_rt_packing {
  convc_rt_entry pack;
  int64_t weights, bias; /* bytes into the weights file, or -1 */
  int32_t extents[CONVC_RT_MAX_DIMENSIONS], strides[CONVC_RT_MAX_DIMENSIONS];
  convc_rt_section packed_weights, packed_terms; /* in the prepared memory, or else in the arena */
  /* Where weights come at run time: the access to them, and the slot of their place in the arena.
   */
  int raw_access;
  convc_rt_slot arena_offset;
} convc_rt_packing;

/* A kernel takes the user context, the thread count, the band's first row and its count of rows,
 * the first row of the first tensor, the parameters, and then buffers: the reads, a convolution's
 * weights and terms, and the result. A convolution's buffers all begin at 0. */
typedef struct convc_rt_step {
  convc_rt_entry run;
  int mark, routine, option;    /* what it is instead of a kernel; otherwise -1, -1 and 0 */
  int first_access, read_count; /* the write follows the reads */
  int first_parameter, parameter_count;
  int packing; /* -1 unless it is a convolution */
  int merges_pixels;
  int row_multiple;
  size_t shared_scratch, task_scratch;
  /* Where its result is S64 indices: the node that uses them, or else NULL, and its axis's size. */
  const char* indexer;
  convc_rt_slot indexed_size;
  /* On a device: its program, and where some device could be too small for that, another. */
  const struct convc_rt_program *program, *fallback;
  convc_rt_entry run_fallback;
} convc_rt_step;

typedef struct convc_rt_group {
  int first, end;
  int first_exit; /* steps from here on compute exactly the band's rows */
  int band_buffers;
  convc_rt_slot band_rows;
  int row_multiple;
} convc_rt_group;

/* The model's code for one set of instructions. */
typedef struct convc_rt_variant {
  const char* schedule;
  uint32_t cpu_features;
  int needs_tensor_cores;
  const convc_rt_access* accesses;
  const convc_rt_step* steps;
  const convc_rt_group* groups;
  const convc_rt_packing* packings;
  int packing_count;
  uint64_t packed_size;   /* the other constants, then each convolution's terms and weights */
  uint64_t packed_offset; /* where a weights file that was packed at build time has all that */
} convc_rt_variant;

/* A weights file, or the weights in the archive, begin with this, padded to CONVC_RT_ALIGNMENT. */
typedef struct convc_rt_weights_header {
  char magic[8];
  uint64_t version;
  uint64_t checksum; /* of all that follows the header */
  uint64_t size;
} convc_rt_weights_header;

/* What serves a device's calls on host memory. */
typedef struct convc_rt_host_calls {
  struct convc_opencl_model* loaded;
  size_t holds; /* on that, by prepared memory that has not been released */
} convc_rt_host_calls;

typedef struct convc_rt_model {
  const convc_model* described;
  uint64_t identity;
  const void* embedded; /* NULL with --no-embed */
  convc_rt_weights_header header;
  int is_packed;
  uint64_t constants_size; /* of the tensors that are not weights; they follow the header */
  const int64_t* constants;
  const convc_rt_formula* formulas;
  int formula_count;
  const convc_rt_requirement* requirements;
  int requirement_count;
  const char* size_advice;           /* ends the message of one that fails */
  const convc_rt_slot* output_sizes; /* of each output in turn */
  const uint8_t* late_outputs;       /* with marks: whether those set any of an output's sizes */
  const convc_rt_mark* marks;
  const convc_rt_slot* parameters;
  convc_rt_slot arena_size;
  int group_count;
  const convc_rt_variant* variants;
  int variant_count;
  convc_rt_host_calls* host_calls;
  int is_reproducible;
} convc_rt_model;

/* Returns the thread's mode, to be put back. A reproducible model rounds as the standard says,
 * whatever its caller has chosen. */
static inline uint64_t convc_rt_enter_float_mode(const convc_rt_model* model, uint64_t more) {
  return convc_rt_swap_float_mode(model->is_reproducible ? (uint64_t)CONVC_RT_STANDARD_MODE
                                                         : convc_rt_float_mode() | more);
}

/* One run in progress. */
typedef struct convc_rt_pass {
  const convc_rt_model* model;
  const convc_rt_variant* variant;
  int64_t* computed; /* the slots from 0 up */
  int threads;
  const uint8_t* packed;
  uint8_t* arena;
  const convc_array* inputs;
  const convc_array* outputs;
  const convc_observer* observer;
  convc_rt_tile* tile; /* NULL unless the input is cut */
} convc_rt_pass;

/* What a step computes in one call, and where its thread has the group's band buffers. */
typedef struct convc_rt_band {
  int64_t item, first, end;
  uint8_t* const* buffers;
  const int64_t* first_rows; /* that each of them holds */
} convc_rt_band;

/* One that has only its slots so far. */
static inline convc_rt_pass convc_rt_new_pass(const convc_rt_model* model, int64_t* computed) {
  const convc_rt_pass pass = {model, NULL, computed, 1, NULL, NULL, NULL, NULL, NULL, NULL};
  return pass;
}

static inline int64_t convc_rt_value(const convc_rt_pass* pass, convc_rt_slot slot) {
  return slot < 0 ? pass->model->constants[-1 - slot] : pass->computed[slot];
}

static inline int64_t convc_rt_divide_down(int64_t value, int64_t divisor) {
  if (divisor == 0 || divisor == 1) return value * divisor;
  return value / divisor - (value % divisor != 0 && (value < 0) != (divisor < 0));
}

static inline int convc_rt_threads(const convc_context* context) {
  return context->parallel_for && context->threads > 1 ? context->threads : 1;
}

static inline uint8_t* convc_rt_aligned(void* memory) {
  return (uint8_t*)memory + -(uintptr_t)memory % CONVC_RT_ALIGNMENT;
}

/* A step's shared scratch, then a cache line and one task's scratch for each thread. */
static inline size_t convc_rt_step_bytes(const convc_rt_step* step, int threads) {
  return step->shared_scratch + (size_t)threads * (CONVC_RT_ALIGNMENT + step->task_scratch);
}

/* The API of one model. `computed` has room for the slots. Each function with `cpu` in its name has
 * a twin with `device`. */
/* All the memory that a run takes, which tiles must keep within their limit. */
size_t convc_rt_cpu_memory(const convc_rt_model* model, int64_t* computed, const convc_dims* inputs,
                           int threads);
int convc_rt_cpu_variant(const convc_rt_model* model);
size_t convc_rt_cpu_prepared_size(const convc_rt_model* model);
convc_status convc_rt_cpu_prepare(const convc_rt_model* model, const void* weights,
                                  size_t weights_size, void* memory, size_t size);
convc_status convc_rt_output_shapes(const convc_rt_model* model, int64_t* computed,
                                    const convc_dims* inputs, convc_dims* outputs);
size_t convc_rt_cpu_workspace_size(const convc_rt_model* model, int64_t* computed,
                                   const convc_dims* inputs, int threads);
convc_status convc_rt_cpu_run(const convc_rt_model* model, int64_t* computed,
                              const convc_context* context, const void* prepared,
                              const convc_array* inputs, convc_array* outputs,
                              const convc_observer* observer, convc_rt_tile* tile);

/* Shared between the runtime's files, and with the compiler. */
convc_status convc_rt_find_variant(const convc_rt_model* model, const convc_rt_variant** variant);
/* `weights` may be the embedded ones, whose size is not given. */
convc_status convc_rt_check_weights(const convc_rt_model* model, const void* weights, size_t size);
convc_status convc_rt_check_memory(const char* name, const void* memory, size_t size,
                                   size_t needed);
convc_status convc_rt_open_prepared(const convc_rt_model* model, const void* prepared,
                                    const uint8_t** packed);
void convc_rt_prefer_large_pages(void* memory, size_t size);
/* Gives a channel whose weights the kernel cannot take, or -1. */
int32_t convc_rt_pack_weights(const convc_rt_packing* packing, const void* weights,
                              const void* bias, int64_t bias_stride, void* packed);
/* `inputs` is NULL for the typical sizes, and its entries are `pitch` bytes apart. */
convc_status convc_rt_compute_sizes(const convc_rt_model* model, int64_t* computed,
                                    const convc_dims* inputs, size_t pitch);
convc_status convc_rt_check_input_dims(const char* name, const convc_port* port,
                                       const convc_dims* given);
const convc_dims* convc_rt_input_dims(const convc_rt_model* model, const convc_dims* inputs,
                                      size_t pitch, int index);
/* For a stream that has had this many steps. Nothing is checked. */
void convc_rt_sizes_for_length(const convc_rt_pass* pass, int64_t length);
/* `first` is the first input's shape, for the message, or NULL in a stream. */
convc_status convc_rt_check_requirements(const convc_rt_pass* pass, const convc_dims* first);
/* Once the slots that it needs have changed. */
int64_t convc_rt_calculate(const convc_rt_pass* pass, const convc_rt_formula* formula);
/* The three texts stand around the message of the first that does not hold. */
convc_status convc_rt_check_each(const convc_rt_pass* pass, const convc_rt_requirement* list,
                                 int count, const char* preface, const char* shape,
                                 const char* advice);
void convc_rt_set_symbols(const convc_rt_pass* pass, const convc_rt_mark* mark,
                          const int32_t* numbers);
/* Takes the mark of group `*group`, with what it reads, and moves that to the group of the mark
 * after which the run goes on. */
convc_status convc_rt_take_mark(const convc_rt_pass* pass, const int32_t* numbers, int* group);
const convc_rt_mark* convc_rt_mark_of(const convc_rt_pass* pass, int group);
/* After the last mark, or a failure for lack of room: gives late outputs the dims that they need,
 * and fails unless they had that much room. */
convc_status convc_rt_size_outputs(const convc_rt_pass* pass);
/* `parts` are dense: the reads, and then the result. */
void convc_rt_run_routine(const convc_rt_step* step, const convc_part* parts, convc_rt_tile* tile);
/* Works out the pass's slots from its inputs, and checks all its arrays against them. */
convc_status convc_rt_accept_arrays(const convc_rt_pass* pass);
/* An array of a push, which may be NULL. Its open axis must have `least_steps`. */
convc_status convc_rt_check_part(const convc_rt_model* model, const char* role,
                                 const convc_port* port, const convc_array* array,
                                 int64_t least_steps);
/* The rows of a tensor that a step's rows from `*first` up to `*end` need; at least one, if it
 * has any. */
void convc_rt_rows_needed(const convc_rt_pass* pass, const convc_rt_access* access, int64_t* first,
                          int64_t* end);
/* In these two, `band` is NULL for the whole step. */
void convc_rt_locate(const convc_rt_pass* pass, const convc_rt_access* access,
                     const convc_rt_band* band, convc_part* part);
/* Fails only in a build with assertions. */
int convc_rt_run_step(const convc_rt_pass* pass, int index, convc_rt_worker* worker,
                      const convc_rt_band* band);
/* Of a step that has an `indexer`, and that has written this part. */
convc_status convc_rt_check_indices(const convc_rt_pass* pass, const convc_rt_step* step,
                                    const convc_part* written);
/* convc_rt_run_step() on the CPU, and then that check; or else the step's routine. */
convc_status convc_rt_run_checked_step(const convc_rt_pass* pass, int index,
                                       convc_rt_worker* worker, const convc_rt_band* band);
int convc_rt_is_empty(const convc_rt_pass* pass, const convc_rt_access* access);
/* The most that any of these steps takes on one thread. */
size_t convc_rt_most_scratch(const convc_rt_pass* pass, int first, int end);
/* The memory that each thread needs for a banded group. */
size_t convc_rt_strip_bytes(const convc_rt_pass* pass, const convc_rt_group* group);
void convc_rt_run_bands(const convc_rt_pass* pass, const convc_rt_group* group,
                        convc_rt_worker* worker);

#ifdef __cplusplus
}
#endif

#endif
