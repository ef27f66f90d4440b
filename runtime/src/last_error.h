/* These definitions keep their names and sizes in every release, since all libraries share them.
 * In an archive they are an object of their own, so that a linker takes it from only one. */
#include "runtime.h"

#ifdef _WIN32
__attribute__((noinline)) CONVC_RT_COMMON const char* convc_last_error(void) {
  static __thread char message[CONVC_RT_MESSAGE_SIZE];
  return message;
}
#else
__attribute__((weak)) __thread char convc_error_message[CONVC_RT_MESSAGE_SIZE];

CONVC_RT_COMMON const char* convc_last_error(void) {
  return convc_error_message;
}
#endif
