#include "compiler/onnx/half_precision.h"

#include <fmt/format.h>

#include <algorithm>

namespace convc {
namespace {

constexpr int kHalf = onnx::TensorProto::FLOAT16;

std::set<std::string> kept_nodes(const FlatGraph::Part& part, const WholeImportOptions& options) {
  std::set<std::string> labels;
  for (const std::string& name : options.kept_in_f32) {
    auto node = std::find_if(part.nodes.begin(), part.nodes.end(),
                             [&](const Node* each) { return label_of(*each) == name; });
    if (node == part.nodes.end()) {
      node = std::find_if(part.nodes.begin(), part.nodes.end(), [&](const Node* each) {
        return std::count(each->output().begin(), each->output().end(), name) > 0;
      });
    }
    if (node == part.nodes.end())
      throw InputError(fmt::format("--keep-f32 {:?}: the model has no such node", name));
    labels.insert(label_of(**node));
  }
  return labels;
}

bool is_half_output(const Graph& file, const std::string& name, const Translation& translation) {
  for (const onnx::ValueInfoProto& output : file.proto().output()) {
    const int type = output.type().tensor_type().elem_type();
    if (output.name() == name && type != onnx::TensorProto::UNDEFINED) return type == kHalf;
  }
  return translation.halves.count(name) > 0;
}

}  // namespace

bool gives_halves(const Node& node, const Translation& translation) {
  const std::string& op = node.op_type();
  if (op == "Cast") return int_attribute(node, "to", 0) == kHalf;
  if (op == "CastLike") return translation.halves.count(input_of(node, 1)) > 0;
  if (const std::int64_t type = int_attribute(node, "output_dtype", 0); type != 0)
    return type == kHalf;
  if (const auto* value = find_attribute(node, "value"); value != nullptr && value->has_t())
    return value->t().data_type() == kHalf;
  for (const std::string& input : node.input()) {
    const auto found = translation.tensors.find(input);
    if (found != translation.tensors.end() && is_floating(translation.builder.type(found->second)))
      return translation.halves.count(input) > 0;
  }
  return false;
}

void choose_float_types(const FlatGraph& model, const FlatGraph::Part& part,
                        const WholeImportOptions& options, Translation& translation) {
  Builder& builder = translation.builder;
  ir::Graph& graph = builder.graph;
  const auto is_half = [&](const std::string& tensor) {
    return options.dtype ? options.dtype == DType::F16 : translation.halves.count(tensor) > 0;
  };
  graph.kept_in_f32 = kept_nodes(part, options);
  if (!graph.kept_in_f32.empty() && options.dtype != DType::F16 && translation.halves.empty())
    throw InputError("--keep-f32 needs --dtype f16, or a model in F16");
  // A Cast gives its input a second name, and the first decides.
  for (const auto& [name, id] : translation.tensors) {
    ir::Value& value = graph.values[id];
    if (value.name == name) value.may_be_half = is_half(name);
  }
  std::set<std::string> half_nodes;
  for (const Node* node : part.nodes) {
    if (is_half(node->output(0))) half_nodes.insert(label_of(*node));
  }
  for (ir::Node& node : graph.nodes) {
    auto* layer = std::get_if<ir::Convolution>(&node.primitive);
    if (layer == nullptr || is_quantized(layer->problem.dtype)) continue;
    layer->may_be_half = half_nodes.count(node.origins.front()) > 0;
    layer->problem.precision = options.precision;
  }
  for (ir::Port& output : graph.outputs) {
    if (builder.type(output.value) != DType::F32 ||
        !is_half_output(model.file(), output.name, translation))
      continue;
    const Node* producer = model.producer(output.name);
    builder.begin_node("Cast", producer != nullptr ? label_of(*producer) : output.name);
    output.value =
        builder.add(ir::Map{graph.element(output.value)}, DType::F16, builder.shape(output.value));
    graph.values[output.value].name = output.name;
  }
}

}  // namespace convc
