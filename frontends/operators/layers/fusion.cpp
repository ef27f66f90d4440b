// What a kernel of floats absorbs: arithmetic on its channels, a residual and an activation.
#include <cmath>

#include "core/graph/layer_folding.h"
#include "frontends/operators/layers/fused_layer.h"

namespace convc {
namespace {

using Channels = std::valarray<double>;

// y = scale * x + shift, for each output channel.
struct ChannelLine {
  Channels scale;
  Channels shift;
};

// The input of a two-input node that is not `tensor`.
std::string other_input(const SourceNode& node, const std::string& tensor) {
  if (node.inputs.size() != 2) return {};
  return node.input(node.input(0) == tensor ? 1 : 0);
}

Channels spread(const Array& values, int channels) {
  Channels result(channels);
  for (int c = 0; c < channels; ++c) result[c] = values.get(values.count() == 1 ? 0 : c);
  return result;
}

std::optional<ChannelLine> batch_normalization_of(const SourceNode& node, const FusedLayer& layer,
                                                  const Picking& picking) {
  if (node.input(0) != layer.output() || node.outputs.size() != 1 ||
      node.integer("training_mode", 0) != 0) {
    return {};
  }
  const int channels = layer.problem.out_channels;
  std::vector<Channels> operands;  // scale, shift, mean, variance
  for (int index = 1; index <= 4; ++index) {
    const Array* values = picking.plain_constant(node.input(index));
    if (values == nullptr || values->count() != channels) return {};
    operands.push_back(spread(*values, channels));
  }
  const double epsilon = node.get("epsilon", 1e-5F);
  const Channels scale = operands[0] / std::sqrt(operands[3] + epsilon);
  return ChannelLine{scale, operands[1] - scale * operands[2]};
}

std::optional<ChannelLine> channel_arithmetic(const SourceNode* node, const FusedLayer& layer,
                                              const Picking& picking) {
  if (is_op(node, "BatchNormalization")) return batch_normalization_of(*node, layer, picking);
  if (!is_op(node, "Add") && !is_op(node, "Mul")) return {};
  const Array* values = picking.plain_constant(other_input(*node, layer.output()));
  // Before opset 7, an `axis` attribute could align the operands otherwise.
  if (values == nullptr || node->find("axis") != nullptr) return {};

  // Broadcasting aligns the last axes.
  const int channels = layer.problem.out_channels;
  const std::size_t rank = layer.rank;
  const std::vector<std::int64_t>& sizes = values->sizes;
  const bool is_per_channel = sizes.size() + 1 >= rank && values->count() == channels &&
                              sizes[sizes.size() + 1 - rank] == channels;
  if (sizes.size() > rank || (values->count() != 1 && !is_per_channel)) return {};
  if (is_op(node, "Add")) return ChannelLine{Channels(1.0, channels), spread(*values, channels)};
  return ChannelLine{spread(*values, channels), Channels(0.0, channels)};
}

std::optional<float> scalar(const std::string& tensor, const Picking& picking) {
  const Array* value = picking.plain_constant(tensor);
  if (value == nullptr || value->count() != 1) return {};
  return static_cast<float>(value->get(0));
}

std::optional<Activation> clip_of(const SourceNode& node, const Picking& picking) {
  const auto limit = [&](const char* attribute, int index, float fallback) {
    const std::string tensor = node.input(index);
    return tensor.empty() ? node.get(attribute, fallback) : scalar(tensor, picking);
  };
  const std::optional<float> low = limit("min", 1, -HUGE_VALF);
  const std::optional<float> high = limit("max", 2, HUGE_VALF);
  if (!low || !high || !(*low < *high)) return {};
  return Activation{Activation::Kind::Clamp, *low, *high};
}

std::optional<Activation> activation_of(const SourceNode& node, const Picking& picking) {
  const auto leaky = [](float slope) {
    return Activation{Activation::Kind::LeakyRelu, 0, 0, slope};
  };
  if (is_op(&node, "Relu")) return Activation{Activation::Kind::Clamp, 0, HUGE_VALF};
  if (is_op(&node, "Clip")) return clip_of(node, picking);
  if (is_op(&node, "LeakyRelu")) return leaky(node.get("alpha", 0.01F));
  if (const auto slope = scalar(node.input(1), picking); slope && is_op(&node, "PRelu"))
    return leaky(*slope);
  if (is_op(&node, "Tanh")) return Activation{Activation::Kind::Tanh};
  if (is_op(&node, "HardSwish")) return Activation{Activation::Kind::Hardswish};
  if (is_op(&node, "Swish") && node.get("alpha", 1.0F) == 1) {
    return Activation{Activation::Kind::Silu};
  }
  return {};
}

// What x * gate(x) is.
Activation::Kind gated_kind(const SourceNode* gate) {
  if (is_op(gate, "Sigmoid")) return Activation::Kind::Silu;
  const bool is_hardswish = is_op(gate, "HardSigmoid") &&
                            std::abs(gate->get("alpha", 0.2F) - 1.0 / 6) < 1e-6 &&
                            gate->get("beta", 0.5F) == 0.5F;
  return is_hardswish ? Activation::Kind::Hardswish : Activation::Kind::None;
}

void fuse_gated_activation(FusedLayer& layer, const Picking& picking) {
  std::vector<const SourceNode*> readers = picking.model.readers(layer.output());
  if (readers.size() != 2) return;
  if (is_op(readers[0], "Mul")) std::swap(readers[0], readers[1]);
  const SourceNode* gate = readers[0];
  const SourceNode* product = readers[1];
  if (gated_kind(gate) == Activation::Kind::None || !is_op(product, "Mul") ||
      picking.model.readers(gate->outputs[0]) != std::vector{product}) {
    return;
  }
  layer.problem.activation.kind = gated_kind(gate);
  layer.nodes.insert(layer.nodes.end(), {gate, product});
}

}  // namespace

void fold_channel_arithmetic(FusedLayer& layer, const Picking& picking) {
  if (picking.plain_constant(layer.weights.tensor) == nullptr ||
      (layer.problem.bias && picking.plain_constant(layer.bias.tensor) == nullptr))
    return;
  const int channels = layer.problem.out_channels;
  ChannelLine total = {Channels(1.0, channels), Channels(0.0, channels)};
  if (layer.bias.value) total.shift = spread(*layer.bias.value, channels);
  while (const auto next = channel_arithmetic(picking.next_node(layer), layer, picking)) {
    layer.nodes.push_back(picking.next_node(layer));
    total = {total.scale * next->scale, total.shift * next->scale + next->shift};
  }
  if (layer.nodes.size() == 1) return;

  layer.weights.value =
      ir::scaled_weights(layer.problem, layer.weights.value->converted(DType::F32), total.scale);
  Array bias = Array::zeros(DType::F32, {channels});
  for (int c = 0; c < channels; ++c) bias.set(c, total.shift[c]);
  layer.bias.value = std::move(bias);
  layer.problem.bias = true;
}

void fuse_residual(FusedLayer& layer, const Picking& picking) {
  const SourceNode* node = picking.next_node(layer);
  if (!is_op(node, "Add") && !is_op(node, "Sum")) return;
  // Kernels do not broadcast, so the sizes must be equal whatever the input's are.
  const std::string other = other_input(*node, layer.output());
  const Translation& translation = picking.translation;
  const auto ours = translation.find(layer.output()), theirs = translation.find(other);
  if (!ours || !theirs || translation.builder.shape(*ours) != translation.builder.shape(*theirs))
    return;
  layer.problem.residual = true;
  layer.residual = other;
  layer.nodes.push_back(node);
}

void fuse_activation(FusedLayer& layer, const Picking& picking) {
  const SourceNode* node = picking.next_node(layer);
  if (node == nullptr) {
    fuse_gated_activation(layer, picking);
  } else if (const auto activation = activation_of(*node, picking);
             activation && node->input(0) == layer.output()) {
    layer.problem.activation = *activation;
    layer.nodes.push_back(node);
  }
}

}  // namespace convc
