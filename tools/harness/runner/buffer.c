#include "buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Wide enough to catch an access that is a whole row out. */
#define GUARD_SIZE ((size_t)4 << 20)
#define MOST_BUFFERS 16384

static buffer buffers[MOST_BUFFERS];
static int buffer_count;

static void explain_fault(uintptr_t address) {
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
}

/* Each system's guarded pages, and its word of an access to the guards. */
#if defined(_WIN32)
#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <windows.h>

#define allocate_lines(size) _aligned_malloc(size, 64)
#define free_lines _aligned_free

static size_t page_size(void) {
  return 4096;
}

static unsigned char* map_between_guards(size_t size) {
  unsigned char* all = VirtualAlloc(NULL, size + 2 * GUARD_SIZE, MEM_RESERVE, PAGE_NOACCESS);
  return all ? VirtualAlloc(all + GUARD_SIZE, size, MEM_COMMIT, PAGE_READWRITE) : NULL;
}

static void unmap_with_guards(unsigned char* region, size_t size) {
  (void)size;
  VirtualFree(region - GUARD_SIZE, 0, MEM_RELEASE);
}

static int forbid_writes(unsigned char* region, size_t size) {
  DWORD before;
  return VirtualProtect(region, size, PAGE_READONLY, &before);
}

static LONG WINAPI on_fault(EXCEPTION_POINTERS* exception) {
  const EXCEPTION_RECORD* record = exception->ExceptionRecord;
  if (record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION)
    explain_fault(record->ExceptionInformation[1]);
  fail("the kernel crashed with exception %#lx", record->ExceptionCode);
}

void report_faults(void) {
  for (int file = 0; file < 3; ++file) _setmode(file, _O_BINARY);
  SetUnhandledExceptionFilter(on_fault);
}

#elif defined(__wasm__)
/* WebAssembly cannot protect memory, so only stray writes show: as changes to the poison. */
#define allocate_lines(size) aligned_alloc(64, size)
#define free_lines free

static size_t page_size(void) {
  return 4096;
}

static unsigned char* map_between_guards(size_t size) {
  return allocate_lines(size);
}

static void unmap_with_guards(unsigned char* region, size_t size) {
  (void)size;
  free(region);
}

static int forbid_writes(unsigned char* region, size_t size) {
  (void)region;
  (void)size;
  return 1;
}

void report_faults(void) {}

#else
#include <signal.h>
#include <sys/mman.h>

#define allocate_lines(size) aligned_alloc(64, size)
#define free_lines free

static size_t page_size(void) {
  return (size_t)sysconf(_SC_PAGESIZE);
}

static unsigned char* map_between_guards(size_t size) {
  unsigned char* all =
      mmap(NULL, size + 2 * GUARD_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (all == MAP_FAILED || mprotect(all + GUARD_SIZE, size, PROT_READ | PROT_WRITE) != 0) {
    return NULL;
  }
  return all + GUARD_SIZE;
}

static void unmap_with_guards(unsigned char* region, size_t size) {
  munmap(region - GUARD_SIZE, size + 2 * GUARD_SIZE);
}

static int forbid_writes(unsigned char* region, size_t size) {
  return mprotect(region, size, PROT_READ) == 0;
}

static void on_fault(int number, siginfo_t* info, void* context) {
  (void)context;
  explain_fault((uintptr_t)info->si_addr);
  raise(number);
}

void report_faults(void) {
  const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_RESETHAND};
  sigaction(SIGSEGV, &action, NULL);
}

#endif

void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  fflush(stderr);
  _exit(1);
}

void check(convc_status status) {
  if (status == CONVC_OK) return;
  fprintf(stderr, "%s (status %d)\n", convc_last_error(), (int)status);
  exit(status == CONVC_ERROR_WEIGHT_RANGE || status == CONVC_ERROR_INDEX ||
               status == CONVC_ERROR_SHAPE || status == CONVC_ERROR_LOOP
           ? RUNNER_EXIT_BAD_DATA
           : 1);
}

static size_t round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

buffer* new_buffer(const char* name, size_t size, size_t alignment,
                   enum runner_placement placement) {
  if (buffer_count == MOST_BUFFERS) fail("the runner has too many buffers");
  buffer* memory = &buffers[buffer_count];
  memory->name = name;
  memory->size = size;
  memory->guarded = placement != RUNNER_HEAP;
  memory->region_size = round_up(size + alignment, memory->guarded ? page_size() : 64);
  memory->region = memory->guarded ? map_between_guards(memory->region_size)
                                   : allocate_lines(memory->region_size);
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
  if (memory->guarded && !forbid_writes(memory->region, memory->region_size)) {
    fail("cannot protect the %s", memory->name);
  }
}

int is_poison(const unsigned char* bytes, size_t size) {
  return size == 0 || (bytes[0] == POISON && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static int kept_count;

void keep_buffers(void) {
  kept_count = buffer_count;
}

void release_buffers(void) {
  for (int i = buffer_count - 1; i >= 0; --i) {
    const buffer* memory = &buffers[i];
    const size_t before = (size_t)(memory->data - memory->region);
    if (!is_poison(memory->region, before)) {
      fail("the kernel wrote before the start of the %s", memory->name);
    }
    if (!is_poison(memory->data + memory->size, memory->region_size - before - memory->size)) {
      fail("the kernel wrote past the end of the %s", memory->name);
    }
    if (i < kept_count) continue;
    buffer_count = i;
    if (memory->guarded) {
      unmap_with_guards(memory->region, memory->region_size);
    } else {
      free_lines(memory->region);
    }
  }
}
