/* Memory that shows when a kernel reads or writes outside it. */
#ifndef CONVC_RUNNER_BUFFER_H
#define CONVC_RUNNER_BUFFER_H

#include <stddef.h>

#include "convc/convc.h"
#include "protocol.h"

/* NaN in both float types. */
#define POISON 0xff

typedef struct buffer {
  const char* name;
  unsigned char* data;
  size_t size;
  /* The accessible bytes around `data`. All that are not data hold POISON. */
  unsigned char* region;
  size_t region_size;
  int guarded;
} buffer;

__attribute__((noreturn, format(printf, 1, 2))) void fail(const char* format, ...);

/* Exits with the library's message unless the status is CONVC_OK. */
void check(convc_status status);

/* Starts full of POISON. Lives until release_buffers(). */
buffer* new_buffer(const char* name, size_t size, size_t alignment,
                   enum runner_placement placement);
void make_read_only(const buffer* memory);
int is_poison(const unsigned char* bytes, size_t size);

/* Fails if anything was written beside a buffer, and frees all but the kept ones. */
void release_buffers(void);
/* The buffers that exist now last until the program ends. */
void keep_buffers(void);

/* Makes a stray access fail with the name of the buffer beside it. Call it before any input or
 * output, since on Windows it also makes those binary. */
void report_faults(void);

#endif
