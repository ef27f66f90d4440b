#include "compiler/onnx/known_tensors.h"

#include "compiler/onnx/geometry.h"
#include "compiler/onnx/tensors.h"

namespace convc {

KnownTensors::KnownTensors(const Graph& graph, const ImportOptions& options)
    : graph_(graph), has_typical_(!options.typical.empty()) {
  std::optional<FlatGraph> flat;
  try {
    flat.emplace(graph);
  } catch (const InputError&) {
    return;  // kernels have no limit on the nodes around them
  }
  translation_ = translate_leniently(*flat, options.typical);
  translation_.faults.clear();
}

const ir::Value* KnownTensors::find(const std::string& tensor) const {
  const auto found = translation_.tensors.find(tensor);
  return found == translation_.tensors.end() ? nullptr
                                             : &translation_.builder.graph.values[found->second];
}

Shapes KnownTensors::corrected(Shapes shapes) const {
  for (const Node* node : graph_.nodes()) {
    if (!is_convolution(*node)) continue;
    for (const std::string& tensor : {input_of(*node, 0), weights_of(*node)}) {
      const ir::Value* value = find(tensor);
      if (value == nullptr) continue;
      const std::vector<Size> old = shapes.of(tensor).sizes.value_or(std::vector<Size>());
      std::vector<Size> sizes;
      for (const ir::Dim& size : value->shape) {
        const std::size_t axis = sizes.size();
        const bool was_fixed = old.size() == value->shape.size() && old[axis].is_known();
        const bool is_fixed = size.constant() && (was_fixed || tensor == weights_of(*node));
        sizes.push_back(is_fixed ? Size{*size.constant(), {}} : unique_size(tensor, axis));
      }
      const int declared = shapes.of(tensor).element_type;
      shapes.correct(tensor, {declared != onnx::TensorProto::UNDEFINED
                                  ? declared
                                  : element_type_of(translation_.type_in_model(tensor)),
                              sizes});
    }
  }
  return shapes;
}

Shapes KnownTensors::at_typical_sizes(Shapes shapes) const {
  for (const Node* node : graph_.nodes()) {
    const ir::Value* value =
        has_typical_ && is_convolution(*node) ? find(input_of(*node, 0)) : nullptr;
    if (value == nullptr) continue;
    std::vector<Size> sizes;
    for (const std::int64_t size : ir::sizes_at(value->shape, translation_.builder.graph.typical))
      sizes.push_back({size, {}});
    shapes.correct(node->input(0),
                   {element_type_of(translation_.type_in_model(node->input(0))), sizes});
  }
  return shapes;
}

void KnownTensors::complete(Operand& operand) const {
  const ir::Value* value = operand.value ? nullptr : find(operand.tensor);
  if (value != nullptr && value->constant)
    operand.value = value->constant->converted(translation_.type_in_model(operand.tensor));
}

}  // namespace convc
