// Plans a model that takes its last axis a few steps at a time. Every tensor that has that axis is
// a line: its rows lie one after another, and only the latest are kept. See
// runtime/src/model/stream.c.
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/plan/model_stages.h"
#include "core/support/error.h"
#include "generators/conv/axis_map.h"
#include "runtime/src/model.h"

namespace convc {
namespace {

using ir::Formula;
using ir::ValueId;

constexpr int kPeriodsInChunk = 16;

Locality stream_locality(const ir::Graph& graph) {
  std::vector<int> symbols;
  for (const ir::Port& input : graph.inputs) {
    for (const int symbol : ir::element_count(graph.values[input.value].shape).symbols())
      symbols.push_back(symbol);
  }
  if (symbols.empty()) {
    throw InputError(
        "--stream: time must be the last axis of an input, but the model fixes that size; if time "
        "is another axis, begin the model with a Transpose");
  }
  try {
    return locality_of(graph, symbols, true);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("--stream: the model is not local along its last axis: {}", error.what()));
  }
}

// Gives each tensor a buffer and a writer of its own, with no views.
class LinePlacer {
 public:
  explicit LinePlacer(ir::Graph& graph) : graph_(graph) {}

  MemoryLayout run() {
    for (const ir::Node& node : graph_.nodes) {
      if (const auto* layer = node.as<ir::Convolution>()) {
        channels_.emplace(node.output, layer->output_axes[ir::kChannels]);
      }
    }
    for (const ir::Node& node : std::exchange(graph_.nodes, {})) add(without_views(graph_, node));
    std::set<ValueId> taken;
    for (const ir::Port& input : graph_.inputs) taken.insert(input.value);
    for (ir::Port& output : graph_.outputs) {
      if (time_axis(output.value) == ir::kNoAxis)
        throw InputError(
            fmt::format("--stream: the output {:?} does not grow with the input", output.name));
      if (!taken.insert(output.value).second)
        output.value =
            copy(graph_.element(output.value), graph_.values[output.value].shape, output.name);
    }
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i)
      place(graph_.inputs[i].value, static_cast<int>(i));
    for (const ir::Node& node : graph_.nodes) {
      if (const auto* passage = node.as<ir::Passage>()) place_state(*passage, node.output);
    }
    for (const ir::Node& node : graph_.nodes) {
      for (const ValueId input : ir::inputs_of(node)) place(input);
      place(node.output);
    }
    return layout_;
  }

 private:
  [[nodiscard]] int time_axis(ValueId value) const {
    const ir::Shape& shape = graph_.values[value].shape;
    const auto found =
        std::find_if(shape.begin(), shape.end(), [](const ir::Dim& d) { return !d.constant(); });
    return found == shape.end() ? ir::kNoAxis : static_cast<int>(found - shape.begin());
  }

  ValueId copy(Formula formula, const ir::Shape& shape, const std::string& origin) {
    const ValueId value = graph_.add_value({origin, formula->type, shape});
    graph_.nodes.push_back({ir::Map{formula}, value, {origin}});
    return value;
  }

  // Whether the tensor can have these neighbours. Constants and other inputs lie as they are given.
  bool takes_channels(ValueId value, int axis) {
    const ir::Value& tensor = graph_.values[value];
    if (axis == ir::kNoAxis || tensor.shape[axis] == 1) return true;
    if (time_axis(value) != ir::kNoAxis)
      return channels_.emplace(value, axis).first->second == axis;
    return ir::element_count({tensor.shape.begin() + axis + 1, tensor.shape.end()}) == 1 &&
           channels_.count(value) == 0;
  }

  void add(ir::Node node) {
    const std::string origin = node.origins.front();
    if (ir::inputs_of(node).size() >= CONVC_RT_MOST_ACCESSES)
      throw InputError(fmt::format("--stream: node {:?} has more than {} inputs", origin,
                                   CONVC_RT_MOST_ACCESSES - 1));
    if (auto* layer = std::get_if<ir::Convolution>(&node.primitive)) {
      if (!graph_.values[layer->weights].constant)
        throw InputError(
            fmt::format("--stream: the weights of node {:?} are not constant", origin));
      if (!takes_channels(layer->input, layer->input_axes[ir::kChannels])) {
        const DType type = graph_.values[layer->input].type;
        layer->input = copy(graph_.element(layer->input),
                            ir::Shape(graph_.values[layer->input].shape), origin);
        graph_.values[layer->input].type = type;
        channels_[layer->input] = layer->input_axes[ir::kChannels];
      }
      layer->finish = ir::transform(layer->finish, [&](Formula part) {
        return part.is_load() ? beside(part, node, layer->output_axes[ir::kChannels]) : part;
      });
    }
    if (auto* passage = std::get_if<ir::Passage>(&node.primitive);
        passage != nullptr && passage->kind != ir::Passage::Kind::Stack)
      passage->input =
          copy(graph_.element(passage->input), ir::Shape(graph_.values[node.output].shape), origin);
    graph_.nodes.push_back(std::move(node));
  }

  void place_state(const ir::Passage& passage, ValueId value) {
    if (passage.kind == ir::Passage::Kind::Stack) return;
    const ir::Value& tensor = graph_.values[value];
    const ir::Dim trip = ir::Dim::symbol(passage.counter);
    const bool is_first = passage.kind == ir::Passage::Kind::Carry;
    if (is_first) layout_.buffers.push_back(carry_buffer(tensor));
    const int buffer = is_first ? static_cast<int>(layout_.buffers.size()) - 1
                                : layout_.placements.at(passage.carry).buffer;
    layout_.placements[passage.input] = carry_place(buffer, tensor, is_first ? 0 : trip + 1);
    layout_.placements[value] = carry_place(buffer, tensor, trip);
    layout_.views.insert(value);
  }

  // An epilogue reads a tensor at its own rows, and with neighbouring channels or only one.
  Formula beside(Formula load, const ir::Node& reader, int channel_axis) {
    const ir::Shape shape = graph_.values[reader.output].shape;
    const int own_time = time_axis(reader.output), time = time_axis(load->subject);
    ir::Shape seen(shape.size(), 1);
    bool fits = time == ir::kNoAxis || load->arguments[time] == ir::index(own_time);
    for (int axis = 0; axis < static_cast<int>(load->arguments.size()); ++axis) {
      for (const Formula& part : ir::parts_of({load->arguments[axis]})) {
        if (!part.is(ir::Operation::Index)) continue;
        seen[part->subject] = shape[part->subject];
        if (part->subject == channel_axis)
          fits = fits && load->arguments[axis] == part && takes_channels(load->subject, axis);
      }
    }
    if (fits) return load;
    const ValueId value = copy(load, seen, reader.origins.front());
    channels_[value] = channel_axis;
    return graph_.element(value);
  }

  void place(ValueId value, int input = -1) {
    if (layout_.placements.count(value) > 0) return;
    const ir::Value& tensor = graph_.values[value];
    const int time = time_axis(value);
    AxisOrder order = row_major(tensor.rank());
    Buffer buffer{Buffer::Kind::Arena, 0, tensor.type, ir::element_count(tensor.shape)};
    if (tensor.constant) {
      buffer = {Buffer::Kind::Constant, value, buffer.type, buffer.count};
    } else if (input >= 0 && time == ir::kNoAxis) {
      buffer = {Buffer::Kind::Input, input, buffer.type, buffer.count};
    } else {
      const int channels = channels_.count(value) > 0 ? channels_.at(value) : ir::kNoAxis;
      std::stable_partition(order.begin(), order.end(), [&](int axis) { return axis == channels; });
      std::stable_partition(order.begin(), order.end(), [&](int axis) { return axis != time; });
    }
    layout_.placements[value] =
        dense(static_cast<int>(layout_.buffers.size()), tensor.shape, order);
    layout_.buffers.push_back(buffer);
  }

  ir::Graph& graph_;
  std::map<ValueId, int> channels_;  // the axis whose elements must be neighbours
  MemoryLayout layout_;
};

// A line is driven by the rows of those before it, so none may be empty unless all are.
void require_rows(ir::Graph& graph, const Locality& locality) {
  const ir::Dim length = ir::Dim::symbol(0);
  const auto require = [&](const ir::Dim& actual, const ir::Dim& source,
                           const std::string& subject) {
    const auto is_same = [&](const ir::Requirement& r) {
      return r.actual == actual && r.wanted == min(source, 1);
    };
    if (actual != source &&
        std::none_of(graph.requirements.begin(), graph.requirements.end(), is_same))
      graph.requirements.push_back(
          {actual, ir::Requirement::Kind::AtLeast, min(source, 1), subject});
  };
  for (const ir::Node& node : graph.nodes) {
    const auto track = locality.tracks.find(node.output);
    if (track == locality.tracks.end()) continue;
    const ir::Dim rows = graph.values[node.output].shape[track->second.axis];
    require(rows, length, fmt::format("node {:?}: the length of its result", node.origins.front()));
    require(length, rows, "the length of the stream");
  }
}

// A loop's Begin reads every line that its steps do, and the states that the stream must keep.
void add_loop_reads(const MemoryLayout& layout, const ModelPlan& plan, ModelStep& begin) {
  const auto add = [&](ValueId value) {
    begin.reads.push_back({value, layout.placements.at(value), plan.graph.values[value].shape, {}});
  };
  for (const auto& reach : plan.stream->locality.reaches) {
    if (reach.first.first == begin.node.output) add(reach.first.second);
  }
  for (const ir::Node& node : plan.graph.nodes) {
    const auto* passage = node.as<ir::Passage>();
    if (passage != nullptr && passage->kind == ir::Passage::Kind::Carry &&
        passage->counter == begin.node.as<ir::Mark>()->symbol)
      add(node.output);
  }
}

// As runtime/src/model/stream.c finds them: each line's finished rows after so many steps of input.
std::map<ValueId, std::int64_t> finished_rows(const ModelPlan& plan, std::int64_t steps,
                                              bool has_ended) {
  const StreamPlan& stream = *plan.stream;
  const ir::Symbols symbols = stream.locality.with_length(plan.graph.typical, steps);
  std::map<ValueId, std::int64_t> done;
  for (const auto& [value, line] : stream.lines) {
    done[value] = std::max<std::int64_t>(
        plan.graph.values[value].shape[stream.locality.tracks.at(value).axis].at(symbols), 0);
  }
  ValueId loop = ir::kNoValue;
  for (const ModelStep& step : plan.steps) {
    if (step.stretch.depth > 0 && step.has_rows()) done[step.node.output] = done.at(loop);
    if (step.stretch.depth > 0) continue;
    loop = step.node.output;
    for (const Access& read : step.reads) {
      if (has_ended || read.row_axis == ir::kNoAxis) continue;
      const Locality::Reach& reach = stream.locality.reaches.at({step.node.output, read.value});
      const std::int64_t there = done.at(read.value);
      const std::int64_t most =
          there < reach.least ? 0
                              : ir::divide_down(there * reach.rule.divisor - 1 - reach.rule.high,
                                                reach.rule.scale) +
                                    1;
      done[step.node.output] = std::clamp<std::int64_t>(most, 0, done[step.node.output]);
    }
  }
  return done;
}

// Goes through every length from the start until all repeats, to see how many rows each line holds.
void measure_lines(ModelPlan& plan) {
  StreamPlan& stream = *plan.stream;
  const Locality& locality = stream.locality;
  const std::int64_t settled =
      2 * (locality.before + locality.after + locality.back + locality.ahead + locality.period) + 8;
  stream.cycle = (settled + stream.chunk) / locality.period * locality.period + locality.period;
  for (std::int64_t steps = 0; steps <= settled; ++steps) {
    const std::map<ValueId, std::int64_t> done = finished_rows(plan, steps, false);
    std::map<ValueId, std::int64_t> kept;
    for (const auto& [value, line] : stream.lines)
      kept[value] = std::min(done.at(value) / line.multiple * line.multiple, done.at(value) - 1);
    for (const ModelStep& step : plan.steps) {
      for (const Access& read : step.reads) {
        if (read.row_axis == ir::kNoAxis || step.stretch.depth > 0) continue;
        const int multiple = stream.lines.at(step.node.output).multiple;
        const std::int64_t next = done.at(step.node.output) / multiple * multiple;
        kept[read.value] =
            std::min(kept[read.value],
                     ir::divide_down(next * read.rule.scale + read.rule.low, read.rule.divisor));
      }
    }
    const std::map<ValueId, std::int64_t> most = finished_rows(plan, steps + stream.chunk, true);
    for (auto& [value, line] : stream.lines) {
      const std::int64_t first = std::max<std::int64_t>(kept.at(value), 0);
      line.history = std::max(line.history, done.at(value) - first);
      line.capacity = std::max(line.capacity, most.at(value) - first);
    }
    if (done.at(plan.graph.outputs[0].value) == 0 || steps == 0) stream.delay = steps;
  }
}

}  // namespace

MemoryLayout place_lines(std::int64_t chunk, ModelPlan& plan) {
  ir::Graph& graph = plan.graph;
  inline_tables(graph);
  for (const ir::Node& node : graph.nodes) {
    const auto* mark = node.as<ir::Mark>();
    if (mark != nullptr && mark->kind == ir::Mark::Kind::Begin)
      graph.values[node.output].shape = {mark->trips};
  }
  Locality given = stream_locality(graph);
  for (; !given.counted.empty(); given = stream_locality(graph)) count_rows(given, graph);
  require_rows(graph, given);
  if (chunk == 0) chunk = kPeriodsInChunk * given.period;
  std::int64_t length = chunk;
  const std::int64_t end = chunk + graph.typical.at(0) + given.period;
  while (length < end && !takes_sizes(graph, given.with_length(graph.typical, length))) ++length;
  if (length < end) set_typical_sizes(given.with_length(graph.typical, length), graph);
  MemoryLayout layout = LinePlacer(graph).run();
  plan.stream = {stream_locality(graph), chunk};
  return layout;
}

void form_stream(const MemoryLayout& layout, ModelPlan& plan) {
  StreamPlan& stream = *plan.stream;
  const auto& tracks = stream.locality.tracks;
  for (ModelStep& step : plan.steps) {
    const auto own = tracks.find(step.node.output);
    const int index = static_cast<int>(&step - plan.steps.data());
    plan.groups.push_back({index, index + 1, index, 1, own != tracks.end()});
    step.write.row_axis = own == tracks.end() ? ir::kNoAxis : own->second.axis;
    step.write.item_axis = ir::kNoAxis;
    if (step.has_rows() && step.node.as<ir::Mark>() != nullptr) add_loop_reads(layout, plan, step);
    for (Access& read : step.reads) {
      read.row_axis = read.item_axis = ir::kNoAxis;
      if (tracks.count(read.value) == 0) continue;
      const bool is_beside = step.layer() != nullptr && &read != step.reads.data();
      read.row_axis = is_beside ? step.write.row_axis : tracks.at(read.value).axis;
      plan.groups.back().is_streamed = true;
      read.rule = is_beside || step.stretch.depth > 0
                      ? RowRule()
                      : stream.locality.reaches.at({step.node.output, read.value}).rule;
      stream.lines.try_emplace(read.value,
                               StreamPlan::Line{layout.placements.at(read.value), index});
    }
    if (own == tracks.end()) continue;
    StreamPlan::Line& line = stream.lines[step.node.output] = {step.write.place, index};
    if (step.layer() == nullptr) continue;
    const Axis& axis = step.runs_along_columns() ? step.problem.width : step.problem.height;
    if (!step.runs_along_columns() && step.write.row_axis != step.write.dimensions[ir::kRows]) {
      throw InputError(fmt::format("--stream: node {:?} takes that axis as its batch",
                                   step.node.origins.front()));
    }
    // A kernel's band begins at the first phase.
    if (step.problem.op == Op::ConvTranspose) line.multiple = axis.stride;
    // The layer's own window, which its epilogue's reads do not widen.
    if (step.problem.op == Op::Conv)
      step.reads[0].rule = {axis.stride, 1, -axis.pad_begin, axis.span() - 1 - axis.pad_begin};
  }
  measure_lines(plan);
  for (const auto& [value, line] : stream.lines)
    plan.buffers[line.place.buffer].count =
        line.place.strides[tracks.at(value).axis] * line.capacity;
}

}  // namespace convc
