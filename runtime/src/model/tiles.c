/* Runs a model on overlapping tiles of its input, so that its workspace stays within a limit.
 *
 * All tiles have one size, which leaves the same remainder by the period as the input's does, and
 * each begins at a multiple of the period. So within its halo a tile computes just what the whole
 * would. The workspace holds a copy of one tile's inputs and outputs, the totals of any global
 * pools, and then the model's own. Pools take passes of their own over all tiles, before the one
 * that gives outputs. */
#include "parts.h"

typedef struct tiles {
  const convc_rt_model* model;
  int64_t* computed;
  const convc_rt_tiling* tiling;
  int64_t lengths[CONVC_MAX_RANK], steps[CONVC_MAX_RANK]; /* by cut; a step of 0 does not cut */
  convc_dims dims[CONVC_RT_MOST_TILED_PORTS];             /* of one tile */
} tiles;

CONVC_RT_SHARED convc_rt_model convc_rt_uncut_model(const convc_rt_model* model,
                                                    const convc_rt_tiling* tiling) {
  convc_rt_model uncut = *model;
  uncut.requirement_count = tiling->whole_requirements;
  uncut.arena_size = tiling->zero;
  return uncut;
}

static int64_t tile_length(const tiles* all, int index) {
  const convc_rt_cut* cut = &all->tiling->cuts[index];
  const int64_t step = all->steps[index], whole = all->lengths[index];
  return step == 0 ? whole : step + cut->before + cut->after + whole % cut->period;
}

static int64_t tile_count(const tiles* all, int index) {
  const int64_t step = all->steps[index];
  return step == 0 ? 1 : (all->lengths[index] - tile_length(all, index) + step - 1) / step + 1;
}

static int is_cut(const tiles* all) {
  int64_t steps = 0;
  for (int i = 0; i < all->tiling->cut_count; ++i) steps += all->steps[i];
  return steps > 0;
}

static size_t copy_bytes(const tiles* all, int port) {
  const convc_model* described = all->model->described;
  const int inputs = described->input_count;
  const convc_dtype dtype =
      (port < inputs ? described->inputs[port] : described->outputs[port - inputs]).dtype;
  const size_t bytes = convc_dims_count(&all->dims[port]) * convc_dtype_size(dtype);
  return is_cut(all) ? (bytes / CONVC_RT_ALIGNMENT + 1) * CONVC_RT_ALIGNMENT : 0;
}

static size_t totals_bytes(const tiles* all) {
  const convc_rt_pass pass = convc_rt_new_pass(all->model, all->computed);
  return is_cut(all) ? (size_t)convc_rt_value(&pass, all->tiling->pooled) * sizeof(double) : 0;
}

/* Sets the tile's sizes, and adds its copies to what `inner` gives. It is 0 if the model refuses.
 */
static size_t bytes_with(tiles* all, size_t (*inner)(const convc_dims*, int), int threads) {
  const convc_model* described = all->model->described;
  const int inputs = described->input_count;
  for (int i = 0; i < all->tiling->cut_count; ++i) {
    for (int port = 0; port < inputs; ++port) {
      const int axis = all->tiling->cuts[i].axes[port];
      if (axis >= 0 && all->lengths[i] > 0) all->dims[port].sizes[axis] = tile_length(all, i);
    }
  }
  size_t bytes = inner(all->dims, threads);
  if (bytes == 0 ||
      convc_rt_output_shapes(all->model, all->computed, all->dims, all->dims + inputs))
    return 0;
  for (int port = 0; port < inputs + described->output_count; ++port)
    bytes += copy_bytes(all, port);
  return bytes + totals_bytes(all) + CONVC_RT_ALIGNMENT;
}

static double memory_of(tiles* all) {
  const size_t bytes = bytes_with(all, all->tiling->memory, all->tiling->threads);
  return bytes > 0 ? (double)bytes : 1e30;
}

/* Makes a few more tiles along one cut, all as equal as they can be. Gives 0 if it cannot. */
static int cut_finer(tiles* all, int index) {
  const convc_rt_cut* cut = &all->tiling->cuts[index];
  const int64_t periods = (all->lengths[index] - cut->before - cut->after) / cut->period;
  const int64_t held = all->steps[index] > 0 ? all->steps[index] / cut->period : periods;
  if (held <= 1) return 0;
  const int64_t count = tile_count(all, index) * 9 / 8 + 1, even = (periods + count - 1) / count;
  all->steps[index] = (even < held ? even : held - 1) * cut->period;
  return 1;
}

static double work_along(const tiles* all, int index) {
  return (double)tile_count(all, index) * (double)tile_length(all, index);
}

/* Cuts where that saves the most memory for the least further work, until the rest fits. */
static void choose_tiles(tiles* all, const convc_dims* inputs, size_t pitch) {
  const convc_rt_tiling* tiling = all->tiling;
  const convc_model* described = all->model->described;
  for (int port = 0; port < described->input_count; ++port)
    all->dims[port] = *convc_rt_input_dims(all->model, inputs, pitch, port);
  for (int i = 0; i < tiling->cut_count; ++i) {
    /* Inputs that differ along a cut are left whole. */
    all->steps[i] = 0;
    int is_first = 1;
    for (int port = 0; port < described->input_count; ++port) {
      if (tiling->cuts[i].axes[port] < 0) continue;
      const int64_t length = all->dims[port].sizes[tiling->cuts[i].axes[port]];
      all->lengths[i] = is_first || all->lengths[i] == length ? length : -1;
      is_first = 0;
    }
  }
  /* Where tiles begin shows in the last bits, and each target's memory would place them elsewhere.
   */
  const int is_fixed = all->model->is_reproducible;
  if (!is_fixed && memory_of(all) <= (double)tiling->most_bytes) return;
  for (int i = 0; i < tiling->cut_count; ++i) {
    while (tile_length(all, i) > tiling->cuts[i].longest && cut_finer(all, i)) continue;
  }
  for (double bytes; !is_fixed && (bytes = memory_of(all)) > (double)tiling->most_bytes;) {
    int best = -1;
    double best_gain = 0;
    for (int i = 0; i < tiling->cut_count; ++i) {
      tiles finer = *all;
      if (!cut_finer(&finer, i)) continue;
      const double further = work_along(&finer, i) / work_along(all, i) - 1;
      const double gain = (bytes / memory_of(&finer) - 1) / (further > 1e-3 ? further : 1e-3);
      if (best >= 0 && gain <= best_gain) continue;
      best = i;
      best_gain = gain;
    }
    if (best < 0) return;
    cut_finer(all, best);
  }
}

CONVC_RT_SHARED size_t convc_rt_tiled_workspace_size(const convc_rt_model* model, int64_t* computed,
                                                     const convc_rt_tiling* tiling,
                                                     const convc_dims* inputs, int threads) {
  if (convc_rt_compute_sizes(model, computed, inputs, sizeof *inputs) != CONVC_OK) return 0;
  tiles all = {model, computed, tiling, {0}, {0}, {{0, {0}}}};
  choose_tiles(&all, inputs, sizeof *inputs);
  return bytes_with(&all, tiling->workspace_size, threads);
}

/* Copies an input's part into the tile, or the part of the tile's output that is right out of it.
 */
static void copy_tile(const tiles* all, const int64_t* place, int port, const convc_array* whole,
                      const convc_array* tile) {
  const int is_input = port < all->model->described->input_count;
  const int64_t element = (int64_t)convc_dtype_size(whole->dtype);
  convc_rt_box outer = convc_rt_box_of(whole), inner = convc_rt_box_of(tile);
  convc_dims sizes = tile->dims;
  for (int i = 0; i < all->tiling->cut_count; ++i) {
    const convc_rt_cut* cut = &all->tiling->cuts[i];
    const int axis = cut->axes[port];
    if (axis < 0 || all->steps[i] == 0) continue;
    const int64_t rows = cut->per_period[port], nominal = place[i] * all->steps[i];
    const int is_last = place[i] == tile_count(all, i) - 1;
    const int64_t start =
        (is_last ? all->lengths[i] - tile_length(all, i) : nominal) / cut->period * rows;
    int64_t first = start;
    if (!is_input) {
      if (place[i] > 0) first = (nominal + cut->before) / cut->period * rows;
      const int64_t end = (nominal + cut->before + all->steps[i]) / cut->period * rows;
      const int64_t size = whole->dims.sizes[axis];
      if (first >= size) return;
      sizes.sizes[axis] = (is_last || end > size ? size : end) - first;
    }
    outer.data += first * outer.strides[axis] * element;
    inner.data += (first - start) * inner.strides[axis] * element;
  }
  convc_rt_copy_box(is_input ? inner : outer, is_input ? outer : inner, sizes, (size_t)element);
}

/* Outputs that are all pooled, such as a classifier's, are the same from every tile. */
static int cuts_an_output(const tiles* all) {
  const convc_model* described = all->model->described;
  int cuts = 0;
  for (int i = 0; i < all->tiling->cut_count; ++i) {
    const int* axes = all->tiling->cuts[i].axes + described->input_count;
    for (int port = 0; port < described->output_count; ++port) cuts |= axes[port] >= 0;
  }
  return cuts;
}

static convc_rt_tile tile_at(const tiles* all, const int64_t* place, int pass, double* totals) {
  const int pools = all->tiling->pools[pass];
  convc_rt_tile tile = {{0}, pass, 1, pools > 0 ? pools : -1, NULL};
  tile.totals = totals;
  for (int i = 0; i < all->tiling->cut_count; ++i) {
    const convc_rt_cut* cut = &all->tiling->cuts[i];
    const int64_t more = all->lengths[i] - tile_length(all, i), nominal = place[i] * all->steps[i];
    const int is_last = place[i] == tile_count(all, i) - 1;
    const int64_t first = (nominal + cut->before - (is_last ? more : nominal)) / cut->period;
    int32_t* window = tile.window + 3 * (size_t)i;
    window[0] = place[i] > 0 ? (int32_t)first : 0;
    window[1] = is_last ? INT32_MAX : (int32_t)(first + all->steps[i] / cut->period);
    window[2] = (int32_t)more;
    tile.is_first &= place[i] == 0;
  }
  return tile;
}

CONVC_RT_SHARED convc_status convc_rt_run_tiles(const convc_rt_model* model, int64_t* computed,
                                                const convc_rt_tiling* tiling,
                                                const convc_context* context, const void* prepared,
                                                const convc_array* inputs, convc_array* outputs,
                                                const convc_observer* observer) {
  const convc_model* described = model->described;
  const int input_count = described->input_count, ports = input_count + described->output_count;
  /* The model itself says what is missing. */
  if (!context || !context->workspace || !inputs || !outputs)
    return tiling->run(context, prepared, inputs, outputs, observer, NULL);
  const convc_rt_pass pass = {model, NULL, computed, 1, NULL, NULL, inputs, outputs, NULL, NULL};
  convc_status status = convc_rt_accept_arrays(&pass);
  if (status != CONVC_OK) return status;
  tiles all = {model, computed, tiling, {0}, {0}, {{0, {0}}}};
  choose_tiles(&all, &inputs->dims, sizeof *inputs);
  if (!is_cut(&all)) return tiling->run(context, prepared, inputs, outputs, observer, NULL);
  const size_t needed =
      bytes_with(&all, tiling->workspace_size, context->parallel_for ? context->threads : 1);
  if (needed == 0) return CONVC_ERROR_SHAPE;
  if (context->workspace_size < needed) {
    return convc_rt_fail(described->name, CONVC_ERROR_BUFFER_TOO_SMALL,
                         "workspace has %zu bytes, but the model needs %zu for these sizes",
                         context->workspace_size, needed);
  }

  convc_array copies[CONVC_RT_MOST_TILED_PORTS];
  size_t used = -(uintptr_t)context->workspace % CONVC_RT_ALIGNMENT;
  for (int port = 0; port < ports; used += copy_bytes(&all, port++)) {
    copies[port].data = (uint8_t*)context->workspace + used;
    copies[port].dtype = (port < input_count ? inputs[port] : outputs[port - input_count]).dtype;
    copies[port].dims = all.dims[port];
  }
  double* totals = (double*)(void*)((uint8_t*)context->workspace + used);
  used += totals_bytes(&all);
  convc_context rest = *context;
  rest.workspace = (uint8_t*)context->workspace + used;
  rest.workspace_size -= used;
  int64_t place[CONVC_MAX_RANK] = {0};
  for (int round = 0, cut = 0; cut >= 0;) {
    const int gives_outputs = tiling->pools[round] == 0;
    convc_rt_tile tile = tile_at(&all, place, round, totals);
    for (int port = 0; port < input_count; ++port)
      copy_tile(&all, place, port, &inputs[port], &copies[port]);
    status = tiling->run(&rest, prepared, copies, copies + input_count, observer, &tile);
    if (status != CONVC_OK) return status;
    for (int port = input_count; port < ports && gives_outputs; ++port)
      copy_tile(&all, place, port, &outputs[port - input_count], &copies[port]);
    if (gives_outputs && !cuts_an_output(&all)) break;
    for (cut = tiling->cut_count - 1; cut >= 0 && ++place[cut] == tile_count(&all, cut); --cut)
      place[cut] = 0;
    if (cut >= 0 || gives_outputs) continue;
    ++round;
    cut = 0;
  }
  return CONVC_OK;
}
