#include "compiler/plan/model_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/plan/model_stages.h"
#include "compiler/plan/targets.h"
#include "core/graph/rewrites.h"
#include "core/graph/softmax.h"
#include "core/support/error.h"
#include "generators/conv/geometry.h"
#include "schedules/schedule.h"

namespace convc {

std::vector<Access*> ModelStep::accesses() {
  std::vector<Access*> all;
  for (Access& read : reads) all.push_back(&read);
  all.push_back(&write);
  if (raw_weights) all.push_back(&*raw_weights);
  return all;
}

bool ModelStep::is_product() const {
  const auto* reduce = node.as<ir::Reduce>();
  if (reduce == nullptr || reduce->reducer != ir::Reducer::Sum || reduce->extents.size() != 1)
    return false;
  const int rank = static_cast<int>(write.shape.size());
  for (int axis = 0; axis < rank; ++axis) {
    const std::vector<int> rows = ir::axes_sharing_factor(reduce->term, axis, rank);
    if (std::any_of(rows.begin(), rows.end(), [&](int row) { return write.shape[row] != 1; }))
      return true;
  }
  return false;
}

ModelPlan plan_model(ir::Graph graph, const std::string& name, const Target& target,
                     const ModelPlanOptions& options) {
  ModelPlanOptions followed = options;
  if (options.is_reproducible) followed.recipe = find_recipe(graph, target, options);
  ModelPlan plan = plan_steps(graph, name, target, followed);
  if (followed.recipe) follow_recipe(*followed.recipe, plan);
  choose_knobs(followed, plan);
  lay_out_arena(plan);
  if (!plan.tiles) return plan;
  plan.tiles->with_limit = [graph = std::move(graph), name, target, options](std::int64_t bytes) {
    ModelPlanOptions other = options;
    other.max_workspace = bytes;
    return plan_model(graph, name, target, other);
  };
  return plan;
}

ModelPlan plan_steps(ir::Graph graph, const std::string& name, const Target& target,
                     const ModelPlanOptions& options) {
  ModelPlan plan{name, target, std::move(graph), {}, {}, {}, {}, {}, {}};
  if (options.is_reproducible) plan.recipe = options.recipe.value_or(Recipe());
  if (options.max_workspace > 0 && !options.stream_chunk)
    plan.open_axes = pool_across_tiles(plan.graph);
  ir::simplify(plan.graph, options.fuses_pads && !options.stream_chunk);
  plan.variants = options.choices ? options.choices->variants : variants_for(plan);
  if (plan.variants.empty())
    throw InputError(
        fmt::format("no schedule of {} has operations, which a model needs", target.name));
  if (options.stream_chunk) {
    if (!platform_of(target).runs_bands) throw InputError("--stream is for CPU targets");
    if (options.max_workspace > 0)
      throw InputError("--stream needs no --max-workspace, since its workspace follows the chunk");
    // A push's time must not depend on the data.
    ModelPlanOptions steady = options;
    steady.skips_zeros = false;
    steady.threads = 1;
    const MemoryLayout layout = place_lines(*options.stream_chunk, plan);
    list_steps(layout, plan);
    choose_formats(steady, plan);
    form_stream(layout, plan);
  } else {
    centre_weights_where_faster(options, plan);
    if (plan.open_axes.empty() && plan.graph.pictures.empty())
      plan.open_axes = open_axes(plan.graph);
    if (options.max_workspace > 0) {
      plan_tiles(options, plan);
      group_for_tiles(options, plan);
    } else {
      if (platform_of(target).runs_bands) ir::shorten_softmax(plan.graph);
      plan.has_fused_steps =
          platform_of(target).fuses_steps &&
          options.fuses_steps.value_or(options.use_bands && options.fixed.empty() &&
                                       options.max_error == 0);
      if (plan.has_fused_steps) suit_layers_to_device(plan.graph);
      const MemoryLayout layout = place_tensors(plan.graph, false);
      list_steps(layout, plan);
      if (plan.has_fused_steps) fuse_steps(layout, plan);
      if (options.use_bands && platform_of(target).runs_bands) gather_attention(plan);
      choose_formats(options, plan);
      form_groups(options, 0, plan);
    }
  }
  const bool is_fast = options.fast_products &&
                       (plan.recipe || find_schedule(plan.variants.back()).has_fast_products());
  for (ModelStep& step : plan.steps)
    step.is_fast =
        is_fast && step.is_product() && step.node.as<ir::Reduce>()->term->type == DType::F32;
  return plan;
}

void set_typical_sizes(const ir::Symbols& typical, ir::Graph& graph) {
  graph.typical = typical;
  for (ir::Node& node : graph.nodes) {
    auto* layer = std::get_if<ir::Convolution>(&node.primitive);
    if (layer == nullptr) continue;
    const auto size = [&](ir::ImageAxis axis) {
      return std::max(
          static_cast<int>(
              image_size(graph.values[layer->input], layer->input_axes, axis).at(typical)),
          1);
    };
    layer->problem = layer->problem.at_size(size(ir::kItems), size(ir::kRows), size(ir::kColumns));
  }
}

RowRule row_rule(const ModelStep& step, const Plan& plan) {
  const Geometry g(step.problem, plan.format);
  const AxisGeometry& axis = step.runs_along_columns() ? g.width : g.height;
  const AxisMap& window = axis.window;
  const WinogradAxis& tiles = axis.winograd;
  // A Winograd tile mixes all its samples, even those that only zero weights meet.
  int reach = 0;
  for (const WinogradAxis::Piece& piece : tiles.pieces)
    reach = std::max(reach, piece.offset + (tiles.taps - 1) * tiles.spacing);
  if (window.shift > 0) reach += tiles.tile * tiles.interleave;
  const auto [first, last] = std::minmax_element(window.origin.begin(), window.origin.end());
  return {window.stride, window.phases, *first * window.phases, (*last + reach) * window.phases};
}

int row_multiple(const ModelStep& step, const Plan& plan) {
  const Schedule& schedule = find_schedule(plan.schedule);
  if (merges_pixels(step.problem, schedule)) return 1;
  const Geometry g(step.problem, plan.format);
  const bool columns = step.runs_along_columns();
  const AxisGeometry& axis = columns ? g.width : g.height;
  const std::array<int, 2> together = schedule.steps_together(step.problem, plan);
  return axis.window.phases * axis.winograd.tile * axis.winograd.interleave *
         together[columns ? 0 : 1];
}

std::int64_t packed_bytes(const Problem& problem, const Plan& plan) {
  const Geometry g(problem, plan.format);
  const auto aligned = [](double bytes) {
    return (static_cast<std::int64_t>(bytes) + 63) / 64 * 64;
  };
  return aligned(g.weight_count() * g.weight_bytes) + aligned(g.term_count() * 4);
}

}  // namespace convc
