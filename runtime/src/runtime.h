/* What all of the runtime shares. Apps never see this.
 *
 * The runtime is C99 that also compiles as C++. The compiler replaces the prefix convc_rt_ with
 * one made from these sources, so libraries from different releases each get their own copy. */
#ifndef CONVC_RT_RUNTIME_H
#define CONVC_RT_RUNTIME_H

#include "convc/model.h"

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

typedef struct convc_rt_buffer {
  struct halide_buffer_t halide;
  struct halide_dimension_t dimensions[CONVC_MAX_RANK];
} convc_rt_buffer;

/* A dense array within the packed weights. */
typedef struct convc_rt_section {
  size_t offset;
  uint32_t halide_type;
  int32_t extents[4]; /* innermost first; 0 ends the list */
} convc_rt_section;

/* The user context of a pipeline or of one of its tasks. */
typedef struct convc_rt_worker {
  uint8_t* scratch;
  const convc_context* context; /* NULL within a task, where further loops run in order */
  size_t task_scratch;
  uint8_t* tasks_scratch;
} convc_rt_worker;

#define CONVC_RT_SHAPE_FORMAT "[%lld, %lld, %lld, %lld]"
#define CONVC_RT_SHAPE(s) (long long)(s)[0], (long long)(s)[1], (long long)(s)[2], (long long)(s)[3]

/* What pipelines call. */
void* convc_rt_scratch(void* worker, uint64_t offset);
int convc_rt_parallel_for(void* worker, int (*task)(void*, int, uint8_t*), int first, int count,
                          uint8_t* closure);
int convc_rt_failed_check(const char* check);

/* Shared between the runtime's files. */
convc_status convc_rt_fail(const char* name, convc_status status, const char* format, ...)
    __attribute__((format(printf, 3, 4)));
const char* convc_rt_dtype_name(convc_dtype dtype);
/* Of a multiple of 32 bytes. */
uint64_t convc_rt_checksum(const void* bytes, size_t size);

convc_status convc_rt_check_tensor(const char* name, const char* role, const convc_tensor* tensor,
                                   convc_dtype dtype, const convc_shape* shape);
void convc_rt_begin_buffer(convc_rt_buffer* buffer, const void* data, uint32_t halide_type);
void convc_rt_add_dimension(convc_rt_buffer* buffer, int64_t extent, int64_t stride);
void convc_rt_section_buffer(convc_rt_buffer* buffer, const void* packed,
                             const convc_rt_section* section);
uint32_t convc_rt_halide_type(convc_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
