/* A model's door: checks every argument once, then runs its groups in turn.
 *
 * The workspace holds the arena, and then what the group in progress needs for each thread. */
#include <string.h>

#include "../model.h"

static size_t workspace_bytes(const convc_rt_pass* pass) {
  size_t most = 0;
  for (int i = 0; i < pass->model->group_count; ++i) {
    const convc_rt_group* group = &pass->variant->groups[i];
    const convc_rt_step* step = &pass->variant->steps[group->first];
    const size_t bytes = group->end - group->first > 1
                             ? (size_t)pass->threads * convc_rt_strip_bytes(pass, group)
                             : convc_rt_step_bytes(step, pass->threads);
    if (bytes > most) most = bytes;
  }
  const uint64_t all =
      CONVC_RT_ALIGNMENT + (uint64_t)convc_rt_value(pass, pass->model->arena_size) + most;
  return all == (size_t)all ? (size_t)all : SIZE_MAX;
}

CONVC_RT_SHARED size_t convc_rt_cpu_workspace_size(const convc_rt_model* model, int64_t* computed,
                                                   const convc_dims* inputs, int threads) {
  convc_rt_pass pass = convc_rt_new_pass(model, computed);
  if (convc_rt_find_variant(model, &pass.variant) != CONVC_OK ||
      convc_rt_compute_sizes(model, computed, inputs, sizeof *inputs) != CONVC_OK) {
    return 0;
  }
  /* A context with threads but no parallel_for runs on one. */
  const size_t alone = workspace_bytes(&pass);
  if (threads <= 1) return alone;
  pass.threads = threads;
  const size_t together = workspace_bytes(&pass);
  return together > alone ? together : alone;
}

CONVC_RT_SHARED size_t convc_rt_cpu_memory(const convc_rt_model* model, int64_t* computed,
                                           const convc_dims* inputs, int threads) {
  return convc_rt_cpu_workspace_size(model, computed, inputs, threads);
}

static convc_status check_workspace(const convc_rt_pass* pass, const convc_context* context) {
  const char* name = pass->model->described->name;
  if (!context->workspace)
    return convc_rt_fail(name, CONVC_ERROR_NULL_POINTER, "workspace is null");
  const size_t needed = workspace_bytes(pass);
  if (context->workspace_size >= needed) return CONVC_OK;
  return convc_rt_fail(
      name, CONVC_ERROR_BUFFER_TOO_SMALL,
      "workspace has %zu bytes, but the model needs %zu for these sizes and %d threads",
      context->workspace_size, needed, pass->threads);
}

static void call_routine(const convc_rt_pass* pass, int index) {
  const convc_rt_step* step = &pass->variant->steps[index];
  const convc_observer* observer = pass->observer;
  convc_part parts[CONVC_RT_MOST_ROUTINE_PARTS];
  memset(parts, 0, sizeof parts);
  if (observer && observer->before) observer->before(observer->user, index);
  for (int i = 0; i <= step->read_count; ++i)
    convc_rt_locate(pass, &pass->variant->accesses[step->first_access + i], NULL, &parts[i]);
  convc_rt_run_routine(step, parts, pass->tile);
  if (observer && observer->after) observer->after(observer->user, index, &parts[step->read_count]);
}

CONVC_RT_SHARED convc_status convc_rt_run_checked_step(const convc_rt_pass* pass, int index,
                                                       convc_rt_worker* worker,
                                                       const convc_rt_band* band) {
  const convc_rt_step* step = &pass->variant->steps[index];
  if (step->routine >= 0) call_routine(pass, index);
  if (step->run && convc_rt_run_step(pass, index, worker, band) != 0) {
    return convc_rt_fail(pass->model->described->name, CONVC_ERROR_WEIGHT_RANGE,
                         "step %d: a ConvTranspose's weights that come at run time must be finite",
                         index);
  }
  if (!step->indexer) return CONVC_OK;
  convc_part written;
  convc_rt_locate(pass, &pass->variant->accesses[step->first_access + step->read_count], band,
                  &written);
  return convc_rt_check_indices(pass, step, &written);
}

static convc_status pass_mark(const convc_rt_pass* pass, const convc_context* context, int* group) {
  const convc_rt_step* step = &pass->variant->steps[pass->variant->groups[*group].first];
  convc_part read;
  read.data = NULL;
  if (step->read_count > 0)
    convc_rt_locate(pass, &pass->variant->accesses[step->first_access], NULL, &read);
  convc_status status = convc_rt_take_mark(pass, (const int32_t*)read.data, group);
  const convc_rt_mark* passed = convc_rt_mark_of(pass, *group);
  if (status != CONVC_OK || !(passed->resizes || passed->is_last)) return status;
  if (passed->resizes) status = check_workspace(pass, context);
  if (status != CONVC_OK || passed->is_last) {
    const convc_status of_outputs = convc_rt_size_outputs(pass);
    if (status == CONVC_OK) status = of_outputs;
  }
  if (status != CONVC_OK) convc_values_of_thread()->needed_workspace = workspace_bytes(pass);
  return status;
}

CONVC_RT_SHARED convc_status convc_rt_cpu_run(const convc_rt_model* model, int64_t* computed,
                                              const convc_context* context, const void* prepared,
                                              const convc_array* inputs, convc_array* outputs,
                                              const convc_observer* observer, convc_rt_tile* tile) {
  const char* name = model->described->name;
  if (!context) return convc_rt_fail(name, CONVC_ERROR_NULL_POINTER, "context is null");
  if (context->threads < 0)
    return convc_rt_fail(name, CONVC_ERROR_ARGUMENT, "the context has %d threads",
                         context->threads);
  const int threads = convc_rt_threads(context);
  convc_rt_pass pass = {model, NULL,   computed, threads,  NULL,
                        NULL,  inputs, outputs,  observer, tile};
  convc_status status = convc_rt_find_variant(model, &pass.variant);
  if (status == CONVC_OK) status = convc_rt_open_prepared(model, prepared, &pass.packed);
  if (status == CONVC_OK) status = convc_rt_accept_arrays(&pass);
  if (status == CONVC_OK) status = check_workspace(&pass, context);
  if (status != CONVC_OK) return status;

  pass.arena = convc_rt_aligned(context->workspace);
  convc_rt_worker worker = {pass.arena + convc_rt_value(&pass, model->arena_size), context, 0,
                            NULL};
  const uint64_t mode = convc_rt_enter_float_mode(model, 0);
  for (int i = 0; i < model->group_count && status == CONVC_OK; ++i) {
    const convc_rt_group* group = &pass.variant->groups[i];
    if (group->end - group->first > 1) {
      convc_rt_run_bands(&pass, group, &worker);
    } else if (pass.variant->steps[group->first].mark >= 0) {
      status = pass_mark(&pass, context, &i);
      if (status == CONVC_OK)
        worker.scratch = pass.arena + convc_rt_value(&pass, model->arena_size);
    } else {
      status = convc_rt_run_checked_step(&pass, group->first, &worker, NULL);
      if (tile && tile->pools_left == 0) break;
    }
  }
  convc_rt_swap_float_mode(mode);
  return status;
}
