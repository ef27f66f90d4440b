// ONNX's two spellings of an 8-bit layer: QLinearConv, and a float convolution between
// DequantizeLinear and QuantizeLinear nodes.
#include <cmath>
#include <limits>

#include <fmt/format.h>

#include "compiler/onnx/geometry.h"
#include "compiler/onnx/layer.h"
#include "compiler/onnx/tensors.h"
#include "core/support/error.h"

namespace convc {
namespace {

// How a tensor's integers map to real numbers.
struct Encoding {
  DType dtype = DType::U8;
  std::vector<float> scales;
  std::vector<int> zero_points;

  [[nodiscard]] bool is_per_tensor() const { return scales.size() + zero_points.size() == 2; }
};

const Array* parameter(const std::string& tensor, Analysis& analysis) {
  if (analysis.graph.is_open_input(tensor)) {
    throw InputError(
        fmt::format("its scale or zero point \"{0}\" is an input of the graph, but "
                    "must be known at build time; give --constant {0}=FILE",
                    tensor));
  }
  const Array* value = analysis.constants.find(tensor);
  return value != nullptr && value->count() > 0 ? value : nullptr;
}

// From the node's inputs at `index` and after it. Without a zero point, `element_type` is used.
std::optional<Encoding> read_encoding(const Node& node, int index, int element_type,
                                      Analysis& analysis) {
  const Array* scales = parameter(input_of(node, index), analysis);
  const std::string zero_name = input_of(node, index + 1);
  const Array* zero_points = parameter(zero_name, analysis);
  const std::optional<DType> dtype =
      zero_points != nullptr ? zero_points->dtype : kernel_dtype(element_type);
  if (scales == nullptr || (zero_points == nullptr && !zero_name.empty()) || !dtype ||
      !is_quantized(*dtype) || int_attribute(node, "block_size", 0) != 0) {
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

std::optional<Encoding> dequantized_encoding(const Node& node, Analysis& analysis) {
  return read_encoding(node, 1, analysis.shapes.of(input_of(node, 0)).element_type, analysis);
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
                                  Analysis& analysis) {
  const Array* values = analysis.constants.find(tensor);
  if (values == nullptr) return {};
  const Array* scales = nullptr;
  const Array* zero_points = nullptr;
  if (const Node* node = analysis.graph.producer(tensor); is_op(node, "DequantizeLinear")) {
    values = analysis.constants.find(node->input(0));
    scales = analysis.constants.find(node->input(1));
    zero_points = analysis.constants.find(input_of(*node, 2));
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

bool is_per_output_channel(const Node& dequantize, const Encoding& weights, const Layer& layer,
                           const Analysis& analysis) {
  const Problem& problem = layer.problem;
  const auto rank =
      static_cast<std::int64_t>(input_sizes_of(*layer.nodes[0], analysis.shapes).size());
  const std::int64_t wanted = problem.op == Op::Conv ? 0 : 1;
  const std::int64_t axis = int_attribute(dequantize, "axis", 1);
  const std::size_t count = problem.op == Op::Conv ? problem.out_channels : problem.group_outputs();
  return (axis == wanted || axis == wanted - rank) && weights.scales.size() == count;
}

}  // namespace

void read_qlinear_conv(Layer& layer, Analysis& analysis) {
  const auto encoding = [&](int index, const char* role) {
    const auto result = read_encoding(*layer.nodes[0], index, 0, analysis);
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

bool fuse_quantization(Layer& layer, Analysis& analysis) {
  const Node* input_node = analysis.graph.producer(layer.input);
  const Node* weights_node = analysis.graph.producer(layer.weights.tensor);
  if (!is_op(input_node, "DequantizeLinear") || !is_op(weights_node, "DequantizeLinear")) {
    return false;
  }
  Layer fused = layer;
  fuse_activation(fused, analysis);
  const Activation::Kind kind = fused.problem.activation.kind;
  const Node* output_node = next_node(fused, analysis);
  if ((kind != Activation::Kind::None && kind != Activation::Kind::Clamp) ||
      !is_op(output_node, "QuantizeLinear") || output_node->input(0) != fused.output()) {
    return false;
  }

  const auto named_type = static_cast<int>(int_attribute(*output_node, "output_dtype", 0));
  const auto input = dequantized_encoding(*input_node, analysis);
  const auto weights = dequantized_encoding(*weights_node, analysis);
  const auto output = read_encoding(
      *output_node, 1, named_type != 0 ? named_type : onnx::TensorProto::UINT8, analysis);
  if (!input || !weights || !output || input->dtype != output->dtype || !input->is_per_tensor() ||
      !output->is_per_tensor() ||
      (!weights->is_per_tensor() &&
       !is_per_output_channel(*weights_node, *weights, layer, analysis))) {
    return false;
  }
  set_quantization(*input, *weights, *output, fused.problem);
  if (fused.problem.bias) {
    fused.bias.value = integer_bias(fused.bias.tensor, fused.problem, analysis);
    if (!fused.bias.value) return false;
  }
  fused.input = input_of(*input_node, 0);
  fused.weights = read_operand(input_of(*weights_node, 0), analysis);
  fused.nodes.push_back(output_node);
  layer = std::move(fused);
  return true;
}

}  // namespace convc
