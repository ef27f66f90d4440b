#include "core/graph/layer_folding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace convc::ir {
namespace {

// scale * total + shift, for each channel.
struct Line {
  std::valarray<double> scale, shift;
  bool is_constant = true;
};

std::optional<Line> channel_constants(const Graph& graph, Formula load, int axis, int channels) {
  const Value& value = graph.values[load->subject];
  const auto is_simple = [&](Formula at) { return at == index(axis) || at.is_constant(0); };
  if (!value.constant || value.constant->count() != channels ||
      std::count(load->arguments.begin(), load->arguments.end(), index(axis)) != 1 ||
      !std::all_of(load->arguments.begin(), load->arguments.end(), is_simple)) {
    return std::nullopt;
  }
  Line line{std::valarray<double>(channels), std::valarray<double>(channels)};
  for (int c = 0; c < channels; ++c) line.shift[c] = value.constant->get(c);
  return line;
}

std::optional<Line> as_line(const Graph& graph, Formula formula, int axis, int channels) {
  const auto filled = [&](double value) { return std::valarray<double>(value, channels); };
  std::map<Formula, Line> lines;
  for (const Formula& part : parts_of({formula})) {
    if (part->type != DType::F32) continue;
    std::optional<Line> line;
    if (part.is(Operation::Total)) line = Line{filled(1), filled(0), false};
    if (part.is(Operation::Constant)) line = Line{filled(0), filled(part.real())};
    if (part.is(Operation::Load)) line = channel_constants(graph, part, axis, channels);
    if (part->arguments.size() == 2 &&
        lines.count(part->arguments[0]) + lines.count(part->arguments[1]) == 2) {
      const Line& a = lines[part->arguments[0]];
      const Line& b = lines[part->arguments[1]];
      const bool fixed = a.is_constant && b.is_constant;
      if (part.is(Operation::Add)) line = Line{a.scale + b.scale, a.shift + b.shift, fixed};
      if (part.is(Operation::Sub)) line = Line{a.scale - b.scale, a.shift - b.shift, fixed};
      if (part.is(Operation::Div) && b.is_constant)
        line = Line{a.scale / b.shift, a.shift / b.shift, fixed};
      if (part.is(Operation::Mul) && (a.is_constant || b.is_constant)) {
        line = Line{a.scale * b.shift + a.shift * b.scale, a.shift * b.shift, fixed};
      }
    }
    if (!line || !std::isfinite(line->scale.sum() + line->shift.sum())) return std::nullopt;
    lines[part] = *line;
  }
  return lines.at(formula);
}

// Has the axis read `before` and `after` more positions of padding instead of its input.
bool add_padding(const Problem& problem, const Dim& before, const Dim& after, Axis& axis) {
  if (before == 0 && after == 0) return true;
  const std::int64_t first = before.constant().value_or(-1);
  const std::int64_t last = after.constant().value_or(-1);
  if (problem.op != Op::Conv || axis.padding != Padding::Explicit || first < 0 || last < 0)
    return false;
  axis.pad_begin += static_cast<int>(first);
  axis.pad_end += static_cast<int>(last);
  axis.size -= static_cast<int>(first + last);
  return true;
}

}  // namespace

Array scaled_weights(const Problem& problem, Array weights, const std::valarray<double>& scale) {
  const std::int64_t taps = std::int64_t{problem.height.kernel} * problem.width.kernel;
  const int outputs = problem.group_outputs();
  // Neighbouring weights that belong to one channel.
  std::int64_t run = problem.weights_layout == WeightsLayout::HWIO ? 1 : taps;
  const bool inputs_first = problem.weights_layout == WeightsLayout::IOHW;
  if (!inputs_first && problem.weights_layout != WeightsLayout::HWIO) run *= problem.group_inputs();
  std::byte* address = weights.bytes.data();
  for (std::int64_t i = 0, runs = weights.count() / run; i < runs; ++i) {
    const double factor =
        scale[inputs_first ? i / outputs / problem.group_inputs() * outputs + i % outputs
                           : i % problem.out_channels];
    for (std::int64_t j = 0; j < run; ++j, address += sizeof(float)) {
      float weight = 0;
      std::memcpy(&weight, address, sizeof weight);
      weight = static_cast<float>(weight * factor);
      std::memcpy(address, &weight, sizeof weight);
    }
  }
  return weights;
}

bool join_input(const Graph& graph, const Map& producer, Convolution& layer) {
  const Formula formula = producer.formula;
  const bool pads =
      formula.is(Operation::LoadOr) &&
      formula->arguments.back().is_constant(layer.problem.quantization.input_zero_point);
  if (!pads && !formula.is(Operation::Load)) return false;
  const Value& source = graph.values[formula->subject];
  Convolution joined = layer;
  joined.input = formula->subject;
  joined.input_axes.fill(kNoAxis);
  for (int axis = 0; axis < source.rank(); ++axis) {
    const std::optional<Affine> position = as_affine(formula->arguments[axis]);
    if (position && position->steps.empty() && position->offset == 0 && source.shape[axis] == 1)
      continue;
    if (!position || position->steps.size() != 1 || position->steps.begin()->second != 1)
      return false;
    const int padded_axis = position->steps.begin()->first;
    const auto role = std::find(layer.input_axes.begin(), layer.input_axes.end(), padded_axis) -
                      layer.input_axes.begin();
    if (role == 4 || std::exchange(joined.input_axes[role], axis) != kNoAxis) return false;
    const Dim before = position->offset * -1;
    const Dim after = graph.values[layer.input].shape[padded_axis] - source.shape[axis] - before;
    if (role == kColumns || role == kRows) {
      Axis& window = role == kRows ? joined.problem.height : joined.problem.width;
      if (!add_padding(joined.problem, before, after, window)) return false;
      // A layer needs an input, so padding that alone would fill a window stays apart.
      if (before + after != 0 && source.shape[axis].lowest() < 1 &&
          (window.size < 1 || window.pad_begin + window.pad_end >= window.span()))
        return false;
    } else if (before != 0 || after != 0) {
      return false;
    }
  }
  for (const ImageAxis role : {kChannels, kColumns, kRows, kItems}) {
    if (joined.input_axes[role] == kNoAxis &&
        image_size(graph.values[layer.input], layer.input_axes, role) != 1)
      return false;
  }
  layer = joined;
  return true;
}

bool fold_finish(Graph& graph, Convolution& layer) {
  const std::shared_ptr<const Array> weights = graph.values[layer.weights].constant;
  const int channels = layer.problem.out_channels;
  if (!weights || layer.finish.is(Operation::Total) || layer.finish->type != DType::F32)
    return false;
  const std::optional<Line> line =
      as_line(graph, layer.finish, layer.output_axes[kChannels], channels);
  if (!line) return false;
  Array bias = Array::zeros(DType::F32, {channels});
  for (int c = 0; c < channels; ++c) {
    const double old = layer.bias == kNoValue ? 0 : graph.values[layer.bias].constant->get(c);
    bias.set(c, old * line->scale[c] + line->shift[c]);
  }
  const std::string name = graph.values[layer.weights].name;
  layer.bias = graph.add_constant(name + ".bias", std::move(bias));
  layer.problem.bias = true;
  if (line->scale.min() != 1 || line->scale.max() != 1) {
    layer.weights = graph.add_constant(name, scaled_weights(layer.problem, *weights, line->scale));
  }
  layer.finish = total(DType::F32);
  return true;
}

}  // namespace convc::ir
