/* Runs a model on input that is still arriving. C99, usable from C++.
 *
 * For a model named m that was compiled with --stream, its header also declares:
 *
 *   size_t       m_state_size(void);
 *   convc_status m_reset(state, size);
 *   convc_status m_next_shapes(state, steps, output_dims);
 *   convc_status m_push(context, prepared, state, inputs, outputs);
 *   convc_status m_finish(context, prepared, state, inputs, outputs);
 *
 * A push takes any number of steps along the inputs' last axis, and gives every step of the outputs
 * whose inputs have all arrived. m_finish gives the rest, with the padding at the end, and resets
 * the state. It reads only the inputs that are not streamed, and takes NULL if there are none.
 *
 * Along its streamed axis, each output's size says on entry how much room there is, and on return
 * how many steps were written, densely. m_next_shapes tells that beforehand. A call that fails
 * changes nothing.
 *
 * Both run on the calling thread, with a workspace of m_workspace_size(NULL, 1) bytes that keeps
 * nothing between calls. They never allocate, lock or call the system. The state is plain bytes,
 * aligned to 8, which you may copy. */
#ifndef CONVC_STREAM_H
#define CONVC_STREAM_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For m_next_shapes: what m_finish would give. */
enum { CONVC_STREAM_END = -1 };

/* One stream's functions as data; see convc_model. */
typedef struct convc_stream {
  size_t (*state_size)(void);
  convc_status (*reset)(void* state, size_t size);
  convc_status (*next_shapes)(const void* state, int64_t steps, convc_dims* outputs);
  convc_status (*push)(const convc_context* context, const void* prepared, void* state,
                       const convc_array* inputs, convc_array* outputs);
  convc_status (*finish)(const convc_context* context, const void* prepared, void* state,
                         const convc_array* inputs, convc_array* outputs);
  /* In steps of input: how many one output depends on, apart from the states of recurrent layers,
   * and how many give no output at the start. */
  int64_t receptive_field, delay;
} convc_stream;

#ifdef __cplusplus
}
#endif

#endif
