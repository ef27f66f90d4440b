/* From a program's description to kernels that run: what the device allows, building, launching. */
#ifndef CONVC_RT_OPENCL_LAUNCH_H
#define CONVC_RT_OPENCL_LAUNCH_H

#include "driver.h"
#include "program.h"

/* The instructions for a matrix tile; schedules/opencl/matrix/layout.cl has the same numbers. */
enum { CONVC_RT_NO_TENSOR_CORES, CONVC_RT_EMULATED, CONVC_RT_MMA, CONVC_RT_WGMMA };

typedef struct convc_rt_limits {
  size_t work_items; /* in one work-group */
  uint64_t local_bytes, buffer_bytes;
  uint32_t compute_units;
  int tensor_cores;
  int insists; /* the environment chose those, so their failure is an error */
} convc_rt_limits;

convc_status convc_rt_device_limits(const char* name, cl_device_id device, convc_rt_limits* limits);
uint64_t convc_rt_matrix_local_bytes(const convc_rt_limits* limits);
int convc_rt_fits(const convc_rt_limits* limits, const convc_rt_program* program);
/* After a program for tensor cores has failed: whether there is anything plainer to try. */
int convc_rt_lower_limits(convc_rt_limits* limits);

typedef struct convc_rt_build {
  const char* name;
  const convc_rt_queue* queue;
  const char* cache_folder; /* empty for none */
  const convc_rt_limits* limits;
  const convc_rt_program* const* parts;
  int part_count;
} convc_rt_build;

/* The instructions that its parts get, as one of the numbers above and as a word. */
int convc_rt_tensor_cores_of(const convc_rt_build* build);
const char* convc_rt_tensor_cores_name(const convc_rt_build* build);

/* The cache only saves time, so an entry that cannot be read, trusted or written is no error.
 * `facts` are all that the binary depends on besides the source. Loading gives NULL on a miss, and
 * the caller frees what it gives. */
uint64_t convc_rt_program_key(const convc_rt_build* build, const char* const* facts, int count);
unsigned char* convc_rt_load_binary(const char* folder, uint64_t key, size_t* size);
void convc_rt_store_binary(const char* folder, uint64_t key, const unsigned char* binary,
                           size_t size);

convc_status convc_rt_build_program(const convc_rt_build* build, cl_program* program,
                                    int* from_cache);

enum { CONVC_RT_WEIGHTS, CONVC_RT_TERMS, CONVC_RT_OWN_BUFFERS = 2 + CONVC_RT_INTERMEDIATES };

enum { CONVC_RT_KEPT_NUMBERS = 16 };

/* A program's entry points, bound to one layer's weights. */
typedef struct convc_rt_entries {
  const convc_rt_program* program;
  cl_kernel kernels[CONVC_RT_MOST_STAGES][2]; /* for any images, and for aligned ones */
  size_t work_items[CONVC_RT_MOST_STAGES][2];
  int most_groups[CONVC_RT_MOST_STAGES]; /* 0 for any number */
  /* The kernel of the latest launch, and its first arguments that are numbers. */
  cl_kernel latest;
  int64_t numbers[CONVC_RT_KEPT_NUMBERS];
} convc_rt_entries;

/* Gives CONVC_ERROR_DEVICE_BUILD where a kernel has turned out too large for the device. Each
 * of `buffers` must be a buffer, since not every driver takes NULL for one that goes unused. */
convc_status convc_rt_create_entries(const convc_rt_build* build, cl_program built,
                                     const convc_rt_program* program,
                                     const cl_mem buffers[CONVC_RT_OWN_BUFFERS],
                                     convc_rt_entries* entries);
void convc_rt_release_entries(convc_rt_entries* entries);

/* A kernel that holds its arguments, and its sizes. */
typedef struct convc_rt_bound_kernel {
  cl_kernel kernel;
  size_t work_items, in_group;
} convc_rt_bound_kernel;

/* The user context of a pipeline. */
typedef struct convc_rt_launches {
  convc_rt_worker worker; /* unused, but a model's driver expects one */
  cl_command_queue queue;
  convc_rt_entries* entries;
  cl_mem images[CONVC_RT_MOST_IMAGES];
  int64_t offsets[CONVC_RT_MOST_IMAGES];
  int64_t misalignments[CONVC_RT_MOST_IMAGES]; /* has each bit that an address or stride has */
  convc_rt_bound_kernel latest;
  int count, error;
} convc_rt_launches;

void convc_rt_launch_again(convc_rt_launches* run, const convc_rt_bound_kernel* bound);

size_t convc_rt_section_bytes(const convc_rt_section* section);

#endif
