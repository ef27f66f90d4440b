// The graph knows more sizes and constants than a file plainly states, and comes to know more with
// each release. But whether a size is fixed decides a kernel's residual, and the layout of its
// packed weights. So only the stated ones count, and the others become run-time sizes.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "frontends/operators/layers/fused_layer.h"
#include "frontends/operators/operator.h"

namespace convc {
namespace {

// Other domains, and what came after opset 17.
bool states_no_rank(const SourceNode& node) {
  static const std::set<std::string> recent = {"Gelu", "GroupNormalization", "Mish", "Swish"};
  const bool reduces = node.op.rfind("Reduce", 0) == 0 && node.op != "ReduceSum";
  return (!node.domain.empty() && node.op != "QLinearAdd") || recent.count(node.op) > 0 ||
         (reduces && node.inputs.size() > 1) || node.find("num_outputs") != nullptr;
}

bool is_size_list(const Builder& b, ir::ValueId value) {
  return b.type(value) == DType::S64 && b.known(value);
}

// One input of a Concat that fixes a size beside its axis fixes it for all.
void take_fixed_sizes(const SourceNode& concat, const Translation& translation, ir::Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  const int joined = axis_within(concat.integer("axis", 0), rank);
  for (const std::string& input : concat.inputs) {
    const ir::Shape part = translation.builder.shape(translation.tensors.at(input));
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != joined && part[axis].constant()) shape[axis] = part[axis];
    }
  }
}

// A node states none of its sizes if the model computes them, and otherwise only those that are
// fixed or that it leaves alone. A declaration states the rest.
void open_unstated_sizes(const SourceModel& model, Translation& translation,
                         const SourceNode& node) {
  if (is_convolution(node) || translation.primitives.count(&node) == 0) return;
  Builder& b = translation.builder;
  bool is_vague = states_no_rank(node), is_computed = false;
  const bool resizes = node.op == "Resize" || node.op == "Upsample";
  const bool pools = node.op == "MaxPool" || node.op == "AveragePool";
  std::set<ir::Dim> given;
  for (const std::string& input : node.inputs) {
    if (input.empty() || model.is_stored(input)) continue;
    const ir::ValueId value = translation.tensors.at(input);
    is_computed |= is_size_list(b, value) || (resizes && input != node.inputs[0]);
    is_vague |= translation.vague.count(input) > 0;
    for (const ir::Dim& size : b.shape(value)) given.insert(size);
  }
  is_vague |= is_computed && node.op == "Reshape";

  for (const std::string& output : node.outputs) {
    const std::optional<ir::ValueId> value = translation.find(output);
    if (!value || is_size_list(b, *value)) continue;
    ir::Shape shape = b.shape(*value);
    std::optional<InputType> declared = declared_type(model, output);
    if (declared && declared->sizes.size() != shape.size()) declared.reset();
    if (is_vague && !declared) translation.vague.insert(output);
    if (b.constant(*value) != nullptr) continue;
    if (node.op == "Concat") take_fixed_sizes(node, translation, shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const bool is_kept = given.count(shape[axis]) > 0 && !resizes && !(pools && axis >= 2);
      const bool is_stated = !is_vague && !is_computed && (shape[axis].constant() || is_kept);
      if (is_stated || (declared && declared->sizes[axis] != kRunTimeSize)) continue;
      shape[axis] = translation.open_size(output, axis, declared ? declared->size_names[axis] : "",
                                          shape[axis].at(b.graph.typical));
    }
    if (shape != b.shape(*value))
      translation.tensors[output] = b.graph.add_value({output, b.type(*value), shape});
  }
}

void set_typical_sizes(const InputSizes& typical, InputTypes& inputs) {
  for (const auto& [name, sizes] : typical) {
    const auto input = name.empty() && inputs.size() == 1 ? inputs.begin() : inputs.find(name);
    if (input == inputs.end())
      throw InputError(fmt::format("--typical {:?}: the model has no such input", name));
    if (!sizes_fit(sizes, input->second.sizes)) {
      throw InputError(
          fmt::format("--typical {} does not fit the input's sizes {}, where -1 is any", sizes,
                      input->second.sizes));
    }
    input->second.typical = sizes;
  }
}

}  // namespace

Picking translate_for_layers(const SourceModel& model, const ModelPart& part,
                             const InputSizes& typical) {
  InputTypes inputs = declared_inputs(model, part);
  set_typical_sizes(typical, inputs);
  // Weights need all the sizes that can be had.
  std::set<const SourceNode*> make_weights;
  for (auto node = part.nodes.rbegin(); node != part.nodes.rend(); ++node) {
    if (is_convolution(**node))
      make_weights.insert(model.producer((*node)->input(weights_index(**node))));
    if (make_weights.count(*node) == 0) continue;
    for (const std::string& input : (*node)->inputs) make_weights.insert(model.producer(input));
  }
  const auto after_node = [&](Translation& translation, const SourceNode& node) {
    if (make_weights.count(&node) == 0) open_unstated_sizes(model, translation, node);
  };
  Picking picking{model, translate_tolerantly(model, part, inputs, after_node)};

  static const std::set<std::string> restating = {"Cast",     "ConstantOfShape", "DequantizeLinear",
                                                  "Identity", "QuantizeLinear",  "Reshape",
                                                  "Squeeze",  "Transpose",       "Unsqueeze"};
  const auto is_plain = [&](const std::string& tensor) {
    return tensor.empty() || picking.plain_constant(tensor) != nullptr;
  };
  for (const SourceNode* node : part.nodes) {
    if (restating.count(node->full_op()) > 0 && node->integer("block_size", 0) == 0 &&
        std::all_of(node->inputs.begin(), node->inputs.end(), is_plain))
      picking.restated.insert(node->outputs[0]);
  }
  return picking;
}

const Array* Picking::plain_constant(const std::string& tensor) const {
  const std::optional<ir::ValueId> value = translation.find(tensor);
  if (!value || (!model.is_stored(tensor) && restated.count(tensor) == 0)) return nullptr;
  const auto& types = translation.builder.stored_types;
  const bool is_widened = types.count(*value) > 0 && !find_dtype(types.at(*value));
  return is_widened ? nullptr : translation.builder.constant(*value);
}

LayerParameter Picking::parameter(const std::string& tensor) const {
  const std::optional<ir::ValueId> value = translation.find(tensor);
  const Array* array = value ? translation.builder.constant(*value) : nullptr;
  if (array == nullptr) return {tensor, std::nullopt};
  return {tensor, array->converted(dtype_of(translation.type_in_model(tensor)))};
}

const SourceNode* Picking::next_node(const FusedLayer& layer) const {
  const std::vector<const SourceNode*> readers = model.readers(layer.output());
  return readers.size() == 1 && absorbed.count(readers[0]) == 0 ? readers[0] : nullptr;
}

}  // namespace convc
