/* snprintf for Windows, with the conversions that the runtime's messages have: %s, %d, %u and %x,
 * a width that is filled with zeros, a precision for %s, and the sizes z and ll. */
#include <stdarg.h>

#include "../runtime.h"

typedef struct printed_text {
  char* bytes;
  size_t size, length;
} printed_text;

static void put(printed_text* text, char character) {
  if (++text->length < text->size) text->bytes[text->length - 1] = character;
}

static void put_number(printed_text* text, unsigned long long value, unsigned base, size_t width) {
  if (value >= base || width > 1) put_number(text, value / base, base, width ? width - 1 : 0);
  put(text, "0123456789abcdef"[value % base]);
}

static size_t read_number(const char** format) {
  size_t number = 0;
  for (; **format >= '0' && **format <= '9'; ++*format) number = number * 10 + (**format - '0');
  return number;
}

CONVC_RT_SHARED int convc_rt_print_list(char* bytes, size_t size, const char* format,
                                        va_list arguments) {
  printed_text text = {bytes, size, 0};
  for (; *format; ++format) {
    if (*format != '%' || *++format == '%') {
      put(&text, *format);
      continue;
    }
    const size_t width = read_number(&format);
    size_t precision = *format == '.' ? (++format, read_number(&format)) : SIZE_MAX;
    const int is_wide = *format == 'z' || *format == 'l';
    while (*format == 'z' || *format == 'l') ++format;
    if (*format == 's') {
      for (const char* part = va_arg(arguments, const char*); precision > 0 && *part; --precision)
        put(&text, *part++);
    } else if (*format == 'd') {
      const long long value = is_wide ? va_arg(arguments, long long) : va_arg(arguments, int);
      if (value < 0) put(&text, '-');
      put_number(&text, value < 0 ? -(unsigned long long)value : (unsigned long long)value, 10,
                 width);
    } else {
      put_number(&text,
                 is_wide ? va_arg(arguments, unsigned long long) : va_arg(arguments, unsigned),
                 *format == 'x' ? 16 : 10, width);
    }
  }
  if (size > 0) bytes[text.length < size ? text.length : size - 1] = '\0';
  return (int)text.length;
}

CONVC_RT_SHARED int convc_rt_print(char* bytes, size_t size, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = convc_rt_print_list(bytes, size, format, arguments);
  va_end(arguments);
  return length;
}
