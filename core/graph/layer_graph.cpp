#include "core/graph/layer_graph.h"

#include <cmath>
#include <utility>

namespace convc::ir {
namespace {

Formula activated(const Activation& activation, Formula x) {
  switch (activation.kind) {
    case Activation::Kind::None:
      break;
    case Activation::Kind::Clamp:
      if (std::isfinite(activation.low)) x = max(x, activation.low);
      return std::isfinite(activation.high) ? min(x, activation.high) : x;
    case Activation::Kind::LeakyRelu:
      return select(less(x, 0), x * activation.slope, x);
    case Activation::Kind::Silu:
      return x * apply(Operation::Sigmoid, {x});
    case Activation::Kind::Hardswish:
      return x * clamp((x + 3) * (1.0 / 6), 0, 1);
    case Activation::Kind::Tanh:
      return apply(Operation::Tanh, {x});
  }
  return x;
}

}  // namespace

Graph graph_of_layer(const Problem& problem, const Constants* constants) {
  Graph graph;
  const auto size = [&](const char* name, bool is_dynamic, int typical) -> Dim {
    if (!is_dynamic) return typical;
    graph.symbol_names.emplace_back(name);
    graph.typical.push_back(typical);
    return Dim::symbol(static_cast<int>(graph.typical.size()) - 1);
  };
  const ImageAxes axes =
      problem.layout == Layout::NHWC ? ImageAxes{3, 2, 1, 0} : ImageAxes{1, 3, 2, 0};
  Shape input(4, problem.in_channels), output(4, problem.out_channels);
  output[0] = input[0] = size("batch", problem.dynamic_batch, problem.batch);
  for (const ImageAxis role : {kRows, kColumns}) {
    const Axis& axis = role == kRows ? problem.height : problem.width;
    input[axes[role]] = size(role == kRows ? "height" : "width", axis.dynamic, axis.size);
    output[axes[role]] = output_extent(problem, axis, input[axes[role]]);
  }
  const auto add_port = [&](std::vector<Port>& ports, const char* name, const Shape& shape) {
    ports.push_back({name, graph.add_value({name, problem.dtype, shape})});
    return ports.back().value;
  };

  Convolution layer{problem, add_port(graph.inputs, "input", input), kNoValue, kNoValue, axes,
                    axes,    total(computed_type(problem.dtype))};
  const Sizes weights = problem.weights_sizes();
  layer.weights =
      constants != nullptr
          ? graph.add_constant("weights", constants->weights)
          : graph.add_value({"weights", problem.weights_dtype, {weights.begin(), weights.end()}});
  if (problem.bias) {
    layer.bias = constants != nullptr
                     ? graph.add_constant("bias", constants->bias.value())
                     : graph.add_value({"bias", problem.bias_dtype(), {problem.out_channels}});
  }
  if (problem.residual)
    layer.finish = layer.finish + graph.element(add_port(graph.inputs, "residual", output));
  layer.problem.layout = Layout::NHWC;
  layer.problem.residual = false;
  layer.requantizes = is_quantized(problem.dtype);
  if (!layer.requantizes)
    layer.finish = activated(std::exchange(layer.problem.activation, {}), layer.finish);
  graph.nodes.push_back({layer, add_port(graph.outputs, "output", output), {problem.name}});
  return graph;
}

}  // namespace convc::ir
