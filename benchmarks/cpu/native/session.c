/* A session on its own thread pool, which is header-only and so out of Python's reach. */
#include "convc/session.h"

#include "convc/pool.h"

convc_status open_session(convc_session* session, const convc_model* model, int threads) {
  const convc_status status = convc_create_session(session, model);
  if (threads > 1) convc_use_pool(&session->context, convc_create_pool(threads));
  return status;
}

void close_session(convc_session* session) {
  convc_destroy_pool(session->context.pool);
  convc_destroy_session(session);
}
