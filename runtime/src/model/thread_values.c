/* What a thread's runs share. Like last_error.h, this keeps its names and sizes in every release.
 */
#include "../model.h"

#ifdef _WIN32
__attribute__((noinline)) CONVC_RT_COMMON convc_thread_values* convc_values_of_thread(void) {
  static __thread convc_thread_values values = {1, 0};
  return &values;
}
#else
__attribute__((weak)) __thread convc_thread_values convc_own_thread_values = {1, 0};

CONVC_RT_COMMON convc_thread_values* convc_values_of_thread(void) {
  return &convc_own_thread_values;
}
#endif

CONVC_RT_COMMON size_t convc_needed_workspace(void) {
  return convc_values_of_thread()->needed_workspace;
}

CONVC_RT_COMMON void convc_set_seed(uint64_t seed) {
  convc_values_of_thread()->seed = seed;
}
