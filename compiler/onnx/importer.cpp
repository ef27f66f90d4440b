#include "compiler/onnx/importer.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/onnx/geometry.h"
#include "compiler/onnx/known_tensors.h"
#include "compiler/onnx/layer.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/signatures.h"
#include "compiler/onnx/tensors.h"
#include "core/layer/names.h"
#include "core/support/error.h"

namespace convc {
namespace {

// "/layer1/layer1.0/conv1/Conv" gives layer1_layer1_0_conv1_Conv.
std::string claim_name(const Node& node, const std::string& prefix, KernelNames& names) {
  // The end of a long path tells layers apart.
  constexpr std::size_t kLongest = 96;
  const std::string& label = label_of(node);
  std::string name;
  for (const char c : make_identifier(label.substr(std::max(label.size(), kLongest) - kLongest))) {
    if (c != '_' || (!name.empty() && name.back() != '_')) name += c;
  }
  if (!name.empty() && name.back() == '_') name.pop_back();
  name = prefix + (name.empty() ? "conv" : name);
  if (!kernel_name_fault(name).empty()) name = "conv_" + name;

  std::string unique = name;
  for (int number = 2; !names.add(unique).empty(); ++number) {
    unique = fmt::format("{}_{}", name, number);
  }
  return unique;
}

DType float_dtype(const Layer& layer, const Shapes& shapes) {
  const int element_type = shapes.of(layer.weights.tensor).element_type;
  const int input_type = shapes.of(layer.input).element_type;
  const int known = element_type != onnx::TensorProto::UNDEFINED ? element_type : input_type;
  if (known == onnx::TensorProto::FLOAT) return DType::F32;
  if (known == onnx::TensorProto::FLOAT16) return DType::F16;
  throw InputError(fmt::format("its type is {}, but kernels take f32, f16 or quantized 8-bit data",
                               element_type_name(known)));
}

void convert(Operand& operand, DType dtype, const char* role) {
  if (!operand.value || operand.value->dtype == dtype) return;
  Array converted = operand.value->converted(dtype);
  for (std::int64_t i = 0, count = converted.count(); i < count; ++i) {
    if (std::isinf(converted.get(i)) && std::isfinite(operand.value->get(i))) {
      throw InputError(fmt::format("the value {} in its {} is too large for {}",
                                   operand.value->get(i), role, name_of(dtype)));
    }
  }
  operand.value = std::move(converted);
}

// What a layer's Problem is made from.
struct Sizing {
  const KnownTensors& known;
  Shapes actual, typical;
};

void complete_float_layer(Layer& layer, Analysis& analysis, const Sizing& sizing,
                          const ImportOptions& options) {
  const DType dtype = options.dtype.value_or(float_dtype(layer, sizing.actual));
  layer.problem.dtype = layer.problem.weights_dtype = dtype;
  fold_channel_arithmetic(layer, analysis);
  fuse_residual(layer, analysis);
  fuse_activation(layer, analysis);
  sizing.known.complete(layer.weights);
  sizing.known.complete(layer.bias);
  convert(layer.weights, dtype, "weights");
  convert(layer.bias, dtype, "bias");
}

Layer read_layer(const Node& node, const std::string& name, Analysis& analysis,
                 const Sizing& sizing, const ImportOptions& options) {
  Layer layer = {read_geometry(node, sizing.actual, sizing.typical),
                 {&node},
                 node.input(0),
                 {},
                 read_operand(weights_of(node), analysis),
                 read_operand(bias_of(node), analysis)};
  Problem& problem = layer.problem;
  problem.name = name;
  problem.layout = options.layout;
  if (const auto& bias = layer.bias.value) {
    check_array(*bias, bias->dtype, {problem.out_channels}, "its bias");
  }

  if (is_op(&node, "QLinearConv")) {
    read_qlinear_conv(layer, analysis);
  } else if (!fuse_quantization(layer, analysis)) {
    complete_float_layer(layer, analysis, sizing, options);
  }
  validate(problem);

  if (auto& weights = layer.weights.value) {
    check_array(*weights, problem.weights_dtype, weights->sizes, "its weights");
    if (weights->sizes.size() == 3) weights->sizes.insert(weights->sizes.begin() + 2, 1);
  }
  if (const auto& bias = layer.bias.value) {
    check_array(*bias, problem.bias_dtype(), {problem.out_channels}, "its bias");
  }
  return layer;
}

// The kernel takes over the nodes after the layer, and those that make its constants.
void check_fused_nodes(const Layer& layer, const Graph& graph) {
  std::vector<const Node*> pending = layer.nodes;
  for (const Operand* operand : {&layer.weights, &layer.bias}) {
    if (operand->value) pending.push_back(graph.producer(operand->tensor));
  }
  for (const Node* node : pending) {
    try {
      if (node != nullptr && all_operators().count(operator_name(*node)) > 0)
        check_signature(*node, graph.opset());
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("its {} node {:?}: {}", node->op_type(), label_of(*node), error.what()));
    }
  }
}

void add_kernel(Layer layer, const Shapes& shapes, Model& model) {
  Step& step = model.steps.emplace_back();
  step.kernel = layer.problem.name;
  step.op = layer.nodes[0]->op_type();
  for (const Node* node : layer.nodes) step.nodes.push_back(label_of(*node));
  step.inputs = {layer.input, layer.residual, layer.weights.value ? "" : layer.weights.tensor,
                 layer.bias.value ? "" : layer.bias.tensor};
  step.outputs = {layer.output()};
  step.rank = static_cast<int>(input_sizes_of(*layer.nodes[0], shapes).size());

  Kernel& kernel = model.spec.kernels.emplace_back(Kernel{layer.problem, std::nullopt});
  if (layer.weights.value && (layer.bias.value || !layer.problem.bias)) {
    kernel.constants = {std::move(*layer.weights.value), std::move(layer.bias.value)};
  } else {
    step.lone_weights = std::move(layer.weights.value);
    step.lone_bias = std::move(layer.bias.value);
  }
}

void add_app_step(const Node& node, Model& model) {
  Step& step = model.steps.emplace_back();
  step.op = operator_name(node);
  step.nodes = {label_of(node)};
  step.inputs = tensors_read_by(node);
  step.outputs.assign(node.output().begin(), node.output().end());
}

// Such as the nodes that only prepared weights, which the kernels now hold.
void drop_unneeded_steps(const Graph& graph, std::vector<Step>& steps) {
  std::set<std::string> needed;
  for (const auto& output : graph.proto().output()) needed.insert(output.name());
  std::vector<Step> kept;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const auto is_needed = [&](const std::string& tensor) {
      return !tensor.empty() && needed.count(tensor) > 0 && graph.stored(tensor) == nullptr;
    };
    if (step->kernel.empty() &&
        std::none_of(step->outputs.begin(), step->outputs.end(), is_needed)) {
      continue;
    }
    needed.insert(step->inputs.begin(), step->inputs.end());
    kept.push_back(std::move(*step));
  }
  steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

Model import_graph(const Graph& graph, const ImportOptions& options) {
  ConstantFolder constants(graph);
  const Shapes shapes(graph, constants, Shapes::Inputs::AsDeclared);
  const KnownTensors known(graph, options);
  const Sizing sizing{known, known.corrected(shapes),
                      known.at_typical_sizes({graph, constants, Shapes::Inputs::Typical})};
  Analysis analysis = {graph, shapes, constants, {}};
  KernelNames names;
  // A layer's step comes where its last node was, when its residual is ready.
  std::map<const Node*, Layer> pending;

  Model model;
  for (const Node* node : graph.nodes()) {
    if (is_convolution(*node)) {
      const std::string name = claim_name(*node, options.prefix, names);
      try {
        check_signature(*node, graph.opset());
        Layer layer = read_layer(*node, name, analysis, sizing, options);
        check_fused_nodes(layer, graph);
        analysis.absorbed.insert(layer.nodes.begin(), layer.nodes.end());
        const Node* last = layer.nodes.back();
        pending.emplace(last, std::move(layer));
      } catch (const InputError& error) {
        const std::vector<std::string>& wanted = options.wanted;
        if (wanted.empty() || std::count(wanted.begin(), wanted.end(), name) > 0) {
          throw InputError(
              fmt::format("{} node {:?}: {}", node->op_type(), label_of(*node), error.what()));
        }
      }
    }
    if (auto layer = pending.extract(node)) {
      add_kernel(std::move(layer.mapped()), sizing.actual, model);
    } else if (analysis.absorbed.count(node) == 0) {
      add_app_step(*node, model);
    }
  }
  drop_unneeded_steps(graph, model.steps);
  return model;
}

}  // namespace

Model import_model(const std::filesystem::path& path, const ImportOptions& options) {
  constexpr std::size_t kLongestPrefix = 64;
  if (!options.prefix.empty() &&
      (options.prefix.size() > kLongestPrefix || !identifier_fault(options.prefix).empty())) {
    throw InputError(fmt::format("--prefix {:?}: expected a C identifier of at most {} characters",
                                 options.prefix, kLongestPrefix));
  }
  try {
    const Graph graph(path, options.constants);
    Model model = import_graph(graph, options);
    if (model.spec.kernels.empty()) {
      throw InputError(fmt::format(
          "it has no Conv, ConvTranspose or QLinearConv node to import; its operators are: {}",
          operators_left(model)));
    }
    model.spec.name = make_identifier(path.stem().string());
    model.spec.description = fmt::format("Imported from {}", path.filename().string());
    model.spec.data_files = graph.data_files();
    return model;
  } catch (const InputError& error) {
    throw InputError(naming_file(path, error.what()));
  }
}

std::string operators_left(const Model& model) {
  std::map<std::string, int> counts;
  for (const Step& step : model.steps) {
    if (step.kernel.empty()) ++counts[step.op];
  }
  std::vector<std::string> entries;
  for (const auto& [op, count] : counts) {
    const std::string quoted = fmt::format("{:?}", op);
    entries.push_back(fmt::format("{} {}", count, quoted.substr(1, quoted.size() - 2)));
  }
  return fmt::format("{}", fmt::join(entries, ", "));
}

}  // namespace convc
