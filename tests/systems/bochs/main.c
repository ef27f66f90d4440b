/* Runs a model once on a bare processor, and prints each output's bytes in hexadecimal. */
#include <convc/session.h>
#include <stdint.h>
#include <stdlib.h>

const convc_model* model_model(void);
extern const convc_array given_inputs[];

enum { PRINTING_PORT = 0xe9, SHUTDOWN_PORT = 0x8900, HEAP = 1 << 28 };

static void send(uint16_t port, const char* text) {
  for (; *text; ++text) __asm__ volatile("outb %0, %1" : : "a"(*text), "d"(port));
}

void* malloc(size_t size) {
  static uintptr_t next = HEAP;
  next += (size + 63) / 64 * 64;
  return (void*)(next - (size + 63) / 64 * 64); /* NOLINT(performance-no-int-to-ptr) */
}

void* calloc(size_t count, size_t size) {
  return malloc(count * size);
}

void free(void* memory) {
  (void)memory;
}

int madvise(void* memory, size_t size, int advice) {
  (void)memory, (void)size, (void)advice;
  return 0;
}

static void print(const convc_array* output) {
  static const char digits[] = "0123456789abcdef";
  const uint8_t* bytes = output->data;
  send(PRINTING_PORT, "\noutput ");
  for (size_t i = 0; i < convc_dims_count(&output->dims) * convc_dtype_size(output->dtype); ++i)
    send(PRINTING_PORT, (const char[]){digits[bytes[i] / 16], digits[bytes[i] % 16], 0});
}

__attribute__((section(".start"))) void start(void) {
  convc_session session;
  if (convc_create_session(&session, model_model()) || convc_run_session(&session, given_inputs)) {
    send(PRINTING_PORT, convc_last_error());
  } else {
    for (int i = 0; i < session.model->output_count; ++i) print(&session.outputs[i]);
  }
  send(PRINTING_PORT, "\n");
  send(SHUTDOWN_PORT, "Shutdown");
}
