// Plans a model whose workspace is limited. It runs on overlapping parts of its input, along each
// open axis on which it is local. See runtime/src/model/tiles.c.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/plan/model_stages.h"
#include "core/support/error.h"
#include "runtime/src/model/parts.h"

namespace convc {
namespace {

// A tile of this many times its halo wastes little.
constexpr int kHalosPerTile = 12;
constexpr double kHarmlessOverlap = 1.1;
// Ranks a plan that does not fit behind all that do.
constexpr double kUnfitting = 1e9;

std::int64_t largest_tensor(const ir::Graph& graph) {
  std::int64_t bytes = 0;
  for (const ir::Node& node : graph.nodes)
    bytes =
        std::max(bytes, graph.typical_count(node.output) * size_of(graph.values[node.output].type));
  return bytes;
}

std::int64_t halo_of(const Locality& axis) {
  return axis.before + axis.after;
}

// Takes a share off the axis that has most room. Fails where that holds fewer than `least` halos.
bool shorten(const TilePlan& tiles, int divisor, int least, ir::Symbols& sizes) {
  const auto room = [&](const Locality& axis) {
    return static_cast<double>(sizes[axis.symbols[0]]) /
           static_cast<double>(halo_of(axis) + axis.period);
  };
  const auto axis =
      std::max_element(tiles.axes.begin(), tiles.axes.end(),
                       [&](const Locality& a, const Locality& b) { return room(a) < room(b); });
  if (axis == tiles.axes.end() || room(*axis) < least) return false;
  const std::int64_t length = sizes[axis->symbols[0]];
  const std::int64_t periods = std::max<std::int64_t>(length / divisor / axis->period, 1);
  if (length - periods * axis->period <= halo_of(*axis)) return false;
  sizes = axis->with_length(sizes, length - periods * axis->period);
  return true;
}

// Layers are planned for a tile's size, and not for the whole input's.
void plan_for_tiles(const TilePlan& tiles, ir::Graph& graph) {
  while (largest_tensor(graph) > 2 * tiles.max_workspace && shorten(tiles, 4, 4, graph.typical))
    continue;
  set_typical_sizes(graph.typical, graph);
}

std::int64_t bytes_of(const ir::Graph& graph, ir::ValueId value, const ir::Symbols& symbols) {
  return ir::element_count(graph.values[value].shape).at(symbols) *
         size_of(graph.values[value].type);
}

// About what one thread's band buffers take with a `margin` of 1, and no less than that with 2.
std::int64_t strip_bytes(const ModelPlan& plan, const StepGroup& group, const ir::Symbols& symbols,
                         int margin) {
  std::map<ir::ValueId, std::int64_t> rows;
  std::int64_t bytes = 0;
  for (int i = group.end - 1; i >= group.first && group.is_banded(); --i) {
    const ModelStep& step = plan.steps[i];
    const std::int64_t own =
        std::max(rows[step.write.value], group.band_rows.at(symbols)) +
        (step.layer() != nullptr ? margin * row_multiple(step, step.plans[0]) : 0);
    for (const Access& read : step.reads) {
      const RowRule& rule = read.rule;
      rows[read.value] =
          std::max(rows[read.value],
                   (own * rule.scale + rule.high - rule.low) / rule.divisor + 2 * (margin - 1));
    }
    if (plan.buffers[step.write.place.buffer].kind != Buffer::Kind::Band) continue;
    const std::int64_t all = step.write.shape[step.write.row_axis].at(symbols);
    bytes +=
        std::min(margin * own, all) * (bytes_of(plan.graph, step.write.value, symbols) / all) + 256;
  }
  return bytes;
}

std::int64_t workspace_at(const ModelPlan& plan, const ir::Symbols& sizes, int margin,
                          std::int64_t scratch) {
  std::int64_t strip = 0;
  for (const StepGroup& group : plan.groups)
    strip = std::max(strip, strip_bytes(plan, group, sizes, margin));
  std::int64_t bytes = plan.arena_bytes.at(sizes) + plan.tiles->threads * (strip + scratch) + 4096;
  for (const auto* ports : {&plan.graph.inputs, &plan.graph.outputs}) {
    for (const ir::Port& port : *ports)
      bytes += sizes == plan.tiles->given_typical ? 0 : bytes_of(plan.graph, port.value, sizes);
  }
  return bytes;
}

double seconds_of(const ModelPlan& plan) {
  double seconds = 1e-9;
  for (const ModelStep& step : plan.steps) seconds += step.seconds;
  return seconds;
}

ir::Symbols sizes_of_tile(const TilePlan& tiles, const std::vector<std::int64_t>& lengths) {
  ir::Symbols sizes = tiles.given_typical;
  for (std::size_t i = 0; i < lengths.size(); ++i)
    sizes = tiles.axes[i].with_length(sizes, lengths[i]);
  return sizes;
}

// Whole periods before and after one of its own.
std::int64_t shortest_tile(const Locality& axis) {
  const auto periods = [&](std::int64_t steps) { return (steps + axis.period - 1) / axis.period; };
  return (periods(axis.before) + periods(axis.after) + 1) * axis.period;
}

// For kernels' scratch and bands' rows, which differ between targets and thread counts.
std::int64_t room_to_leave(const TilePlan& tiles) {
  constexpr std::int64_t kScratchOfEightThreads = 16 << 20;
  return std::min(tiles.max_workspace / 3, tiles.max_workspace / 8 + kScratchOfEightThreads);
}

// The work of the largest tiles that fit, over that of the whole input in one piece.
double overlap_of(ModelPlan plan) {
  lay_out_arena(plan);
  const TilePlan& tiles = *plan.tiles;
  if (plan.recipe && !plan.recipe->tile.empty()) {
    const auto bytes = static_cast<double>(
        workspace_at(plan, sizes_of_tile(tiles, plan.recipe->tile), 2, 0) + room_to_leave(tiles));
    const double excess = bytes / static_cast<double>(tiles.max_workspace);
    return excess > 1 ? kUnfitting * excess : 1;
  }
  ir::Symbols sizes = tiles.given_typical;
  const auto excess = [&] {
    return static_cast<double>(workspace_at(plan, sizes, 1, 0)) /
           static_cast<double>(tiles.max_workspace);
  };
  while (excess() > 1 && shorten(tiles, 32, 1, sizes)) continue;
  double work = excess() > 1 ? kUnfitting * excess() : 1;
  for (const Locality& axis : tiles.axes) {
    const std::int64_t length = sizes[axis.symbols[0]];
    if (length < tiles.given_typical[axis.symbols[0]])
      work *= static_cast<double>(length) / static_cast<double>(length - halo_of(axis));
  }
  return work;
}

}  // namespace

std::vector<OpenAxis> open_axes(ir::Graph graph) {
  inline_tables(graph);
  // Sizes of several inputs go together where they are at the same place and typically equal.
  std::map<std::pair<int, std::int64_t>, std::vector<int>> groups;
  for (const ir::Port& input : graph.inputs) {
    const ir::Shape& shape = graph.values[input.value].shape;
    for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
      if (const auto symbol = shape[axis].as_symbol())
        groups[{axis, graph.typical[*symbol]}].push_back(*symbol);
    }
  }
  std::vector<OpenAxis> axes;
  for (const auto& [place, symbols] : groups) {
    OpenAxis& axis = axes.emplace_back(OpenAxis{place.first, {}, {}});
    try {
      axis.locality = locality_of(graph, symbols, false);
    } catch (const InputError& error) {
      axis.obstacle = error.what();
    }
  }
  return axes;
}

std::vector<std::string> locality_lines(const ModelPlan& plan) {
  if (plan.stream) {
    const Locality& along = plan.stream->locality;
    const std::int64_t given = along.tracks.at(plan.graph.outputs[0].value).per_period;
    const bool has_loop = std::any_of(plan.steps.begin(), plan.steps.end(),
                                      [](const ModelStep& step) { return step.stretch.depth > 0; });
    return {
        fmt::format("The stream gives {} steps for every {} that it takes. Its receptive field is "
                    "{} steps of input{}, and its delay is {}.",
                    given, along.period, along.back + along.ahead + 1,
                    has_loop ? " apart from the states that it carries" : "", plan.stream->delay)};
  }
  std::vector<std::string> lines;
  for (const OpenAxis& axis : plan.open_axes) {
    if (!axis.locality) {
      lines.push_back(
          fmt::format("Along axis {} the model is not local: {}.", axis.axis, axis.obstacle));
      continue;
    }
    const Locality& along = *axis.locality;
    const auto takes = [&](std::int64_t length) {
      return takes_sizes(plan.graph, along.with_length(plan.graph.typical, length));
    };
    const std::int64_t typical = plan.graph.typical[along.symbols[0]];
    std::int64_t least = 1, count = 0;
    while (least < typical && !takes(least)) ++least;
    for (std::int64_t more = 0; more < along.period; ++more) count += takes(typical + more) ? 1 : 0;
    lines.push_back(fmt::format(
        "Along axis {} the receptive field is {}, and the model takes sizes from {}{}.", axis.axis,
        along.back + along.ahead + 1, least,
        count == along.period
            ? ""
            : fmt::format(", but only {} in every {}, such as {}", count, along.period, typical)));
  }
  return lines;
}

void plan_tiles(const ModelPlanOptions& options, ModelPlan& plan) {
  TilePlan& tiles = plan.tiles.emplace(
      TilePlan{options.max_workspace, std::max(options.threads, 1), plan.graph.typical, {}});
  if (plan.graph.inputs.size() + plan.graph.outputs.size() > CONVC_RT_MOST_TILED_PORTS) {
    throw InputError(fmt::format("--max-workspace takes at most {} inputs and outputs",
                                 CONVC_RT_MOST_TILED_PORTS));
  }
  for (const OpenAxis& axis : plan.open_axes) {
    if (axis.locality) tiles.axes.push_back(*axis.locality);
  }
  for (const auto* ports : {&plan.graph.inputs, &plan.graph.outputs}) {
    for (const ir::Port& port : *ports) tiles.ports.push_back(port.value);
  }
  if (options.recipe) check_tile_axes(*options.recipe, tiles);
  plan_for_tiles(tiles, plan.graph);
}

void group_for_tiles(const ModelPlanOptions& options, ModelPlan& plan) {
  const ModelPlan unplaced = plan;
  double least = HUGE_VAL;
  for (const bool copies_skips : {false, true}) {
    if (options.recipe && copies_skips != options.recipe->copies_skips) continue;
    ModelPlan placed = unplaced;
    if (placed.recipe) placed.recipe->copies_skips = copies_skips;
    list_steps(place_tensors(placed.graph, copies_skips), placed);
    if (copies_skips && placed.steps.size() == plan.steps.size()) return;
    choose_formats(options, placed);
    double bytes = 1;
    for (const ModelStep& step : placed.steps)
      bytes += static_cast<double>(bytes_of(placed.graph, step.write.value, placed.graph.typical));
    // What it would be worth to need no arena at all, in shares of the model's time.
    for (const double share : {0.0, 0.25, 1.0, 4.0}) {
      ModelPlan trial = placed;
      const double saved = form_groups(options, share * seconds_of(placed) / bytes, trial);
      const double overlap = overlap_of(trial);
      const double seconds = seconds_of(trial) * overlap * std::exp(-saved / seconds_of(trial));
      if (seconds < least) std::tie(least, plan) = std::pair(seconds, std::move(trial));
      if (overlap < kHarmlessOverlap) return;
    }
  }
}

std::vector<std::int64_t> roomy_tile(const ModelPlan& given) {
  ModelPlan plan = given;
  lay_out_arena(plan);
  const TilePlan& tiles = plan.tiles.value();
  std::vector<std::int64_t> lengths;
  for (const Locality& axis : tiles.axes)
    lengths.push_back(std::max(tiles.given_typical[axis.symbols[0]], longest_tile(plan, axis)));
  ir::Symbols sizes = sizes_of_tile(tiles, lengths);
  while (workspace_at(plan, sizes, 2, 0) + room_to_leave(tiles) > tiles.max_workspace &&
         shorten(tiles, 32, 0, sizes))
    continue;
  // A tile also takes what the input has beyond whole periods.
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const Locality& axis = tiles.axes[i];
    lengths[i] = std::max(sizes[axis.symbols[0]], shortest_tile(axis) + axis.period - 1);
  }
  return lengths;
}

WorkspaceRefusal::WorkspaceRefusal(const std::string& cause, std::int64_t least)
    : InputError(fmt::format("{}; {} would do", cause, least)), cause(cause), least(least) {}

void check_max_workspace(const ModelPlan& plan, std::int64_t scratch) {
  const TilePlan& tiles = *plan.tiles;
  const ir::Graph& graph = plan.graph;
  ir::Symbols symbols = tiles.given_typical;
  for (const Locality& axis : tiles.axes) {
    const std::int64_t whole = symbols[axis.symbols[0]];
    symbols = axis.with_length(symbols, std::min(whole, shortest_tile(axis) + whole % axis.period));
  }
  if (plan.recipe) symbols = sizes_of_tile(tiles, plan.recipe->tile);
  const std::int64_t least = workspace_at(plan, symbols, 2, scratch);
  if (least <= tiles.max_workspace) return;
  std::string cause;
  for (const OpenAxis& axis : plan.open_axes) {
    if (!axis.locality)
      cause = fmt::format("the model cannot be cut along axis {}: {}", axis.axis, axis.obstacle);
  }
  if (cause.empty()) {
    const auto largest = std::max_element(
        plan.steps.begin(), plan.steps.end(), [&](const ModelStep& a, const ModelStep& b) {
          return bytes_of(graph, a.node.output, symbols) < bytes_of(graph, b.node.output, symbols);
        });
    cause = fmt::format("node {:?} gives {} bytes {}", largest->node.origins.front(),
                        bytes_of(graph, largest->node.output, symbols),
                        tiles.axes.empty() ? "and the model's sizes are fixed"
                        : plan.recipe      ? "in the tile that --reproducible fixes"
                                           : "even in the smallest tile");
  }
  throw WorkspaceRefusal(
      fmt::format("--max-workspace {} is too little, since {}", tiles.max_workspace, cause), least);
}

std::int64_t longest_tile(const ModelPlan& plan, const Locality& axis) {
  if (plan.recipe && !plan.recipe->tile.empty())
    return plan.recipe->tile.at(&axis - plan.tiles->axes.data());
  return std::max(2 * plan.graph.typical[axis.symbols[0]], kHalosPerTile * halo_of(axis));
}

}  // namespace convc
