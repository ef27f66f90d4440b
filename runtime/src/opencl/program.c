/* Builds a program, or loads it from the cache folder. The cache only saves time, so an entry that
 * cannot be read, trusted or written is no error. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launch.h"

/* The driver's binary follows this. Drivers may crash on a damaged one, hence the checksum. */
typedef struct cache_header {
  char magic[8];
  uint64_t key;
  uint64_t size;
  uint64_t checksum;
} cache_header;

static const char kCacheMagic[8] = "convcc1";
static const uint64_t kEmptyHash = 0xcbf29ce484222325;

/* FNV-1a. */
static uint64_t hash_bytes(uint64_t hash, const void* bytes, size_t size) {
  for (size_t i = 0; i < size; ++i) hash = (hash ^ ((const uint8_t*)bytes)[i]) * 0x100000001b3;
  return hash;
}

static cl_program load_cached(const convc_rt_queue* queue, const char* path, uint64_t key,
                              const char* flags) {
  FILE* file = fopen(path, "rb");
  if (!file) return NULL;
  cache_header header;
  const long file_size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  unsigned char* binary = NULL;
  cl_program program = NULL;
  if (fseek(file, 0, SEEK_SET) == 0 && fread(&header, sizeof header, 1, file) == 1 &&
      memcmp(header.magic, kCacheMagic, sizeof kCacheMagic) == 0 && header.key == key &&
      header.size == (uint64_t)file_size - sizeof header) {
    binary = (unsigned char*)malloc(header.size);
  }
  if (binary && fread(binary, header.size, 1, file) == 1 &&
      hash_bytes(kEmptyHash, binary, header.size) == header.checksum) {
    const size_t size = header.size;
    program = convc_rt_cl.CreateProgramWithBinary(queue->context, 1, &queue->device, &size, &binary,
                                                  NULL, NULL);
  }
  free(binary);
  fclose(file);
  if (!program || !convc_rt_cl.BuildProgram(program, 1, &queue->device, flags, NULL, NULL)) {
    return program;
  }
  convc_rt_cl.ReleaseProgram(program);
  return NULL;
}

/* The binary for the queue's device, which the caller frees; NULL if the driver gives none. */
static unsigned char* program_binary(const convc_rt_queue* queue, cl_program program,
                                     uint64_t* size) {
  enum { MOST = 64 };
  cl_device_id devices[MOST] = {NULL};
  size_t sizes[MOST] = {0};
  unsigned char* binaries[MOST] = {NULL};
  size_t list_bytes = 0;
  if (convc_rt_cl.GetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices,
                                 &list_bytes) ||
      convc_rt_cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, list_bytes, sizes, NULL)) {
    return NULL;
  }
  int own = 0;
  while (own < MOST - 1 && devices[own] != queue->device) ++own;
  *size = sizes[own];
  /* The spare bytes end a binary that is text, and let it grow by one. */
  binaries[own] = *size > 0 ? (unsigned char*)calloc(*size + 2, 1) : NULL;
  if (binaries[own] &&
      convc_rt_cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, list_bytes, binaries, NULL) == 0) {
    return binaries[own];
  }
  free(binaries[own]);
  return NULL;
}

static void store_cached(const convc_rt_queue* queue, cl_program program, const char* path,
                         uint64_t key) {
  char draft[CONVC_RT_PATH_SIZE + 8];
  snprintf(draft, sizeof draft, "%s.XXXXXX", path);
  for (char* slash = strchr(draft + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(draft, 0777);
    *slash = '/';
  }
  cache_header header = {{0}, key, 0, 0};
  unsigned char* binary = program_binary(queue, program, &header.size);
  const int file = binary ? mkstemp(draft) : -1;
  if (file >= 0) {
    memcpy(header.magic, kCacheMagic, sizeof kCacheMagic);
    header.checksum = hash_bytes(kEmptyHash, binary, header.size);
    const int whole = write(file, &header, sizeof header) == (ssize_t)sizeof header &&
                      write(file, binary, header.size) == (ssize_t)header.size;
    /* Renaming keeps other processes from seeing half an entry. */
    if (close(file) != 0 || !whole || rename(draft, path) != 0) unlink(draft);
  }
  free(binary);
}

static convc_status build_failure(const char* name, const convc_opencl_device* device,
                                  cl_program program, int error) {
  size_t size = 0;
  convc_rt_cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char* log = (char*)calloc(size + 1, 1);
  if (log)
    convc_rt_cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  const convc_status status = convc_rt_fail_in(
      name, CONVC_ERROR_DEVICE_BUILD, "its program did not build for %s (OpenCL error %d):\n%s",
      device->name, error, log ? log : "");
  free(log);
  return status;
}

/* Moves each line that is so marked to before the brace that opens its kernel. */
static void raise_headings(char* ptx) {
  static const char mark[] = "//hopper-heading:";
  for (char* at = ptx; (at = strstr(at, mark)) != NULL;) {
    char line[64];
    const size_t length = strcspn(at, "\n") + 1;
    char* brace = at;
    while (brace > ptx && memcmp(brace - 1, "\n{\n", 3) != 0) --brace;
    if (length > sizeof line) return;
    memset(at, ' ', strlen(mark));
    memcpy(line, at, length);
    memmove(brace + length, brace, (size_t)(at - brace));
    memcpy(brace, line, length);
  }
}

/* NVIDIA's compiler refuses wgmma, which needs the target sm_90a. So the source has those
 * instructions in comments. The binary is PTX, in which this uncovers them and changes the target.
 */
static int uncover_wgmma(const convc_rt_queue* queue, const char* flags, cl_program* program) {
  static const char cover[] = "//hopper:", old_target[] = ".target sm_90";
  uint64_t size = 0;
  unsigned char* binary = program_binary(queue, *program, &size);
  char* target = binary ? strstr((char*)binary, old_target) : NULL;
  int error = CL_INVALID_BINARY;
  if (target) {
    char* end = target + strlen(old_target);
    memmove(end + 1, end, strlen(end) + 1);
    *end = 'a';
    for (char* at = end; (at = strstr(at, cover)) != NULL;) memset(at, ' ', strlen(cover));
    raise_headings(end);
    const size_t length = strlen((char*)binary) + 1;
    cl_program uncovered = convc_rt_cl.CreateProgramWithBinary(queue->context, 1, &queue->device,
                                                               &length, &binary, NULL, &error);
    if (!error) {
      convc_rt_cl.ReleaseProgram(*program);
      *program = uncovered;
      error = convc_rt_cl.BuildProgram(uncovered, 1, &queue->device, flags, NULL, NULL);
    }
  }
  free(binary);
  return error;
}

static convc_status build_from_source(const convc_rt_build* build,
                                      const convc_opencl_device* device, const char* flags,
                                      int tensor_cores, cl_program* program) {
  const convc_rt_queue* queue = build->queue;
  const char** sources = (const char**)calloc((size_t)build->part_count, sizeof *sources);
  int error = CL_OUT_OF_HOST_MEMORY;
  if (sources) {
    for (int i = 0; i < build->part_count; ++i) sources[i] = build->parts[i]->source;
    *program = convc_rt_cl.CreateProgramWithSource(queue->context, (uint32_t)build->part_count,
                                                   sources, NULL, &error);
  }
  free((void*)sources);
  if (error) return convc_rt_driver_status(build->name, error, "creating its program");
  error = convc_rt_cl.BuildProgram(*program, 1, &queue->device, flags, NULL, NULL);
  if (!error && tensor_cores == CONVC_RT_WGMMA) error = uncover_wgmma(queue, flags, program);
  return error ? build_failure(build->name, device, *program, error) : CONVC_OK;
}

CONVC_RT_SHARED convc_status convc_rt_build_program(const convc_rt_build* build,
                                                    cl_program* program, int* from_cache) {
  const convc_rt_queue* queue = build->queue;
  convc_opencl_device device;
  convc_rt_describe_device(queue->device, &device);
  char version[256] = "";
  uint64_t rounding = 0;
  convc_rt_cl.GetDeviceInfo(device.id, CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
  convc_rt_cl.GetDeviceInfo(device.id, CL_DEVICE_SINGLE_FP_CONFIG, sizeof rounding, &rounding,
                            NULL);
  int tensor_cores = CONVC_RT_NO_TENSOR_CORES;
  for (int i = 0; i < build->part_count; ++i) {
    if (convc_rt_uses_tensor_cores(build->parts[i])) tensor_cores = build->limits->tensor_cores;
  }
  /* On a CPU, unrolling costs much build time and gains little. */
  char flags[256];
  snprintf(flags, sizeof flags, "-w -DCONVC_TENSOR_CORES=%d -DCONVC_LOCAL_BYTES=%d%s%s",
           tensor_cores, tensor_cores ? (int)convc_rt_matrix_local_bytes(build->limits) : 0,
           device.is_gpu ? " -DCONVC_UNROLLS" : "",
           rounding & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
               ? " -cl-fp32-correctly-rounded-divide-sqrt"
               : "");

  const char* const facts[] = {device.platform, device.name, device.driver_version, version, flags};
  const int fact_count = (int)(sizeof facts / sizeof facts[0]);
  uint64_t key = kEmptyHash;
  for (int i = 0; i < fact_count + build->part_count; ++i) {
    const char* text = i < fact_count ? facts[i] : build->parts[i - fact_count]->source;
    key = hash_bytes(key, text, strlen(text) + 1);
  }
  char path[CONVC_RT_PATH_SIZE];
  const int caches =
      build->cache_folder[0] && snprintf(path, sizeof path, "%s/%016llx.clbin", build->cache_folder,
                                         (unsigned long long)key) < (int)sizeof path;
  *program = caches ? load_cached(queue, path, key, flags) : NULL;
  *from_cache = *program != NULL;
  if (*from_cache) return CONVC_OK;
  const convc_status status = build_from_source(build, &device, flags, tensor_cores, program);
  if (status == CONVC_OK && caches) store_cached(queue, *program, path, key);
  return status;
}
