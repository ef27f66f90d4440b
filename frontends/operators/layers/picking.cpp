// Picks each convolution out of the graph, fuses its neighbours, and lists the nodes that remain.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/layer/names.h"
#include "frontends/operators/layers/fused_layer.h"
#include "frontends/operators/layers/picked_layers.h"
#include "frontends/operators/signatures.h"

namespace convc {
namespace {

// "/layer1/layer1.0/conv1/Conv" gives layer1_layer1_0_conv1_Conv.
std::string claim_name(const SourceNode& node, const std::string& prefix, KernelNames& names) {
  // The end of a long path tells layers apart.
  constexpr std::size_t kLongest = 96;
  const std::string& label = node.label();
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

void check_lowered(const SourceNode* node, const Translation& translation) {
  if (translation.faults.count(node) == 0) return;
  throw InputError(fmt::format("its {} node {:?}: {}", escaped(node->op), node->label(),
                               translation.faults.at(node)));
}

// Throws InputError for weights that a whole model may have, but no kernel.
void check_weights(const SourceNode& node, const Picking& picking) {
  const Translation& translation = picking.translation;
  const std::string name = node.input(weights_index(node));
  const std::optional<ir::ValueId> weights = translation.find(name);
  if (!weights && translation.faults.count(&node) > 0) return;
  if (!weights) check_lowered(picking.model.producer(name), translation);
  if (!weights || !ir::element_count(translation.builder.shape(*weights)).constant()) {
    throw InputError(fmt::format(
        "the sizes of its weights {:?} are unknown; if they are an input of the graph, give "
        "--constant {}=FILE",
        name, escaped(name)));
  }
  if (const int dimensions = translation.builder.rank(*weights) - 2; dimensions > 2) {
    throw InputError(fmt::format(
        "{}D convolution is not supported as a kernel, only 1D and 2D; a whole model takes 3D",
        dimensions));
  }
  const auto& stored = translation.builder.stored_types;
  const ElementType type =
      stored.count(*weights) > 0 ? stored.at(*weights) : translation.type_in_model(name);
  if (type == ElementType::F32 || type == ElementType::F16 || is_op(&node, "QLinearConv")) return;
  throw InputError(fmt::format("its type is {}, but kernels take f32, f16 or quantized 8-bit data",
                               name_of(type)));
}

// The layer that the node was lowered to, with nothing but its sizes.
Problem lowered_problem(const SourceNode& node, const Translation& translation) {
  if (translation.faults.count(&node) > 0) throw InputError(translation.faults.at(&node));
  if (translation.primitives.count(&node) == 0)
    throw InputError("the type of its input, or one of its scales or zero points, is unknown");
  for (auto [i, end] = translation.primitives.at(&node); i < end; ++i) {
    const auto* layer = translation.builder.graph.nodes[i].as<ir::Convolution>();
    if (layer == nullptr) continue;
    Problem problem = layer->problem;
    problem.quantization = {};
    if ((problem.height.dynamic || problem.width.dynamic) &&
        !node.get<std::vector<std::int64_t>>("output_shape").empty())
      throw InputError("as a kernel, output_shape needs an input whose sizes are fixed");
    return problem;
  }
  throw InputError("its input is empty, or has a type that no kernel takes");
}

void convert(LayerParameter& parameter, DType dtype, const char* role) {
  if (!parameter.value || parameter.value->dtype == dtype) return;
  Array converted = parameter.value->converted(dtype);
  for (std::int64_t i = 0, count = converted.count(); i < count; ++i) {
    if (std::isinf(converted.get(i)) && std::isfinite(parameter.value->get(i))) {
      throw InputError(fmt::format("the value {} in its {} is too large for {}",
                                   parameter.value->get(i), role, name_of(dtype)));
    }
  }
  parameter.value = std::move(converted);
}

FusedLayer read_layer(const SourceNode& node, const std::string& name, const Picking& picking,
                      const ImportOptions& options) {
  const Translation& translation = picking.translation;
  check_weights(node, picking);
  FusedLayer layer{lowered_problem(node, translation), {&node}, 4, node.input(0)};
  layer.weights = picking.parameter(node.input(weights_index(node)));
  layer.bias = picking.parameter(node.input(bias_index(node)));
  layer.rank = translation.builder.rank(translation.tensors.at(layer.weights.tensor));
  Problem& problem = layer.problem;
  problem.name = name;
  problem.layout = options.layout;
  problem.bias = !layer.bias.tensor.empty();

  if (is_op(&node, "QLinearConv")) {
    read_qlinear_conv(layer, picking);
  } else if (!fuse_quantization(layer, picking)) {
    problem.dtype = problem.weights_dtype =
        options.dtype.value_or(dtype_of(translation.type_in_model(layer.weights.tensor)));
    fold_channel_arithmetic(layer, picking);
    fuse_residual(layer, picking);
    fuse_activation(layer, picking);
    convert(layer.weights, problem.dtype, "weights");
    convert(layer.bias, problem.dtype, "bias");
  }
  for (const SourceNode* fused : layer.nodes) check_lowered(fused, translation);
  validate(problem);
  problem.precision = options.precision.value_or(Precision::Accurate);

  if (auto& weights = layer.weights.value) {
    if (layer.rank == 3) weights->sizes.insert(weights->sizes.begin() + 2, 1);
    check_array(*weights, problem.weights_dtype, as_vector(problem.weights_sizes()), "its weights");
  }
  if (const auto& bias = layer.bias.value)
    check_array(*bias, problem.bias_dtype(), {problem.out_channels}, "its bias");
  return layer;
}

void add_kernel(FusedLayer layer, PickedLayers& picked) {
  PickedStep& step = picked.steps.emplace_back();
  step.kernel = layer.problem.name;
  step.op = layer.nodes[0]->op;
  for (const SourceNode* node : layer.nodes) step.nodes.push_back(node->label());
  step.inputs = {layer.input, layer.residual, layer.weights.value ? "" : layer.weights.tensor,
                 layer.bias.value ? "" : layer.bias.tensor};
  step.outputs = {layer.output()};
  step.rank = layer.rank;

  Kernel& kernel = picked.spec.kernels.emplace_back(Kernel{layer.problem, std::nullopt});
  if (layer.weights.value && (layer.bias.value || !layer.problem.bias)) {
    kernel.constants = {std::move(*layer.weights.value), std::move(layer.bias.value)};
  } else {
    step.lone_weights = std::move(layer.weights.value);
    step.lone_bias = std::move(layer.bias.value);
  }
}

// Such as the nodes that only prepared weights, which the kernels now hold.
void drop_unneeded_steps(const SourceModel& model, std::vector<PickedStep>& steps) {
  std::set<std::string> needed;
  for (const DeclaredTensor& output : model.outputs) needed.insert(output.name);
  const auto is_needed = [&](const std::string& tensor) {
    return !tensor.empty() && needed.count(tensor) > 0 && !model.is_stored(tensor);
  };
  std::vector<PickedStep> kept;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (step->kernel.empty() && std::none_of(step->outputs.begin(), step->outputs.end(), is_needed))
      continue;
    needed.insert(step->inputs.begin(), step->inputs.end());
    kept.push_back(std::move(*step));
  }
  steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

}  // namespace

PickedLayers pick_layers(const SourceModel& model, const ImportOptions& options) {
  constexpr std::size_t kLongestPrefix = 64;
  if (!options.prefix.empty() &&
      (options.prefix.size() > kLongestPrefix || !identifier_fault(options.prefix).empty())) {
    throw InputError(fmt::format("--prefix {:?}: expected a C identifier of at most {} characters",
                                 options.prefix, kLongestPrefix));
  }
  check_opsets(model);
  const ModelPart part = all_nodes(model);
  if (part.nodes.size() != model.nodes().size()) throw InputError("the graph has a cycle");
  Picking picking = translate_for_layers(model, part, options.typical);
  KernelNames names;
  // A layer's step comes where its last node was, when its residual is ready.
  std::map<const SourceNode*, FusedLayer> pending;

  PickedLayers picked;
  for (const SourceNode* node : part.nodes) {
    if (is_convolution(*node)) {
      const std::string name = claim_name(*node, options.prefix, names);
      try {
        FusedLayer layer = read_layer(*node, name, picking, options);
        picking.absorbed.insert(layer.nodes.begin(), layer.nodes.end());
        const SourceNode* last = layer.nodes.back();
        pending.emplace(last, std::move(layer));
      } catch (const InputError& error) {
        const std::vector<std::string>& wanted = options.wanted;
        if (wanted.empty() || std::count(wanted.begin(), wanted.end(), name) > 0)
          throw InputError(fmt::format("{} node {:?}: {}", node->op, node->label(), error.what()));
      }
    }
    if (auto layer = pending.extract(node)) {
      add_kernel(std::move(layer.mapped()), picked);
    } else if (picking.absorbed.count(node) == 0) {
      picked.steps.push_back(
          {"", node->full_op(), {node->label()}, node->tensors_read(), node->outputs});
    }
  }
  drop_unneeded_steps(model, picked.steps);
  if (picked.spec.kernels.empty()) {
    throw InputError(fmt::format(
        "it has no Conv, ConvTranspose or QLinearConv node to import; its operators are: {}",
        operators_left(picked)));
  }
  picked.spec.data_files = model.data_files;
  return picked;
}

std::string operators_left(const PickedLayers& picked) {
  std::map<std::string, int> counts;
  for (const PickedStep& step : picked.steps) {
    if (step.kernel.empty()) ++counts[step.op];
  }
  std::vector<std::string> entries;
  for (const auto& [op, count] : counts)
    entries.push_back(fmt::format("{} {}", count, escaped(op)));
  return fmt::format("{}", fmt::join(entries, ", "));
}

}  // namespace convc
