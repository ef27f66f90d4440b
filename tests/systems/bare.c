/* Uses two libraries of test_linked.py and no header of a C library, so it builds for any system.
 * Returns 42 if all is right. */
#include "convc/session.h"

const convc_model* joiner_model(void);
const convc_kernel* dots_kernel(void);

static int begins(const char* text, const char* start) {
  while (*start && *text == *start) ++text, ++start;
  return !*start;
}

int check_both(void) {
  float a[2] = {1, 4}, b[1] = {7};
  convc_array inputs[2] = {{a, CONVC_F32, {3, {1, 2, 1}}}, {b, CONVC_F32, {3, {1, 1, 1}}}};
  convc_session session;
  if (convc_create_session(&session, joiner_model()) || convc_run_session(&session, inputs))
    return 1;
  if (*(const float*)session.outputs[0].data != 741) return 2;
  convc_destroy_session(&session);
  if (joiner_model()->prepare(a, 3) == CONVC_OK ||
      !begins(convc_last_error(), "joiner: the memory to prepare has 3 bytes")) {
    return 3;
  }
  if (dots_kernel()->check_packed(NULL, 0) == CONVC_OK) return 4;
  return begins(convc_last_error(), "dots: packed is null") ? 42 : 5;
}

#ifdef _MSC_VER
/* What Microsoft's start-up code would define. The linker sorts the threads' variables between
 * these two marks. */
int _fltused;
unsigned _tls_index;
__attribute__((section(".tls"))) char first_of_thread = 0;
__attribute__((section(".tls$ZZZ"))) char last_of_thread = 0;
const void* const _tls_used[5] = {&first_of_thread, &last_of_thread, &_tls_index};
#endif
