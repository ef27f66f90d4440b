/* Loops, branches and sizes that depend on the data, for the drivers of CPUs and devices alike. */
#include "../model.h"

CONVC_RT_SHARED const convc_rt_mark* convc_rt_mark_of(const convc_rt_pass* pass, int group) {
  return &pass->model->marks[pass->variant->steps[pass->variant->groups[group].first].mark];
}

CONVC_RT_SHARED void convc_rt_set_symbols(const convc_rt_pass* pass, const convc_rt_mark* mark,
                                          const int32_t* numbers) {
  for (int i = 0; i < mark->symbol_count; ++i) pass->computed[mark->symbols[i]] = numbers[i];
  for (int i = 0; i < mark->dependent_count; ++i) {
    const convc_rt_slot slot = mark->dependents[i];
    pass->computed[slot] = convc_rt_calculate(pass, &pass->model->formulas[slot]);
  }
}

/* Goes on after the loop's beginning or its end. */
static convc_status steer(const convc_rt_pass* pass, const int32_t* goes_on, int* group) {
  const convc_rt_mark* mark = convc_rt_mark_of(pass, *group);
  const int is_end = mark->kind == CONVC_RT_END;
  const int begin = is_end ? mark->partner : *group, end = is_end ? *group : mark->partner;
  const int32_t done = is_end ? (int32_t)pass->computed[mark->symbols[0]] + 1 : 0;
  const int64_t trips = convc_rt_value(pass, convc_rt_mark_of(pass, begin)->trips);
  const int may_stop = pass->variant->steps[pass->variant->groups[end].first].read_count > 0;
  const int repeats = done < trips && (!goes_on || *goes_on);
  if (repeats && (may_stop ? done : trips - 1) >= CONVC_RT_MOST_TRIPS) {
    return convc_rt_fail(pass->model->described->name, CONVC_ERROR_LOOP,
                         "%.2048s: its loop passes the limit of 2^24 trips", mark->node);
  }
  convc_rt_set_symbols(pass, mark, &done);
  *group = repeats ? begin : end;
  return CONVC_OK;
}

CONVC_RT_SHARED convc_status convc_rt_take_mark(const convc_rt_pass* pass, const int32_t* numbers,
                                                int* group) {
  const convc_rt_mark* mark = convc_rt_mark_of(pass, *group);
  if (mark->kind == CONVC_RT_READ) convc_rt_set_symbols(pass, mark, numbers);
  if (mark->kind == CONVC_RT_TILE && pass->tile)
    convc_rt_set_symbols(pass, mark, pass->tile->window);
  const convc_status status = mark->kind <= CONVC_RT_END ? steer(pass, numbers, group) : CONVC_OK;
  if (status != CONVC_OK) return status;
  mark = convc_rt_mark_of(pass, *group);
  return convc_rt_check_each(pass, mark->requirements, mark->requirement_count, "with this data",
                             "", "");
}
