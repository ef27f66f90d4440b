/* A libOpenCL.so.1 for an emulated program, which hands each call to host.c. It serves one thread.
 * Every argument is taken as a word, and what pointers lead to is copied there and back. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "protocol.h"

typedef int64_t word;
enum { INVALID_VALUE = -30 };

static relay_call* call;
static size_t used;
static struct copy {
  void *from, *to;
  size_t size;
} results[RELAY_ARGUMENTS];
static int result_count;

__attribute__((constructor)) static void connect_to_host(void) {
  call = relay_map();
  if (!call) abort();
}

static word in(const void* bytes, size_t size) {
  if (!bytes) return 0;
  char* shared = memcpy(call->data + used, bytes, size);
  used += (size + 15) / 16 * 16;
  return (word)shared;
}

static word out(void* bytes, size_t size) {
  if (bytes) results[result_count++] = (struct copy){call->data + used, bytes, size};
  return in(bytes, size);
}

static word relay(const char* function, const word* arguments) {
  char signal = 0;
  memcpy(call->function, function, strlen(function) + 1);
  memcpy(call->arguments, arguments, sizeof call->arguments);
  if (write(RELAY_SOCKET, &signal, 1) != 1 || read(RELAY_SOCKET, &signal, 1) != 1) abort();
  for (int i = 0; i < result_count; ++i) memcpy(results[i].to, results[i].from, results[i].size);
  used = result_count = 0;
  return call->result;
}

#define RELAY(...) relay(__func__, (const word[RELAY_ARGUMENTS]){__VA_ARGS__})
#define ON_HANDLE(name)    \
  word name(word handle) { \
    return RELAY(handle);  \
  }
#define QUERY(name)                                                           \
  word name(word handle, word key, word size, void* value, size_t* written) { \
    return RELAY(handle, key, size, out(value, size), out(written, 8));       \
  }

/* NOLINTBEGIN(readability-identifier-naming) */
ON_HANDLE(clFinish)
ON_HANDLE(clReleaseCommandQueue)
ON_HANDLE(clReleaseContext)
ON_HANDLE(clReleaseKernel)
ON_HANDLE(clReleaseMemObject)
ON_HANDLE(clReleaseProgram)
ON_HANDLE(clRetainCommandQueue)
ON_HANDLE(clRetainContext)
QUERY(clGetCommandQueueInfo)
QUERY(clGetDeviceInfo)
QUERY(clGetMemObjectInfo)
QUERY(clGetPlatformInfo)

word clGetPlatformIDs(uint32_t most, word* ids, uint32_t* count) {
  return RELAY(most, out(ids, sizeof(word) * most), out(count, 4));
}
word clGetDeviceIDs(word platform, word type, uint32_t most, word* ids, uint32_t* count) {
  return RELAY(platform, type, most, out(ids, sizeof(word) * most), out(count, 4));
}
word clCreateContext(const word* platform, uint32_t count, const word* devices, word notify,
                     word user, int* error) {
  return RELAY(in(platform, 3 * sizeof(word)), count, in(devices, sizeof(word) * count), notify,
               user, out(error, 4));
}
word clCreateCommandQueue(word context, word device, word properties, int* error) {
  return RELAY(context, device, properties, out(error, 4));
}
word clCreateBuffer(word context, word flags, word size, word host, int* error) {
  return RELAY(context, flags, size, host, out(error, 4));
}
word clEnqueueWriteBuffer(word queue, word buffer, word blocks, word offset, word size,
                          const void* bytes) {
  return RELAY(queue, buffer, blocks | 1, offset, size, in(bytes, size));
}
word clEnqueueReadBuffer(word queue, word buffer, word blocks, word offset, word size,
                         void* bytes) {
  return RELAY(queue, buffer, blocks | 1, offset, size, out(bytes, size));
}
/* A mapping is a copy, which follows its offset and size. */
void* clEnqueueMapBuffer(word queue, word buffer, word blocks, word flags, word offset, word size,
                         word waits, word events, word event, int* error) {
  (void)flags, (void)waits, (void)events, (void)event;
  word* copy = calloc(1, 2 * sizeof(word) + size);
  if (!copy) abort();
  copy[0] = offset;
  copy[1] = size;
  *error = (int)clEnqueueReadBuffer(queue, buffer, blocks, offset, size, copy + 2);
  return copy + 2;
}
word clEnqueueUnmapMemObject(word queue, word buffer, word* mapped) {
  const word error = clEnqueueWriteBuffer(queue, buffer, 1, mapped[-2], mapped[-1], mapped);
  free(mapped - 2);
  return error;
}
word clCreateProgramWithSource(word context, uint32_t count, const char** texts, word lengths,
                               int* error) {
  word copies[256];
  if (count > sizeof copies / sizeof *copies || lengths) abort();
  for (uint32_t i = 0; i < count; ++i) copies[i] = in(texts[i], strlen(texts[i]) + 1);
  return RELAY(context, count, in(copies, sizeof(word) * count), 0, out(error, 4));
}
word clBuildProgram(word program, uint32_t count, const word* devices, const char* flags) {
  return RELAY(program, count, in(devices, sizeof(word) * count), in(flags, strlen(flags) + 1));
}
word clGetProgramBuildInfo(word program, word device, word key, word size, void* value,
                           size_t* written) {
  return RELAY(program, device, key, size, out(value, size), out(written, 8));
}
/* Like some drivers, this one keeps no binaries. */
word clGetProgramInfo(void) {
  return INVALID_VALUE;
}
word clCreateProgramWithBinary(void) {
  return 0;
}
word clCreateKernel(word program, const char* name, int* error) {
  return RELAY(program, in(name, strlen(name) + 1), out(error, 4));
}
word clGetKernelWorkGroupInfo(word kernel, word device, word key, word size, void* value,
                              size_t* written) {
  return RELAY(kernel, device, key, size, out(value, size), out(written, 8));
}
word clSetKernelArg(word kernel, word index, word size, const void* value) {
  return RELAY(kernel, index, size, in(value, size));
}
word clEnqueueNDRangeKernel(word queue, word kernel, uint32_t rank, const word* first,
                            const word* all, const word* group) {
  const size_t size = sizeof(word) * rank;
  return RELAY(queue, kernel, rank, in(first, size), in(all, size), in(group, size));
}
/* NOLINTEND(readability-identifier-naming) */
