// Plans a model whose workspace is limited. It runs on overlapping parts of its input, along each
// open axis on which it is local. See runtime/src/model/tiles.c.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/plan/model_stages.h"
#include "core/support/error.h"
#include "runtime/src/model/parts.h"

namespace convc {
namespace {

// A tile of this many times its halo wastes little.
constexpr int kHalosPerTile = 12;

std::int64_t largest_tensor(const ir::Graph& graph) {
  std::int64_t bytes = 0;
  for (const ir::Node& node : graph.nodes)
    bytes =
        std::max(bytes, graph.typical_count(node.output) * size_of(graph.values[node.output].type));
  return bytes;
}

// Layers are planned for a tile's size, and not for the whole input's.
void plan_for_tiles(const TilePlan& tiles, ir::Graph& graph) {
  const auto room = [&](const Locality& axis) {
    return graph.typical[axis.symbols[0]] / (axis.before + axis.after + axis.period);
  };
  while (!tiles.axes.empty() && largest_tensor(graph) > 2 * tiles.max_workspace) {
    const Locality& axis =
        *std::max_element(tiles.axes.begin(), tiles.axes.end(),
                          [&](const Locality& a, const Locality& b) { return room(a) < room(b); });
    if (room(axis) < 4) break;
    const std::int64_t length = graph.typical[axis.symbols[0]];
    graph.typical =
        axis.with_length(graph.typical, length - length / 4 / axis.period * axis.period);
  }
  set_typical_sizes(graph.typical, graph);
}

std::int64_t bytes_of(const ir::Graph& graph, ir::ValueId value, const ir::Symbols& symbols) {
  return ir::element_count(graph.values[value].shape).at(symbols) *
         size_of(graph.values[value].type);
}

// No less than one thread's band buffers take.
std::int64_t strip_bytes(const ModelPlan& plan, const StepGroup& group,
                         const ir::Symbols& symbols) {
  std::map<ir::ValueId, std::int64_t> rows;
  std::int64_t bytes = 0;
  for (int i = group.end - 1; i >= group.first && group.is_banded(); --i) {
    const ModelStep& step = plan.steps[i];
    const std::int64_t own = std::max(rows[step.write.value], group.band_rows.at(symbols)) +
                             (step.layer() != nullptr ? 2 * row_multiple(step, step.plans[0]) : 0);
    for (const Access& read : step.reads) {
      const RowRule& rule = read.rule;
      rows[read.value] =
          std::max(rows[read.value], (own * rule.scale + rule.high - rule.low) / rule.divisor + 2);
    }
    if (plan.buffers[step.write.place.buffer].kind != Buffer::Kind::Band) continue;
    const std::int64_t all = step.write.shape[step.write.row_axis].at(symbols);
    bytes += std::min(2 * own, all) * (bytes_of(plan.graph, step.write.value, symbols) / all) + 256;
  }
  return bytes;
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
    return {
        fmt::format("The stream gives {} steps for every {} that it takes. Its receptive field is "
                    "{} steps of input, "
                    "and its delay is {}.",
                    given, along.period, along.back + along.ahead + 1, plan.stream->delay)};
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
  plan_for_tiles(tiles, plan.graph);
}

void check_max_workspace(const ModelPlan& plan, std::int64_t scratch) {
  const TilePlan& tiles = *plan.tiles;
  const ir::Graph& graph = plan.graph;
  ir::Symbols symbols = tiles.given_typical;
  for (const Locality& axis : tiles.axes) {
    const std::int64_t whole = symbols[axis.symbols[0]];
    const std::int64_t periods = (axis.before + axis.period - 1) / axis.period +
                                 (axis.after + axis.period - 1) / axis.period + 1;
    symbols =
        axis.with_length(symbols, std::min(whole, periods * axis.period + whole % axis.period));
  }
  std::int64_t strip = 0;
  for (const StepGroup& group : plan.groups)
    strip = std::max(strip, strip_bytes(plan, group, symbols));
  std::int64_t least = plan.arena_bytes.at(symbols) + tiles.threads * (strip + scratch) + 4096;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const ir::Port& port : *ports)
      least += symbols == tiles.given_typical ? 0 : bytes_of(graph, port.value, symbols);
  }
  if (least <= tiles.max_workspace) return;
  std::string cause;
  for (const OpenAxis& axis : plan.open_axes) {
    if (!axis.locality)
      cause = fmt::format("it cannot be cut along axis {}: {}", axis.axis, axis.obstacle);
  }
  if (cause.empty()) {
    const auto largest = std::max_element(
        plan.steps.begin(), plan.steps.end(), [&](const ModelStep& a, const ModelStep& b) {
          return bytes_of(graph, a.node.output, symbols) < bytes_of(graph, b.node.output, symbols);
        });
    cause = fmt::format(
        "node {:?} gives {} bytes {}", largest->node.origins.front(),
        bytes_of(graph, largest->node.output, symbols),
        tiles.axes.empty() ? "and the model's sizes are fixed" : "even in the smallest tile");
  }
  throw InputError(fmt::format("--max-workspace {} is too little, since {}; {} would do",
                               tiles.max_workspace, cause, least));
}

std::int64_t longest_tile(const ModelPlan& plan, const Locality& axis) {
  return std::max(2 * plan.graph.typical[axis.symbols[0]],
                  kHalosPerTile * (axis.before + axis.after));
}

}  // namespace convc
