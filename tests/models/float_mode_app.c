/* Runs a model as usual, and again for a caller that rounds upwards and drops denormals. */
#include <stdio.h>
#include <string.h>
#include <xmmintrin.h>

#include "convc/pool.h"
#include "convc/session.h"

const convc_model* model_model(void);

enum { COUNT = 16 * 24 * 24, UPWARDS_WITHOUT_DENORMALS = 0xc040, EXCEPTIONS = 0x3f };

static float values[COUNT];

static int run_into(unsigned char* bytes, convc_pool* pool) {
  const convc_array input = {values, CONVC_F32, model_model()->inputs[0].dims};
  convc_session session;
  if (convc_create_session(&session, model_model())) return 1;
  convc_use_pool(&session.context, pool);
  if (convc_run_session(&session, &input)) return 1;
  memcpy(bytes, session.outputs[0].data, sizeof values);
  convc_destroy_session(&session);
  return 0;
}

int main(void) {
  static unsigned char usual[sizeof values], unusual[sizeof values];
  for (int i = 0; i < COUNT; ++i) values[i] = (float)(i * 7919 % 1000 - 500) * 1e-23F;
  convc_pool* pool = convc_create_pool(2);
  if (run_into(usual, NULL)) return 1;
  const unsigned mode = _mm_getcsr() | UPWARDS_WITHOUT_DENORMALS;
  _mm_setcsr(mode);
  if (run_into(unusual, pool)) return 1;
  printf("%s bits, and %s mode\n", memcmp(usual, unusual, sizeof usual) ? "other" : "equal",
         (_mm_getcsr() | EXCEPTIONS) == (mode | EXCEPTIONS) ? "the same" : "another");
  convc_destroy_pool(pool);
  return 0;
}
