/* How a generated kernel describes itself to the runtime. Apps never see this.
 *
 * The runtime is C99 that also compiles as C++. The compiler replaces the prefix convc_rt_ with
 * one made from these sources, so libraries from different releases each get their own copy. */
#ifndef CONVC_RT_LAYER_H
#define CONVC_RT_LAYER_H

#include "convc/convc.h"

/* Every library carries the runtime, and the linker keeps one. A COMMON function keeps its name in
 * every release. Windows' linkers disagree on weak symbols, but all merge inline functions. */
#if defined(_WIN32) && defined(__cplusplus)
#define CONVC_RT_COMMON __attribute__((used)) inline
#elif defined(_WIN32)
#define CONVC_RT_COMMON extern inline
#else
#define CONVC_RT_COMMON __attribute__((weak))
#endif
#ifdef _WIN32
#define CONVC_RT_SHARED CONVC_RT_COMMON
#else
#define CONVC_RT_SHARED CONVC_RT_COMMON __attribute__((visibility("hidden")))
#endif

/* A shared object exports its public functions, but no other object's can stand in for them. */
#ifdef __ELF__
#define CONVC_RT_EXPORT __attribute__((visibility("protected")))
#else
#define CONVC_RT_EXPORT
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef HALIDE_HALIDERUNTIME_H
/* The layout of the buffers that Halide's pipelines take. */
struct halide_dimension_t {
  int32_t min, extent, stride;
  uint32_t flags;
};
struct halide_buffer_t {
  uint64_t device;
  const void* device_interface;
  uint8_t* host;
  uint64_t flags;
  uint32_t type;
  int32_t dimensions;
  struct halide_dimension_t* dim;
  void* padding;
};
#endif

enum { CONVC_RT_ALIGNMENT = 64, CONVC_RT_MAX_DIMENSIONS = 5, CONVC_RT_MESSAGE_SIZE = 4096 };

/* 2^31 - 2^24, which leaves room to round an axis up to whole blocks within 32 bits. */
enum { CONVC_RT_LONGEST_AXIS = 0x7f000000 };

enum { CONVC_RT_INPUT, CONVC_RT_RESIDUAL, CONVC_RT_OUTPUT, CONVC_RT_IMAGES };

typedef struct convc_rt_buffer {
  struct halide_buffer_t halide;
  struct halide_dimension_t dimensions[CONVC_RT_MAX_DIMENSIONS];
} convc_rt_buffer;

/* Packed weights begin with this, padded to CONVC_RT_ALIGNMENT bytes. */
typedef struct convc_rt_packed_header {
  char magic[8];
  uint64_t version;
  uint64_t layout_hash;
  uint64_t size;
} convc_rt_packed_header;

/* A dense array within the packed weights. */
typedef struct convc_rt_section {
  size_t offset;
  uint32_t halide_type;
  int32_t extents[4]; /* innermost first; 0 ends the list */
} convc_rt_section;

typedef struct convc_rt_plan {
  const char* schedule;
  uint32_t cpu_features; /* those of cpu_features.h that it needs */
  int merges_pixels;     /* it runs best with all pixels in one row */
  convc_rt_section weights, terms;
  size_t shared_scratch, task_scratch; /* bytes; each thread needs one task's */
  int (*pack)(const void* worker, struct halide_buffer_t* weights, struct halide_buffer_t* bias,
              struct halide_buffer_t* packed_weights, struct halide_buffer_t* terms,
              struct halide_buffer_t* overflowing_channel);
  int (*run)(const void* worker, int32_t threads, struct halide_buffer_t* input,
             struct halide_buffer_t* residual, struct halide_buffer_t* weights,
             struct halide_buffer_t* terms, struct halide_buffer_t* output);
} convc_rt_plan;

/* The output's size is (size * multiplier + offset) / divisor, and must be at least 1. */
typedef struct convc_rt_axis {
  int is_dynamic;
  int64_t multiplier, offset, divisor;
} convc_rt_axis;

typedef struct convc_rt_layer {
  const convc_kernel* kernel;
  int order[4];          /* the tensor axes that hold channels, columns, rows and batch items */
  convc_rt_axis axes[4]; /* in the tensors' order */
  /* Per dimension of the pack pipeline's weights: the tensor's axis, the extent, and how many
   * positions along that axis one step takes. */
  int64_t weights_view[CONVC_RT_MAX_DIMENSIONS][3];
  convc_rt_packed_header header;
  int plan_count;
  const convc_rt_plan* plans;
} convc_rt_layer;

/* The user context of a pipeline or of one of its tasks. */
typedef struct convc_rt_worker {
  uint8_t* scratch;
  const convc_context* context; /* NULL within a task, where further loops run in order */
  size_t task_scratch;
  uint8_t* tasks_scratch;
} convc_rt_worker;

/* The API of one kernel. */
convc_status convc_rt_pack(const convc_rt_layer* layer, const convc_tensor* weights,
                           const convc_tensor* bias, void* packed, size_t size);
convc_status convc_rt_check_packed(const convc_rt_layer* layer, const void* packed, size_t size);
convc_status convc_rt_output_shape(const convc_rt_layer* layer, const convc_shape* input,
                                   convc_shape* output);
size_t convc_rt_workspace_size(const convc_rt_layer* layer, int threads);
int convc_rt_plan_index(const convc_rt_layer* layer);
convc_status convc_rt_run(const convc_rt_layer* layer, const convc_context* context,
                          const convc_tensor* input, const void* packed,
                          const convc_tensor* residual, convc_tensor* output);

/* What pipelines call. */
void* convc_rt_scratch(void* worker, uint64_t offset);
int convc_rt_parallel_for(void* worker, int (*task)(void*, int, uint8_t*), int first, int count,
                          uint8_t* closure);
int convc_rt_failed_check(const char* check);

/* Shared between the runtime's files. */
convc_status convc_rt_fail(const convc_rt_layer* layer, convc_status status, const char* format,
                           ...) __attribute__((format(printf, 3, 4)));
convc_status convc_rt_fail_in(const char* name, convc_status status, const char* format, ...)
    __attribute__((format(printf, 3, 4)));
const char* convc_rt_dtype_name(convc_dtype dtype);
/* Of a multiple of 32 bytes. */
uint64_t convc_rt_checksum(const void* bytes, size_t size);
/* Completes packed weights with their header and checksum. */
void convc_rt_seal_packed(const convc_rt_packed_header* header, void* packed);
/* Leaves out the checksum, which takes too long for every run. */
convc_status convc_rt_check_header(const convc_rt_layer* layer, const void* packed, size_t size);
int convc_rt_cpu_has(uint32_t features);
convc_status convc_rt_check_tensor(const convc_rt_layer* layer, const char* role,
                                   const convc_tensor* tensor, convc_dtype dtype,
                                   const convc_shape* shape);
/* Checks a run's tensors against the layer and each other. */
convc_status convc_rt_check_tensors(const convc_rt_layer* layer, const convc_tensor* input,
                                    const convc_tensor* residual, const convc_tensor* output);
convc_status convc_rt_check_run(const convc_rt_layer* layer, const convc_context* context,
                                const convc_tensor* input, const void* packed,
                                const convc_tensor* residual, const convc_tensor* output);
/* Pipelines index with 32 bits, so a large batch runs as several of this many items. */
int64_t convc_rt_items_per_call(const convc_tensor* const images[CONVC_RT_IMAGES]);
void convc_rt_batch_buffers(convc_rt_buffer buffers[CONVC_RT_IMAGES], const convc_rt_layer* layer,
                            const convc_tensor* const images[CONVC_RT_IMAGES], int64_t first,
                            int64_t items);
/* Elements from a tensor's lowest address to its highest, leaving out the axis `except`. */
int64_t convc_rt_span(const convc_tensor* tensor, int except);
void convc_rt_begin_buffer(convc_rt_buffer* buffer, const void* data, uint32_t halide_type);
void convc_rt_add_dimension(convc_rt_buffer* buffer, int64_t extent, int64_t stride);
void convc_rt_section_buffer(convc_rt_buffer* buffer, const void* packed,
                             const convc_rt_section* section);
uint32_t convc_rt_halide_type(convc_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
