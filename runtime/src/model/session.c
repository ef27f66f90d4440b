/* Sessions, the only part of the runtime that allocates. Every library carries them, under the same
 * names in every release, so they use nothing of a model but its public description. */
#include "convc/session.h"

#include <stdlib.h>
#include <string.h>

#include "../model.h"
#include "device_hold.h"

typedef struct session_block {
  void* data;
  size_t size;
  int is_late; /* an output's: a run has changed its dims, so it takes any that give enough room */
} session_block;

/* These follow the outputs in memory. Each lists the inputs, and then the outputs. */
typedef struct session_lists {
  convc_array* arrays;   /* of the run in progress */
  convc_dims* dims;      /* the same again, in the form that the model's functions take */
  session_block* blocks; /* an input's copy, where it needs one, and an output's memory */
} session_lists;

static size_t port_count(const convc_model* model) {
  return (size_t)model->input_count + (size_t)model->output_count;
}

static session_lists lists_of(const convc_session* session) {
  session_lists lists;
  lists.arrays = session->outputs + session->model->output_count;
  lists.dims = (convc_dims*)(void*)(lists.arrays + port_count(session->model));
  lists.blocks = (session_block*)(void*)(lists.dims + port_count(session->model));
  return lists;
}

static convc_status allocate(const convc_session* session, void** memory, size_t size) {
  *memory = malloc(size);
  if (!*memory) {
    return convc_rt_fail(session->model->name, CONVC_ERROR_OUT_OF_MEMORY,
                         "cannot allocate %zu bytes", size);
  }
  convc_rt_prefer_large_pages(*memory, size);
  return CONVC_OK;
}

static convc_status reserve(const convc_session* session, void** memory, size_t* capacity,
                            size_t size) {
  if (size <= *capacity) return CONVC_OK;
  free(*memory);
  const convc_status status = allocate(session, memory, size);
  *capacity = *memory ? size : 0;
  return status;
}

CONVC_RT_COMMON convc_status convc_create_session_from(convc_session* session,
                                                       const convc_model* model,
                                                       const void* weights, size_t weights_size) {
  const convc_session empty = {model, {NULL, 0, 0, NULL, NULL}, NULL, NULL};
  if (session) *session = empty;
  if (!session || !model)
    return convc_rt_fail("convc", CONVC_ERROR_NULL_POINTER, "the session or its model is null");
  session->outputs = (convc_array*)calloc(
      1,
      (size_t)model->output_count * sizeof(convc_array) +
          port_count(model) * (sizeof(convc_array) + sizeof(convc_dims) + sizeof(session_block)));
  if (!session->outputs)
    return convc_rt_fail(model->name, CONVC_ERROR_OUT_OF_MEMORY, "cannot allocate a session");
  size_t size = 0;
  convc_status status = reserve(session, &session->prepared, &size, model->prepared_size());
  if (status == CONVC_OK) {
    /* It holds nothing unless preparing says so. */
    if (model->prepare_opencl) memset(session->prepared, 0, size);
    status = weights ? model->prepare_from(weights, weights_size, session->prepared, size)
                     : model->prepare(session->prepared, size);
  }
  if (status != CONVC_OK) convc_destroy_session(session);
  return status;
}

CONVC_RT_COMMON convc_status convc_create_session(convc_session* session,
                                                  const convc_model* model) {
  return convc_create_session_from(session, model, NULL, 0);
}

/* An output that has outgrown its memory gets new memory. The old stays until the run has
 * succeeded, since an input may lie in it. */
static convc_status place_outputs(const convc_session* session, session_lists lists) {
  const convc_model* model = session->model;
  convc_status status = CONVC_OK;
  for (int i = 0; i < model->output_count; ++i) {
    const int port = model->input_count + i;
    const session_block* block = &lists.blocks[port];
    convc_array* output = &lists.arrays[port];
    if (output->data != block->data) free(output->data);
    output->data = block->data;
    output->dtype = model->outputs[i].dtype;
    output->dims = lists.dims[port];
    if (status == CONVC_OK && convc_array_bytes(output) > block->size) {
      status = allocate(session, &output->data, convc_array_bytes(output));
    } else if (block->is_late) {
      for (int axis = 0; axis < output->dims.rank; ++axis) output->dims.sizes[axis] = 1;
      output->dims.sizes[0] = (int64_t)(block->size / convc_dtype_size(output->dtype));
    }
    lists.dims[port] = output->dims;
  }
  return status;
}

/* Copies each input that the run would write over. Taking turns between two blocks would save the
 * copy, but then an address that the app took from an output would go stale every other run. */
static convc_status set_inputs_apart(const convc_session* session, session_lists lists) {
  const convc_model* model = session->model;
  const convc_array* outputs = lists.arrays + model->input_count;
  for (int i = 0; i < model->input_count; ++i) {
    convc_array* input = &lists.arrays[i];
    /* The model refuses another type, whose size would be wrong here. */
    const size_t bytes = input->dtype == model->inputs[i].dtype ? convc_array_bytes(input) : 0;
    int is_written = 0;
    for (int j = 0; j < model->output_count; ++j)
      is_written |=
          (uintptr_t)input->data - (uintptr_t)outputs[j].data < convc_array_bytes(&outputs[j]);
    if (!is_written || bytes == 0) continue;
    session_block* copy = &lists.blocks[i];
    const convc_status status = reserve(session, &copy->data, &copy->size, bytes);
    if (status != CONVC_OK) return status;
    input->data = memcpy(copy->data, input->data, bytes);
  }
  return CONVC_OK;
}

/* Only a run that the data gives other sizes changes an output's dims. */
static convc_status try_run(convc_session* session, session_lists lists) {
  const convc_model* model = session->model;
  for (size_t port = 0; port < port_count(model); ++port)
    lists.arrays[port].dims = lists.dims[port];
  const convc_status status = model->run(&session->context, session->prepared, lists.arrays,
                                         lists.arrays + model->input_count);
  for (size_t port = (size_t)model->input_count; port < port_count(model); ++port) {
    const convc_dims* dims = &lists.arrays[port].dims;
    lists.blocks[port].is_late |=
        memcmp(dims->sizes, lists.dims[port].sizes, (size_t)dims->rank * sizeof(int64_t)) != 0;
  }
  return status;
}

static convc_status run_in_workspace(convc_session* session, session_lists lists) {
  convc_context* context = &session->context;
  /* A refused run writes nothing, and trying takes less time than asking for the size. */
  convc_status status = context->workspace ? try_run(session, lists) : CONVC_ERROR_BUFFER_TOO_SMALL;
  if (status != CONVC_ERROR_BUFFER_TOO_SMALL) return status;
  const size_t size = session->model->workspace_size(lists.dims, context->threads);
  if (context->workspace && size <= context->workspace_size) return status;
  status = reserve(session, &context->workspace, &context->workspace_size, size);
  return status == CONVC_OK ? try_run(session, lists) : status;
}

/* Keeps the new outputs or the old, and frees the others' memory. */
static void settle_outputs(convc_session* session, session_lists lists, int has_run) {
  for (int i = 0; i < session->model->output_count; ++i) {
    const int port = session->model->input_count + i;
    convc_array* output = &lists.arrays[port];
    session_block* block = &lists.blocks[port];
    if (has_run) session->outputs[i] = *output;
    if (output->data == block->data) continue;
    free(has_run ? block->data : output->data);
    if (has_run) {
      block->data = output->data;
      block->size = convc_dims_count(&lists.dims[port]) * convc_dtype_size(output->dtype);
    }
    output->data = block->data;
  }
}

CONVC_RT_COMMON convc_status convc_run_session(convc_session* session, const convc_array* inputs) {
  if (!session || !session->prepared || (!inputs && session->model->input_count > 0)) {
    return convc_rt_fail("convc", CONVC_ERROR_NULL_POINTER,
                         "the session was not created, or its inputs are null");
  }
  const convc_model* model = session->model;
  const session_lists lists = lists_of(session);
  for (int i = 0; i < model->input_count; ++i) {
    lists.arrays[i] = inputs[i];
    lists.dims[i] = inputs[i].dims;
  }
  convc_status status = model->output_shapes(lists.dims, lists.dims + model->input_count);
  if (status != CONVC_OK) return status;
  /* Each time that the data asks for more room, the run gets further. */
  for (int asks = 1; asks;) {
    status = place_outputs(session, lists);
    if (status == CONVC_OK) status = set_inputs_apart(session, lists);
    if (status == CONVC_OK) status = run_in_workspace(session, lists);
    if (status != CONVC_ERROR_BUFFER_TOO_SMALL) break;
    convc_context* context = &session->context;
    asks = convc_needed_workspace() > context->workspace_size;
    for (size_t port = (size_t)model->input_count; port < port_count(model); ++port) {
      asks |= convc_dims_count(&lists.arrays[port].dims) > convc_dims_count(&lists.dims[port]);
      lists.dims[port] = lists.arrays[port].dims;
    }
    if (reserve(session, &context->workspace, &context->workspace_size, convc_needed_workspace())) {
      status = CONVC_ERROR_OUT_OF_MEMORY;
      break;
    }
  }
  settle_outputs(session, lists, status == CONVC_OK);
  return status;
}

CONVC_RT_COMMON void convc_release_prepared(const convc_model* model, void* prepared) {
  if (!model || !prepared || !model->prepare_opencl) return;
  convc_rt_device_hold hold;
  memcpy(&hold, prepared, sizeof hold);
  memset(prepared, 0, sizeof hold);
  if (hold.release) hold.release(hold.owner);
}

CONVC_RT_COMMON void convc_destroy_session(convc_session* session) {
  if (!session) return;
  for (size_t i = 0; session->outputs && i < port_count(session->model); ++i)
    free(lists_of(session).blocks[i].data);
  free(session->outputs);
  if (session->prepared) convc_release_prepared(session->model, session->prepared);
  free(session->prepared);
  free(session->context.workspace);
  session->outputs = NULL;
  session->prepared = session->context.workspace = NULL;
  session->context.workspace_size = 0;
}
