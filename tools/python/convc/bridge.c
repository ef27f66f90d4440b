/* What Python calls in a compiled model's shared library. MODEL is the model's NAME_model.
 * Users store such libraries, so a change here needs a new BRIDGE_VERSION in _library.py. */
#include "convc/pool.h"
#include "convc/session.h"

const convc_model* MODEL(void);

/* All that one run at a time needs of its own. */
typedef struct convc_bridge_lane {
  convc_context context;
  convc_pool* pool;
} convc_bridge_lane;

const convc_model* convc_bridge_model(void) {
  return MODEL();
}

void convc_bridge_release(void* prepared) {
  convc_release_prepared(MODEL(), prepared);
}

convc_bridge_lane* convc_bridge_create_lane(int threads) {
  convc_bridge_lane* lane = calloc(1, sizeof *lane);
  if (lane) lane->pool = convc_create_pool(threads);
  if (!lane || !lane->pool) {
    free(lane);
    return NULL;
  }
  convc_use_pool(&lane->context, lane->pool);
  return lane;
}

void convc_bridge_destroy_lane(convc_bridge_lane* lane) {
  convc_destroy_pool(lane->pool);
  free(lane);
}

convc_status convc_bridge_run(convc_bridge_lane* lane, void* workspace, size_t workspace_size,
                              const void* prepared, const convc_array* inputs,
                              convc_array* outputs) {
  lane->context.workspace = workspace;
  lane->context.workspace_size = workspace_size;
  return MODEL()->run(&lane->context, prepared, inputs, outputs);
}
