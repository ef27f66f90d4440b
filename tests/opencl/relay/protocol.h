/* An emulated program's OpenCL calls are made by a native one. The two map one file at one address,
 * and wake each other through a socket. */
#ifndef CONVC_TESTS_RELAY_PROTOCOL_H
#define CONVC_TESTS_RELAY_PROTOCOL_H

#include <stdint.h>
#include <sys/mman.h>

enum { RELAY_BYTES = 1 << 28, RELAY_ARGUMENTS = 10, RELAY_MEMORY_FILE = 100, RELAY_SOCKET = 101 };

typedef struct relay_call {
  char function[64];
  int64_t arguments[RELAY_ARGUMENTS], result;
  char data[];
} relay_call;

static inline relay_call* relay_map(void) {
  void* const wanted = (void*)0x200000000000;
  void* mapped =
      mmap(wanted, RELAY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, RELAY_MEMORY_FILE, 0);
  return mapped == wanted ? mapped : 0;
}

#endif
