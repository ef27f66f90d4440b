#include <algorithm>
#include <cmath>

#include "compiler/onnx/layer.h"

namespace convc {
namespace {

using Channels = std::vector<double>;
using Kind = Activation::Kind;

// y = scale * x + shift, for each output channel.
struct Affine {
  Channels scale;
  Channels shift;
};

// The input of a two-input node that is not `tensor`.
std::string other_input(const Node& node, const std::string& tensor) {
  if (node.input_size() != 2) return {};
  return node.input(node.input(0) == tensor ? 1 : 0);
}

Channels spread(const Array& values, int channels) {
  Channels result(channels);
  for (int c = 0; c < channels; ++c) result[c] = values.get(values.count() == 1 ? 0 : c);
  return result;
}

std::optional<Affine> batch_normalization(const Node& node, const Layer& layer,
                                          Analysis& analysis) {
  if (node.input(0) != layer.output() || node.output_size() != 1 ||
      int_attribute(node, "training_mode", 0) != 0) {
    return {};
  }
  const int channels = layer.problem.out_channels;
  std::vector<Channels> operands;  // scale, shift, mean, variance
  for (int index = 1; index <= 4; ++index) {
    const Array* values = analysis.constants.find(input_of(node, index));
    if (values == nullptr || values->count() != channels) return {};
    operands.push_back(spread(*values, channels));
  }
  Affine affine = {operands[0], operands[1]};
  for (int c = 0; c < channels; ++c) {
    affine.scale[c] /= std::sqrt(operands[3][c] + float_attribute(node, "epsilon", 1e-5F));
    affine.shift[c] -= affine.scale[c] * operands[2][c];
  }
  return affine;
}

std::optional<Affine> channel_arithmetic(const Node* node, const Layer& layer, Analysis& analysis) {
  if (is_op(node, "BatchNormalization")) return batch_normalization(*node, layer, analysis);
  if (!is_op(node, "Add") && !is_op(node, "Mul")) return {};
  const Array* values = analysis.constants.find(other_input(*node, layer.output()));
  // Before opset 7, an `axis` attribute could align the operands otherwise.
  if (values == nullptr || find_attribute(*node, "axis") != nullptr) return {};

  // Broadcasting aligns the last axes.
  const int channels = layer.problem.out_channels;
  const std::size_t rank = layer.weights.value->sizes.size();
  const std::vector<std::int64_t>& sizes = values->sizes;
  const bool is_per_channel = sizes.size() + 1 >= rank && values->count() == channels &&
                              sizes[sizes.size() + 1 - rank] == channels;
  if (sizes.size() > rank || (values->count() != 1 && !is_per_channel)) return {};
  if (is_op(node, "Add")) return Affine{Channels(channels, 1), spread(*values, channels)};
  return Affine{spread(*values, channels), Channels(channels, 0)};
}

Array scaled_weights(const Problem& problem, const Array& weights, const Channels& scale) {
  const std::int64_t taps = std::int64_t{problem.height.kernel} * problem.width.kernel;
  const int group_outputs = problem.group_outputs();
  Array result = Array::zeros(DType::F32, weights.sizes);
  for (std::int64_t i = 0; i < weights.count(); ++i) {
    const std::int64_t row = i / taps / weights.sizes[1];
    const std::int64_t channel =
        problem.op == Op::Conv
            ? row
            : row / problem.group_inputs() * group_outputs + i / taps % group_outputs;
    result.set(i, weights.get(i) * scale[channel]);
  }
  return result;
}

std::optional<Activation> clip(const Node& node, ConstantFolder& constants) {
  const auto limit = [&](const char* attribute, int index, float fallback) {
    const std::string tensor = input_of(node, index);
    return tensor.empty() ? float_attribute(node, attribute, fallback) : constants.scalar(tensor);
  };
  const std::optional<double> low = limit("min", 1, -HUGE_VALF);
  const std::optional<double> high = limit("max", 2, HUGE_VALF);
  if (!low || !high || !(*low < *high)) return {};
  return Activation{Kind::Clamp, static_cast<float>(*low), static_cast<float>(*high)};
}

std::optional<Activation> activation_of(const Node& node, ConstantFolder& constants) {
  const auto leaky = [](float slope) { return Activation{Kind::LeakyRelu, 0, 0, slope}; };
  if (is_op(&node, "Relu")) return Activation{Kind::Clamp, 0, HUGE_VALF};
  if (is_op(&node, "Clip")) return clip(node, constants);
  if (is_op(&node, "LeakyRelu")) return leaky(float_attribute(node, "alpha", 0.01F));
  if (is_op(&node, "PRelu")) {
    if (const auto slope = constants.scalar(input_of(node, 1))) {
      return leaky(static_cast<float>(*slope));
    }
  }
  if (is_op(&node, "Tanh")) return Activation{Kind::Tanh};
  if (is_op(&node, "HardSwish")) return Activation{Kind::Hardswish};
  if (is_op(&node, "Swish") && float_attribute(node, "alpha", 1) == 1) {
    return Activation{Kind::Silu};
  }
  return {};
}

// What x * gate(x) is.
Kind gated_kind(const Node* gate) {
  if (is_op(gate, "Sigmoid")) return Kind::Silu;
  const bool is_hardswish = is_op(gate, "HardSigmoid") &&
                            std::abs(float_attribute(*gate, "alpha", 0.2F) - 1.0 / 6) < 1e-6 &&
                            float_attribute(*gate, "beta", 0.5F) == 0.5F;
  return is_hardswish ? Kind::Hardswish : Kind::None;
}

void fuse_gated_activation(Layer& layer, const Analysis& analysis) {
  std::vector<const Node*> readers = analysis.graph.consumers(layer.output());
  if (readers.size() != 2) return;
  if (is_op(readers[0], "Mul")) std::swap(readers[0], readers[1]);
  const Node* gate = readers[0];
  const Node* product = readers[1];
  if (gated_kind(gate) == Kind::None || !is_op(product, "Mul") ||
      analysis.graph.consumers(gate->output(0)) != std::vector{product}) {
    return;
  }
  layer.problem.activation.kind = gated_kind(gate);
  layer.nodes.insert(layer.nodes.end(), {gate, product});
}

}  // namespace

Operand read_operand(const std::string& tensor, Analysis& analysis) {
  const Array* value = analysis.constants.find(tensor);
  return {tensor, value != nullptr ? std::optional(*value) : std::nullopt};
}

const Node* next_node(const Layer& layer, const Analysis& analysis) {
  const std::vector<const Node*> readers = analysis.graph.consumers(layer.output());
  return readers.size() == 1 && analysis.absorbed.count(readers[0]) == 0 ? readers[0] : nullptr;
}

void fold_channel_arithmetic(Layer& layer, Analysis& analysis) {
  if (!layer.weights.value || (layer.problem.bias && !layer.bias.value)) return;
  const int channels = layer.problem.out_channels;
  Affine total = {Channels(channels, 1),
                  layer.bias.value ? spread(*layer.bias.value, channels) : Channels(channels, 0)};
  while (const auto next = channel_arithmetic(next_node(layer, analysis), layer, analysis)) {
    layer.nodes.push_back(next_node(layer, analysis));
    for (int c = 0; c < channels; ++c) {
      total.scale[c] *= next->scale[c];
      total.shift[c] = total.shift[c] * next->scale[c] + next->shift[c];
    }
  }
  if (layer.nodes.size() == 1) return;

  layer.weights.value = scaled_weights(layer.problem, *layer.weights.value, total.scale);
  Array bias = Array::zeros(DType::F32, {channels});
  for (int c = 0; c < channels; ++c) bias.set(c, total.shift[c]);
  layer.bias.value = std::move(bias);
  layer.problem.bias = true;
}

void fuse_residual(Layer& layer, Analysis& analysis) {
  const Node* node = next_node(layer, analysis);
  if (!is_op(node, "Add") && !is_op(node, "Sum")) return;
  // Kernels do not broadcast, so the sizes must be equal whatever the input's are.
  const std::string other = other_input(*node, layer.output());
  const std::optional<std::vector<Size>> sizes = analysis.shapes.of(layer.output()).sizes;
  if (!sizes || !(sizes == analysis.shapes.of(other).sizes)) return;
  layer.problem.residual = true;
  layer.residual = other;
  layer.nodes.push_back(node);
}

void fuse_activation(Layer& layer, Analysis& analysis) {
  const Node* node = next_node(layer, analysis);
  if (node == nullptr) {
    fuse_gated_activation(layer, analysis);
  } else if (const auto activation = activation_of(*node, analysis.constants);
             activation && input_of(*node, 0) == layer.output()) {
    layer.problem.activation = *activation;
    layer.nodes.push_back(node);
  }
}

}  // namespace convc
