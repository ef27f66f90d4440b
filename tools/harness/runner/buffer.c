#include "buffer.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Wide enough to catch an access that is a whole row out. */
#define GUARD_SIZE ((size_t)4 << 20)
#define MOST_BUFFERS 16384

static buffer buffers[MOST_BUFFERS];
static int buffer_count;

void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  _exit(1);
}

void check(convc_status status) {
  if (status == CONVC_OK) return;
  fprintf(stderr, "%s (status %d)\n", convc_last_error(), (int)status);
  exit(status == CONVC_ERROR_WEIGHT_RANGE ? RUNNER_EXIT_BAD_DATA : 1);
}

static size_t round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

static unsigned char* map_between_guards(size_t size) {
  unsigned char* all =
      mmap(NULL, size + 2 * GUARD_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (all == MAP_FAILED || mprotect(all + GUARD_SIZE, size, PROT_READ | PROT_WRITE) != 0) {
    return NULL;
  }
  return all + GUARD_SIZE;
}

buffer* new_buffer(const char* name, size_t size, size_t alignment,
                   enum runner_placement placement) {
  if (buffer_count == MOST_BUFFERS) fail("the runner has too many buffers");
  buffer* memory = &buffers[buffer_count];
  memory->name = name;
  memory->size = size;
  memory->guarded = placement != RUNNER_HEAP;
  memory->region_size =
      round_up(size + alignment, memory->guarded ? (size_t)sysconf(_SC_PAGESIZE) : 64);
  memory->region = memory->guarded ? map_between_guards(memory->region_size)
                                   : aligned_alloc(64, memory->region_size);
  if (memory->region == NULL) fail("cannot allocate %zu bytes for the %s", size, name);
  memset(memory->region, POISON, memory->region_size);
  memory->data = memory->region;
  if (placement == RUNNER_MISALIGNED) memory->data += alignment;
  if (placement == RUNNER_GUARD_AFTER) {
    memory->data += memory->region_size - round_up(size, alignment);
  }
  ++buffer_count;
  return memory;
}

void make_read_only(const buffer* memory) {
  if (memory->guarded && mprotect(memory->region, memory->region_size, PROT_READ) != 0) {
    fail("cannot protect the %s", memory->name);
  }
}

int is_poison(const unsigned char* bytes, size_t size) {
  return size == 0 || (bytes[0] == POISON && memcmp(bytes, bytes + 1, size - 1) == 0);
}

void release_buffers(void) {
  while (buffer_count > 0) {
    const buffer* memory = &buffers[--buffer_count];
    const size_t before = (size_t)(memory->data - memory->region);
    if (!is_poison(memory->region, before)) {
      fail("the kernel wrote before the start of the %s", memory->name);
    }
    if (!is_poison(memory->data + memory->size, memory->region_size - before - memory->size)) {
      fail("the kernel wrote past the end of the %s", memory->name);
    }
    if (memory->guarded) {
      munmap(memory->region - GUARD_SIZE, memory->region_size + 2 * GUARD_SIZE);
    } else {
      free(memory->region);
    }
  }
}

static void on_fault(int number, siginfo_t* info, void* context) {
  const uintptr_t address = (uintptr_t)info->si_addr;
  (void)context;
  for (int i = 0; i < buffer_count; ++i) {
    const buffer* memory = &buffers[i];
    const uintptr_t first = (uintptr_t)memory->region - GUARD_SIZE;
    if (!memory->guarded || address - first >= memory->region_size + 2 * GUARD_SIZE) continue;
    const intptr_t offset = (intptr_t)(address - (uintptr_t)memory->data);
    if ((size_t)offset < memory->size) fail("the kernel wrote to the %s", memory->name);
    fail("the kernel touched memory %s the %s: byte %ld of %zu",
         offset < 0 ? "before the start of" : "past the end of", memory->name, (long)offset,
         memory->size);
  }
  raise(number);
}

void report_faults(void) {
  struct sigaction action;
  memset(&action, 0, sizeof action);
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  sigaction(SIGSEGV, &action, NULL);
}
