/* Sessions, the only part of the runtime that allocates. Every library carries them, under the same
 * names in every release, so they use nothing of a model but its public description. */
#include "convc/session.h"

#include <stdlib.h>

#include "../model.h"

/* The outputs are followed by their capacities, and then by room for the shapes of a run. */
static size_t* capacities_of(const convc_session* session) {
  return (size_t*)(void*)(session->outputs + session->model->output_count);
}

static convc_status reserve(const convc_session* session, void** memory, size_t* capacity,
                            size_t size) {
  if (size <= *capacity) return CONVC_OK;
  free(*memory);
  *memory = malloc(size);
  *capacity = *memory ? size : 0;
  convc_rt_prefer_large_pages(*memory, *capacity);
  return *memory ? CONVC_OK
                 : convc_rt_fail_in(session->model->name, CONVC_ERROR_OUT_OF_MEMORY,
                                    "cannot allocate %zu bytes", size);
}

CONVC_RT_COMMON convc_status convc_create_session_from(convc_session* session,
                                                       const convc_model* model,
                                                       const void* weights, size_t weights_size) {
  const convc_session empty = {model, {NULL, 0, 0, NULL, NULL}, NULL, NULL};
  if (session) *session = empty;
  if (!session || !model)
    return convc_rt_fail_in("convc", CONVC_ERROR_NULL_POINTER, "the session or its model is null");
  const size_t count = (size_t)model->output_count;
  session->outputs =
      (convc_array*)calloc(1, count * (sizeof(convc_array) + sizeof(uint64_t)) +
                                  (count + (size_t)model->input_count) * sizeof(convc_dims));
  if (!session->outputs)
    return convc_rt_fail_in(model->name, CONVC_ERROR_OUT_OF_MEMORY, "cannot allocate a session");
  size_t size = 0;
  convc_status status = reserve(session, &session->prepared, &size, model->prepared_size());
  if (status != CONVC_OK) return status;
  status = weights ? model->prepare_from(weights, weights_size, session->prepared, size)
                   : model->prepare(session->prepared, size);
  if (status != CONVC_OK) convc_destroy_session(session);
  return status;
}

CONVC_RT_COMMON convc_status convc_create_session(convc_session* session,
                                                  const convc_model* model) {
  return convc_create_session_from(session, model, NULL, 0);
}

CONVC_RT_COMMON convc_status convc_run_session(convc_session* session, const convc_array* inputs) {
  if (!session || !session->prepared || (!inputs && session->model->input_count > 0)) {
    return convc_rt_fail_in("convc", CONVC_ERROR_NULL_POINTER,
                            "the session was not created, or its inputs are null");
  }
  const convc_model* model = session->model;
  convc_dims* input_dims =
      (convc_dims*)(void*)((uint64_t*)(void*)capacities_of(session) + model->output_count);
  convc_dims* output_dims = input_dims + model->input_count;
  for (int i = 0; i < model->input_count; ++i) input_dims[i] = inputs[i].dims;
  convc_status status = model->output_shapes(input_dims, output_dims);
  for (int i = 0; status == CONVC_OK && i < model->output_count; ++i) {
    convc_array* output = &session->outputs[i];
    output->dtype = model->outputs[i].dtype;
    output->dims = output_dims[i];
    status = reserve(session, &output->data, &capacities_of(session)[i], convc_array_bytes(output));
  }
  convc_context* context = &session->context;
  if (status != CONVC_OK) return status;
  /* A refused run writes nothing, and trying takes less time than asking for the size. */
  if (context->workspace) {
    status = model->run(context, session->prepared, inputs, session->outputs);
    if (status != CONVC_ERROR_BUFFER_TOO_SMALL) return status;
  }
  status = reserve(session, &context->workspace, &context->workspace_size,
                   model->workspace_size(input_dims, context->threads));
  return status == CONVC_OK ? model->run(context, session->prepared, inputs, session->outputs)
                            : status;
}

CONVC_RT_COMMON void convc_destroy_session(convc_session* session) {
  if (!session) return;
  for (int i = 0; session->outputs && i < session->model->output_count; ++i)
    free(session->outputs[i].data);
  free(session->outputs);
  free(session->prepared);
  free(session->context.workspace);
  session->outputs = NULL;
  session->prepared = session->context.workspace = NULL;
  session->context.workspace_size = 0;
}
