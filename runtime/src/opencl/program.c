/* Builds a program, or loads it from the cache folder. The cache only saves time, so an entry that
 * cannot be read, trusted or written is no error. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"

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
  struct stat entry;
  unsigned char* binary = NULL;
  cl_program program = NULL;
  if (fread(&header, sizeof header, 1, file) == 1 && fstat(fileno(file), &entry) == 0 &&
      memcmp(header.magic, kCacheMagic, sizeof kCacheMagic) == 0 && header.key == key &&
      header.size == (uint64_t)entry.st_size - sizeof header) {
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
  binaries[own] = *size > 0 ? (unsigned char*)malloc(*size) : NULL;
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

static convc_status build_failure(const convc_rt_layer* layer, const convc_opencl_device* device,
                                  cl_program program, int error) {
  size_t size = 0;
  convc_rt_cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char* log = (char*)calloc(size + 1, 1);
  if (log)
    convc_rt_cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  const convc_status status = convc_rt_fail(
      layer, CONVC_ERROR_DEVICE_BUILD, "its program did not build for %s (OpenCL error %d):\n%s",
      device->name, error, log ? log : "");
  free(log);
  return status;
}

CONVC_RT_SHARED convc_status convc_rt_build_program(const convc_rt_layer* layer,
                                                    const convc_rt_queue* queue, const char* source,
                                                    const char* cache_folder, cl_program* program,
                                                    int* from_cache) {
  convc_opencl_device device;
  convc_rt_describe_device(queue->device, &device);
  /* On a CPU, unrolling costs much build time and gains little. */
  const char* flags = device.is_gpu ? "-w -DCONVC_UNROLLS" : "-w";
  const char* const parts[] = {device.platform, device.name, device.driver_version, flags, source};
  uint64_t key = kEmptyHash;
  for (size_t i = 0; i < sizeof parts / sizeof parts[0]; ++i) {
    key = hash_bytes(key, parts[i], strlen(parts[i]) + 1);
  }
  char path[CONVC_RT_PATH_SIZE];
  const int caches =
      cache_folder[0] && snprintf(path, sizeof path, "%s/%016llx.clbin", cache_folder,
                                  (unsigned long long)key) < (int)sizeof path;
  *program = caches ? load_cached(queue, path, key, flags) : NULL;
  *from_cache = *program != NULL;
  if (*from_cache) return CONVC_OK;

  int error = 0;
  *program = convc_rt_cl.CreateProgramWithSource(queue->context, 1, &source, NULL, &error);
  if (error) return convc_rt_driver_status(layer, error, "creating its program");
  error = convc_rt_cl.BuildProgram(*program, 1, &queue->device, flags, NULL, NULL);
  if (error) return build_failure(layer, &device, *program, error);
  if (caches) store_cached(queue, *program, path, key);
  return CONVC_OK;
}
