// Types flow through the graph one node at a time. ONNX's library infers what it can, but may be
// older than the model, so it sees only the nodes that fit its own definition of their operator.
// A size that stays unknown is safe: the kernel then takes it at run time.
#include "compiler/onnx/shapes.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <onnx/shape_inference/implementation.h>

#include "compiler/onnx/geometry.h"
#include "compiler/onnx/tensors.h"
#include "core/support/error.h"

namespace convc {
namespace {

// Keeps the symbols that `is_trusted` accepts.
template <typename Predicate>
TensorType from_proto(const onnx::ValueInfoProto& info, const Predicate& is_trusted) {
  const auto& type = info.type().tensor_type();
  if (!type.has_shape()) return {type.elem_type(), std::nullopt};
  std::vector<Size> sizes;
  for (const auto& dim : type.shape().dim()) {
    if (dim.dim_value() > 0) {
      sizes.push_back({dim.dim_value(), {}});
    } else if (!dim.dim_param().empty() && is_trusted(dim.dim_param())) {
      sizes.push_back({0, dim.dim_param()});
    } else {
      sizes.push_back(unique_size(info.name(), sizes.size()));
    }
  }
  return {type.elem_type(), sizes};
}

TensorType declared_type(const onnx::ValueInfoProto& info) {
  // Some exporters write these for every unknown size, equal or not.
  return from_proto(info, [](const std::string& symbol) {
    return symbol != "?" && symbol != "None" && symbol != "-1";
  });
}

template <typename Numbers>
TensorType fixed_type(int element_type, const Numbers& numbers) {
  std::vector<Size> sizes;
  for (const std::int64_t size : numbers) sizes.push_back({size, {}});
  return {element_type, sizes};
}

void add_input(onnx::GraphProto& graph, const std::string& name, const TensorType& type) {
  onnx::ValueInfoProto& input = *graph.add_input();
  input.set_name(name);
  auto& tensor = *input.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type.element_type);
  if (!type.sizes) return;
  auto& shape = *tensor.mutable_shape();
  for (const Size& size : *type.sizes) {
    if (size.is_known()) {
      shape.add_dim()->set_dim_value(size.value);
    } else {
      shape.add_dim()->set_dim_param(size.symbol);
    }
  }
}

// Operators read shapes, axes and scales from short, intact lists.
bool may_decide_a_shape(const onnx::TensorProto* tensor, const Graph& graph) {
  constexpr int kLongest = 64;
  return tensor != nullptr && tensor->data_location() != onnx::TensorProto::EXTERNAL &&
         (tensor->dims().empty() || (tensor->dims_size() == 1 && tensor->dims(0) <= kLongest)) &&
         to_array(*tensor, graph.path());
}

// Drops what later opsets added, where it cannot change a shape.
Node without_new_attributes(Node node) {
  auto& attributes = *node.mutable_attribute();
  const auto is_harmless = [](const onnx::AttributeProto& attribute) {
    const std::string& name = attribute.name();
    return name == "antialias" || name == "saturate" ||
           ((name == "block_size" || name == "output_dtype") && attribute.i() == 0) ||
           (name == "keep_aspect_ratio_policy" && attribute.s() == "stretch");
  };
  attributes.erase(std::remove_if(attributes.begin(), attributes.end(), is_harmless),
                   attributes.end());
  node.clear_domain();
  return node;
}

// The symbol spells out the size's formula, so that two branches which shrink or grow a size
// alike, as a residual block's do, get the same one.
Size output_size(const Problem& problem, const Axis& axis, const Size& input) {
  if (input.is_known()) return {problem.output_size(axis), {}};
  const bool is_conv = problem.op == Op::Conv;
  std::int64_t offset = std::int64_t{axis.pad_begin} + axis.pad_end - axis.span();
  if (axis.padding != Padding::Explicit) offset = -1;
  if (!is_conv) offset = axis.output_padding - offset - axis.stride;
  if (axis.stride == 1 && offset == (is_conv ? -1 : 0)) return input;
  return {0, is_conv ? fmt::format("({}{:+})/{}+1", input.symbol, offset, axis.stride)
                     : fmt::format("({})*{}{:+}", input.symbol, axis.stride, offset)};
}

}  // namespace

Size unique_size(const std::string& tensor, std::size_t axis) {
  return {0, fmt::format("{}[{}]", tensor, axis)};
}

Shapes::Shapes(const Graph& graph, ConstantFolder& constants, Inputs inputs) : graph_(graph) {
  for (const auto& input : graph.proto().input()) {
    TensorType& type = types_[input.name()] = declared_type(input);
    if (inputs == Inputs::AsDeclared || !type.sizes) continue;
    for (Size& size : *type.sizes) {
      if (!size.is_known()) size = {&size == type.sizes->data() ? 1 : kTypicalSize, {}};
    }
  }
  std::map<std::string, TensorType> declared;
  for (const auto& info : graph.proto().value_info()) declared[info.name()] = declared_type(info);
  for (const auto& info : graph.proto().output()) declared[info.name()] = declared_type(info);

  for (const Node* node : graph.nodes()) {
    if (is_convolution(*node)) {
      if (const Array* weights = constants.find(weights_of(*node))) {
        types_[weights_of(*node)] = fixed_type(element_type_of(weights->dtype), weights->sizes);
      }
      infer_convolution(*node);
    } else if (node->domain() == "com.microsoft" && node->op_type() == "QLinearAdd") {
      // ONNX Runtime's quantizer puts this between QLinearConv nodes.
      const TensorType first = of(input_of(*node, 0));
      if (first.sizes == of(input_of(*node, 3)).sizes) types_[node->output(0)] = first;
    } else if (graph.stored(node->output(0)) == nullptr) {
      infer_with_library(*node);
    }
    for (const std::string& output : node->output()) merge_declared(output, declared[output]);
  }
}

TensorType Shapes::of(const std::string& tensor) const {
  if (const auto* stored = graph_.stored(tensor))
    return fixed_type(stored->data_type(), stored->dims());
  const auto found = types_.find(tensor);
  return found == types_.end() ? TensorType() : found->second;
}

// What was inferred wins: a model whose input was resized by hand keeps stale declarations.
void Shapes::merge_declared(const std::string& tensor, const TensorType& declared) {
  TensorType& type = types_[tensor];
  if (type.element_type == onnx::TensorProto::UNDEFINED) type.element_type = declared.element_type;
  if (!type.sizes) type.sizes = declared.sizes;
  if (!type.sizes || !declared.sizes || type.sizes->size() != declared.sizes->size()) return;
  for (std::size_t axis = 0; axis < type.sizes->size(); ++axis) {
    Size& size = (*type.sizes)[axis];
    if (size == unique_size(tensor, axis)) size = (*declared.sizes)[axis];
  }
}

void Shapes::infer_convolution(const Node& node) {
  const TensorType weights = of(weights_of(node));
  TensorType& output = types_[node.output(0)];
  output.element_type =
      (is_op(&node, "QLinearConv") ? of(input_of(node, 7)) : weights).element_type;
  try {
    const std::vector<Size> sizes = input_sizes_of(node, *this);
    const Problem problem = read_geometry(node, *this, *this);
    std::vector<Size> result = {sizes[0], {problem.out_channels, {}}};
    if (sizes.size() == 4) result.push_back(output_size(problem, problem.height, sizes[2]));
    result.push_back(output_size(problem, problem.width, sizes.back()));
    const auto is_empty = [](const Size& size) { return size.is_known() && size.value < 1; };
    if (std::none_of(result.begin(), result.end(), is_empty)) output.sizes = result;
  } catch (const InputError&) {
    // Importing the node reports this.
  }
}

void Shapes::infer_with_library(const Node& node) {
  if (!is_op(&node, node.op_type())) return;
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), graph_.opset());
  // The library divides by strides and follows subgraphs unchecked.
  const std::vector<std::int64_t> strides = ints_attribute(node, "strides");
  const auto has_graph = [](const auto& attribute) { return attribute.has_g(); };
  if (schema == nullptr || std::count(strides.begin(), strides.end(), 0) > 0 ||
      std::any_of(node.attribute().begin(), node.attribute().end(), has_graph)) {
    return;
  }

  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(schema->since_version());
  onnx::GraphProto& graph = *model.mutable_graph();
  *graph.add_node() = without_new_attributes(node);
  std::set<std::string> symbols;
  for (const std::string& name : tensors_read_by(node)) {
    const TensorType type = of(name);
    if (type.element_type == onnx::TensorProto::UNDEFINED) return;
    add_input(graph, name, type);
    for (const Size& size : type.sizes.value_or(std::vector<Size>())) symbols.insert(size.symbol);
    if (may_decide_a_shape(graph_.stored(name), graph_)) {
      (*graph.add_initializer() = *graph_.stored(name)).set_name(name);
    }
  }

  try {
    schema->Verify(graph.node(0));
    onnx::shape_inference::InferShapes(model);
  } catch (const std::exception&) {
    return;
  }
  for (const auto& info : graph.value_info()) {
    types_[info.name()] =
        from_proto(info, [&](const std::string& symbol) { return symbols.count(symbol) > 0; });
  }
}

}  // namespace convc
