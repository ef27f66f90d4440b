// Chooses which of a whole model's floats may be F16.
#include <fmt/format.h>

#include <algorithm>

#include "frontends/operators/model/whole_model.h"

namespace convc {
namespace {

std::set<std::string> kept_nodes(const ModelPart& part, const ImportOptions& options) {
  std::set<std::string> labels;
  for (const std::string& name : options.kept_in_f32) {
    auto node = std::find_if(part.nodes.begin(), part.nodes.end(),
                             [&](const SourceNode* each) { return each->label() == name; });
    if (node == part.nodes.end()) {
      node = std::find_if(part.nodes.begin(), part.nodes.end(), [&](const SourceNode* each) {
        return std::count(each->outputs.begin(), each->outputs.end(), name) > 0;
      });
    }
    if (node == part.nodes.end())
      throw InputError(fmt::format("--keep-f32 {:?}: the model has no such node", name));
    labels.insert((*node)->label());
  }
  return labels;
}

bool is_half_output(const SourceModel& model, const std::string& name,
                    const Translation& translation) {
  for (const DeclaredTensor& output : model.outputs) {
    if (output.name == name && output.type != ElementType::Unknown)
      return output.type == ElementType::F16;
  }
  return translation.halves.count(name) > 0;
}

}  // namespace

void choose_float_types(const SourceModel& model, const ModelPart& part,
                        const ImportOptions& options, Translation& translation) {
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
  for (const SourceNode* node : part.nodes) {
    if (is_half(node->outputs[0])) half_nodes.insert(node->label());
  }
  for (ir::Node& node : graph.nodes) {
    auto* layer = std::get_if<ir::Convolution>(&node.primitive);
    if (layer == nullptr || is_quantized(layer->problem.dtype)) continue;
    layer->may_be_half = half_nodes.count(node.origins.front()) > 0;
    layer->problem.precision = options.precision.value_or(Precision::Accurate);
  }
  for (ir::Port& output : graph.outputs) {
    if (builder.type(output.value) != DType::F32 ||
        !is_half_output(model, output.name, translation))
      continue;
    const SourceNode* producer = model.producer(output.name);
    builder.begin_node("Cast", producer != nullptr ? producer->label() : output.name);
    output.value =
        builder.add(ir::Map{graph.element(output.value)}, DType::F16, builder.shape(output.value));
    graph.values[output.value].name = output.name;
  }
}

}  // namespace convc
