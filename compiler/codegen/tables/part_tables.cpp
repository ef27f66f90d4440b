#include "compiler/codegen/tables/part_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/codegen/runtime_sources.h"

namespace convc {
namespace {

int port_of(const std::vector<ir::Port>& ports, ir::ValueId value) {
  const auto found = std::find_if(ports.begin(), ports.end(),
                                  [&](const ir::Port& port) { return port.value == value; });
  return found == ports.end() ? -1 : static_cast<int>(found - ports.begin());
}

}  // namespace

std::vector<ir::ValueId> lines_in_order(const ModelPlan& plan) {
  std::vector<ir::ValueId> values;
  for (const auto& entry : plan.stream->lines) values.push_back(entry.first);
  const auto place = [&](ir::ValueId value) {
    return std::pair(plan.stream->lines.at(value).first_step,
                     port_of(plan.graph.inputs, value) < 0);
  };
  std::stable_sort(values.begin(), values.end(),
                   [&](ir::ValueId a, ir::ValueId b) { return place(a) < place(b); });
  return values;
}

std::string stream_tables(const ModelPlan& plan, Slots& slots) {
  const StreamPlan& stream = *plan.stream;
  const ir::Graph& graph = plan.graph;
  std::vector<std::string> lines;
  std::int64_t history_bytes = 0;
  for (const ir::ValueId value : lines_in_order(plan)) {
    const StreamPlan::Line& line = stream.lines.at(value);
    const Locality::Track& track = stream.locality.tracks.at(value);
    const std::vector<std::int64_t> strides = ir::sizes_at(line.place.strides, graph.typical);
    const std::int64_t row_bytes = strides[track.axis] * size_of(graph.values[value].type);
    lines.push_back(fmt::format(
        "{{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {{{}}}}}",
        slots.of(graph.values[value].shape[track.axis]),
        stream.cycle / stream.locality.period * track.per_period, line.multiple, row_bytes,
        plan.offsets[line.place.buffer].at(graph.typical), history_bytes,
        history_bytes + line.history * row_bytes, line.first_step, port_of(graph.inputs, value),
        port_of(graph.outputs, value), track.axis, fmt::join(strides, ", ")));
    history_bytes += line.history * row_bytes;
    const ModelStep& writer = plan.steps[line.first_step];
    if (writer.has_kernel() || writer.node.output != value) continue;
    for (const Access& read : writer.reads) {
      if (read.row_axis == ir::kNoAxis)
        history_bytes += graph.typical_count(read.value) * size_of(graph.values[read.value].type);
    }
  }
  std::vector<std::int64_t> least_rows;
  for (const ModelStep& step : plan.steps) {
    for (const Access& read : step.reads) {
      least_rows.push_back(read.row_axis == ir::kNoAxis || step.stretch.depth > 0
                               ? 0
                               : stream.locality.reaches.at({step.node.output, read.value}).least);
    }
  }
  return runtime_symbol(
      fmt::format("static const convc_rt_line lines_of_model[] = {{\n  {}}};\nstatic const int64_t "
                  "least_rows_of_model[] = {{{}}};\n"
                  "static const convc_rt_stream stream_of_model = {{lines_of_model, {}, "
                  "least_rows_of_model, {}, {}, {}}};\n",
                  fmt::join(lines, ",\n  "), fmt::join(least_rows, ", "), lines.size(),
                  stream.chunk, stream.cycle, (history_bytes + 7) / 8 * 8));
}

std::string tiling_tables(const ModelPlan& plan, Slots& slots, int whole_requirements) {
  const TilePlan& tiles = *plan.tiles;
  std::vector<std::string> cuts;
  for (const Locality& along : tiles.axes) {
    std::vector<std::int64_t> axes, per_period;
    for (const ir::ValueId port : tiles.ports) {
      const auto track = along.tracks.find(port);
      axes.push_back(track == along.tracks.end() ? -1 : track->second.axis);
      per_period.push_back(track == along.tracks.end() ? 0 : track->second.per_period);
    }
    const auto in_periods = [&](std::int64_t steps) {
      return (steps + along.period - 1) / along.period * along.period;
    };
    cuts.push_back(fmt::format("{{{}, {}, {}, {}, {{{}}}, {{{}}}}}", along.period,
                               in_periods(along.before), in_periods(along.after),
                               longest_tile(plan, along), fmt::join(axes, ", "),
                               fmt::join(per_period, ", ")));
  }
  std::vector<int> pools;
  ir::Dim pooled = 0;
  for (const ModelStep& step : plan.steps) {
    const auto* routine = step.node.as<ir::Routine>();
    if (routine == nullptr || routine->kind != ir::Routine::Kind::Pool) continue;
    pools.resize(std::max<std::size_t>(pools.size(), routine->option / 4 + 1));
    ++pools[routine->option / 4];
    pooled = pooled + ir::element_count(step.write.shape);
  }
  pools.push_back(0);
  const std::string table =
      fmt::format("static const int pools_of_model[] = {{{}}};\n", fmt::join(pools, ", ")) +
      (cuts.empty() ? ""
                    : fmt::format("static const convc_rt_cut cuts_of_model[] = {{\n  {}}};\n",
                                  fmt::join(cuts, ",\n  ")));
  return runtime_symbol(table + fmt::format("static const convc_rt_tiling tiling_of_model = "
                                            "{{{}ULL, {}, {}, {}, {}, {}, pools_of_model, {}, "
                                            "tile_memory, tile_workspace_size, run_tile}};\n",
                                            tiles.max_workspace, tiles.threads, whole_requirements,
                                            slots.of(ir::Dim(0)),
                                            cuts.empty() ? "NULL" : "cuts_of_model", cuts.size(),
                                            slots.of(pooled)));
}

}  // namespace convc
