/* The message behind each failed status. */
#include <stdarg.h>
#include <stdio.h>

#include "last_error.h"
#include "layer.h"

static void write_message(const char* name, const char* format, va_list arguments) {
  /* Not by the array's name, since compilers differ in how they keep a thread's variables. */
  char* message = (char*)convc_last_error();
  const int prefix = snprintf(message, CONVC_RT_MESSAGE_SIZE, "%.256s: ", name);
  vsnprintf(message + prefix, (size_t)(CONVC_RT_MESSAGE_SIZE - prefix), format, arguments);
}

CONVC_RT_SHARED convc_status convc_rt_fail_in(const char* name, convc_status status,
                                              const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_message(name, format, arguments);
  va_end(arguments);
  return status;
}

CONVC_RT_SHARED convc_status convc_rt_fail(const convc_rt_layer* layer, convc_status status,
                                           const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_message(layer ? layer->kernel->name : "convc", format, arguments);
  va_end(arguments);
  return status;
}

CONVC_RT_SHARED const char* convc_rt_dtype_name(convc_dtype dtype) {
  static const char* const names[] = {"f32", "f16", "u8", "s8", "s32", "s64", "bool", "f64"};
  return dtype >= CONVC_F32 && dtype <= CONVC_F64 ? names[dtype - CONVC_F32] : "an unknown type";
}

/* Only builds with assertions call this. */
CONVC_RT_SHARED int convc_rt_failed_check(const char* check) {
  return (int)convc_rt_fail(NULL, CONVC_ERROR_ARGUMENT, "the schedule failed Halide's check %s",
                            check);
}
