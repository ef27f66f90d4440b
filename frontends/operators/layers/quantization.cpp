// ONNX's two spellings of an 8-bit layer: QLinearConv, and a float convolution between
// DequantizeLinear and QuantizeLinear nodes.
#include <cmath>
#include <limits>

#include <fmt/format.h>

#include "frontends/operators/layers/fused_layer.h"

namespace convc {
namespace {

// How a tensor's integers map to real numbers.
struct Encoding {
  DType dtype = DType::U8;
  std::vector<float> scales;
  std::vector<int> zero_points;

  [[nodiscard]] bool is_per_tensor() const { return scales.size() + zero_points.size() == 2; }
};

const Array* parameter(const std::string& tensor, const Picking& picking) {
  if (picking.model.is_open_input(tensor)) {
    throw InputError(
        fmt::format("its scale or zero point \"{0}\" is an input of the graph, but "
                    "must be known at build time; give --constant {0}=VALUE",
                    tensor));
  }
  const Array* value = picking.plain_constant(tensor);
  return value != nullptr && value->count() > 0 ? value : nullptr;
}

// From the node's inputs at `index` and after it. Without a zero point, `type` is used.
std::optional<Encoding> read_encoding(const SourceNode& node, int index, ElementType type,
                                      const Picking& picking) {
  const Array* scales = parameter(node.input(index), picking);
  const std::string zero_name = node.input(index + 1);
  const Array* zero_points = parameter(zero_name, picking);
  const std::optional<DType> dtype = zero_points != nullptr ? zero_points->dtype : find_dtype(type);
  if (scales == nullptr || (zero_points == nullptr && !zero_name.empty()) || !dtype ||
      !is_quantized(*dtype) || node.integer("block_size", 0) != 0) {
    return {};
  }
  Encoding encoding = {*dtype, {}, {}};
  for (std::int64_t i = 0; i < scales->count(); ++i) {
    encoding.scales.push_back(static_cast<float>(scales->get(i)));
  }
  for (std::int64_t i = 0; zero_points != nullptr && i < zero_points->count(); ++i) {
    encoding.zero_points.push_back(static_cast<int>(zero_points->get(i)));
  }
  if (zero_points == nullptr) encoding.zero_points = {0};
  return encoding;
}

std::optional<Encoding> dequantized_encoding(const SourceNode& node, const Picking& picking) {
  return read_encoding(node, 1, picking.translation.type_in_model(node.input(0)), picking);
}

// A grouped ConvTranspose's weights have one group's output channels on their axis.
template <typename Value>
std::vector<Value> for_every_group(const std::vector<Value>& values, const Problem& problem) {
  if (problem.op == Op::Conv || values.size() == 1) return values;
  std::vector<Value> result;
  for (int group = 0; group < problem.groups; ++group) {
    result.insert(result.end(), values.begin(), values.end());
  }
  return result;
}

void set_quantization(const Encoding& input, const Encoding& weights, const Encoding& output,
                      Problem& problem) {
  problem.dtype = input.dtype;
  problem.weights_dtype = weights.dtype;
  problem.quantization = {input.scales[0],
                          input.zero_points[0],
                          for_every_group(weights.scales, problem),
                          for_every_group(weights.zero_points, problem),
                          output.scales[0],
                          output.zero_points[0]};
}

// Kernels add the bias in units of the input's scale times the weights'. Exporters store it so,
// and it then passes unchanged; any other is rounded to those units.
std::optional<Array> integer_bias(const std::string& tensor, const Problem& problem,
                                  const Picking& picking) {
  const Array* values = picking.plain_constant(tensor);
  if (values == nullptr) return {};
  const Array* scales = nullptr;
  const Array* zero_points = nullptr;
  if (const SourceNode* node = picking.model.producer(tensor); is_op(node, "DequantizeLinear")) {
    values = picking.plain_constant(node->input(0));
    scales = picking.plain_constant(node->input(1));
    zero_points = picking.plain_constant(node->input(2));
  }
  const auto at = [](const Array* array, int channel, double fallback) {
    return array != nullptr ? array->get(channel % array->count()) : fallback;
  };

  const Quantization& quantization = problem.quantization;
  Array bias = Array::zeros(DType::S32, {problem.out_channels});
  for (int c = 0; c < problem.out_channels; ++c) {
    const float unit = quantization.input_scale * quantization.weight_scale(c);
    double ratio = at(scales, c, 1) / unit;
    if (std::abs(ratio - 1) < 1e-6) ratio = 1;
    const double level = std::rint((values->get(c) - at(zero_points, c, 0)) * ratio);
    if (!(std::abs(level) <= std::numeric_limits<std::int32_t>::max())) return {};
    bias.set(c, level);
  }
  return bias;
}

bool is_per_output_channel(const SourceNode& dequantize, const Encoding& weights,
                           const FusedLayer& layer) {
  const Problem& problem = layer.problem;
  const std::int64_t wanted = problem.op == Op::Conv ? 0 : 1;
  const std::int64_t axis = dequantize.integer("axis", 1);
  const std::size_t count = problem.op == Op::Conv ? problem.out_channels : problem.group_outputs();
  return (axis == wanted || axis == wanted - layer.rank) && weights.scales.size() == count;
}

}  // namespace

void read_qlinear_conv(FusedLayer& layer, const Picking& picking) {
  const auto encoding = [&](int index, const char* role) {
    const auto result = read_encoding(*layer.nodes[0], index, ElementType::Unknown, picking);
    if (!result) {
      throw InputError(fmt::format(
          "the scale and zero point of its {} must be constants, and the zero point u8 or s8",
          role));
    }
    return *result;
  };
  const Encoding input = encoding(1, "input");
  const Encoding weights = encoding(4, "weights");
  const Encoding output = encoding(6, "output");
  if (!input.is_per_tensor() || !output.is_per_tensor()) {
    throw InputError("its input and output must each have one scale and one zero point");
  }
  if (input.dtype != output.dtype) {
    throw InputError(fmt::format("its input is {} and its output {}, but they must have one type",
                                 name_of(input.dtype), name_of(output.dtype)));
  }
  set_quantization(input, weights, output, layer.problem);
}

bool fuse_quantization(FusedLayer& layer, const Picking& picking) {
  const SourceNode* input_node = picking.model.producer(layer.input);
  const SourceNode* weights_node = picking.model.producer(layer.weights.tensor);
  if (!is_op(input_node, "DequantizeLinear") || !is_op(weights_node, "DequantizeLinear")) {
    return false;
  }
  FusedLayer fused = layer;
  fuse_activation(fused, picking);
  const Activation::Kind kind = fused.problem.activation.kind;
  const SourceNode* output_node = picking.next_node(fused);
  if ((kind != Activation::Kind::None && kind != Activation::Kind::Clamp) ||
      !is_op(output_node, "QuantizeLinear") || output_node->input(0) != fused.output()) {
    return false;
  }

  const auto named_type = output_node->integer("output_dtype", 0);
  const auto input = dequantized_encoding(*input_node, picking);
  const auto weights = dequantized_encoding(*weights_node, picking);
  const auto output = read_encoding(
      *output_node, 1, named_type != 0 ? ElementType{named_type} : ElementType::U8, picking);
  if (!input || !weights || !output || input->dtype != output->dtype || !input->is_per_tensor() ||
      !output->is_per_tensor() ||
      (!weights->is_per_tensor() && !is_per_output_channel(*weights_node, *weights, layer))) {
    return false;
  }
  set_quantization(*input, *weights, *output, fused.problem);
  if (fused.problem.bias) {
    fused.bias.value = integer_bias(fused.bias.tensor, fused.problem, picking);
    if (!fused.bias.value) return false;
  }
  fused.input = input_node->input(0);
  fused.weights = picking.parameter(weights_node->input(0));
  fused.nodes.push_back(output_node);
  layer = std::move(fused);
  return true;
}

}  // namespace convc
