#include "compiler/onnx/graph.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/onnx/signatures.h"
#include "compiler/onnx/tensors.h"
#include "core/support/error.h"
#include "core/support/files.h"

namespace convc {
namespace {

bool is_standard(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

// The IR version is not checked: protobuf skips the fields that later versions added.
void parse_model(const std::string& bytes, onnx::ModelProto& model) {
  if (bytes.empty()) throw InputError("the file is empty");
  if (bytes.rfind("version https://git-lfs", 0) == 0) {
    throw InputError("the file is a Git LFS pointer, not an ONNX model; run `git lfs pull`");
  }
  if (!model.ParseFromString(bytes) || !model.has_graph() || model.opset_import().empty()) {
    throw InputError("the file is truncated, or is not an ONNX model");
  }
}

// A Constant node may hold numbers where others hold a tensor.
const onnx::TensorProto* value_of_constant(Node& node) {
  if (node.attribute_size() != 1) return nullptr;
  onnx::AttributeProto& value = *node.mutable_attribute(0);
  if (value.has_t()) return &value.t();
  const bool is_float = value.has_f() || !value.floats().empty();
  if (!is_float && !value.has_i() && value.ints().empty()) return nullptr;

  onnx::TensorProto& tensor = *value.mutable_t();
  tensor.set_data_type(is_float ? onnx::TensorProto::FLOAT : onnx::TensorProto::INT64);
  *tensor.mutable_float_data() = value.floats();
  *tensor.mutable_int64_data() = value.ints();
  if (value.has_f()) {
    tensor.add_float_data(value.f());
  } else if (value.has_i()) {
    tensor.add_int64_data(value.i());
  } else {
    tensor.add_dims(value.floats_size() + value.ints_size());
  }
  return &tensor;
}

void fill_sparse_tensors(onnx::GraphProto& graph, const std::filesystem::path& model) {
  std::int64_t room = kMostSparseElements;
  for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer())
    *graph.add_initializer() = dense_tensor(sparse, model, room);
  for (Node& node : *graph.mutable_node()) {
    if (!is_op(&node, "Constant") || node.attribute_size() != 1 ||
        node.attribute(0).name() != "sparse_value")
      continue;
    onnx::AttributeProto& value = *node.mutable_attribute(0);
    *value.mutable_t() = dense_tensor(value.sparse_tensor(), model, room);
    value.set_name("value");
    value.set_type(onnx::AttributeProto::TENSOR);
  }
}

void check_fits(const onnx::TensorProto& tensor, const onnx::TypeProto::Tensor& type,
                const std::string& flag) {
  if (tensor.data_type() != type.elem_type()) {
    throw InputError(fmt::format("{}: the file holds {}, but the input is {}", flag,
                                 element_type_name(tensor.data_type()),
                                 element_type_name(type.elem_type())));
  }
  const auto& dims = type.shape().dim();
  const auto fits = [](std::int64_t size, const auto& dim) {
    return dim.dim_value() <= 0 || dim.dim_value() == size;
  };
  const auto is_one = [](std::int64_t size) { return size == 1; };
  const auto& sizes = tensor.dims();
  const bool both_scalar = dims.size() + sizes.size() <= 1 &&
                           std::all_of(sizes.begin(), sizes.end(), is_one) &&
                           (dims.empty() || fits(1, dims[0]));
  if (!type.has_shape() || both_scalar ||
      std::equal(sizes.begin(), sizes.end(), dims.begin(), dims.end(), fits)) {
    return;
  }
  std::vector<std::string> declared;
  for (const auto& dim : dims) {
    declared.push_back(dim.dim_value() > 0 ? std::to_string(dim.dim_value()) : "?");
  }
  throw InputError(fmt::format("{}: the file has the sizes [{}], but the input has [{}]", flag,
                               fmt::join(sizes, ", "), fmt::join(declared, ", ")));
}

}  // namespace

Graph::Graph(std::filesystem::path path,
             const std::map<std::string, std::filesystem::path>& constants, bool allow_cycles)
    : path_(std::move(path)) {
  parse_model(read_file(path_), model_);
  for (const auto& entry : model_.opset_import()) {
    check_opset(entry.domain(), entry.version());
    if (is_standard(entry.domain())) opset_ = static_cast<int>(entry.version());
  }
  fill_sparse_tensors(*model_.mutable_graph(), path_);
  for (const auto& [input, file] : constants) supply(input, file);
  sort_nodes();
  if (!allow_cycles && static_cast<int>(nodes_.size()) != proto().node_size()) {
    throw InputError("the graph has a cycle");
  }
  index_constants();
}

void Graph::supply(const std::string& input, const std::filesystem::path& file) {
  const std::string flag = fmt::format("--constant {}={}", input, file.string());
  std::vector<std::string> names;
  for (const auto& candidate : proto().input()) {
    names.push_back(candidate.name());
    if (candidate.name() != input) continue;
    onnx::TensorProto tensor = read_tensor(file);
    check_fits(tensor, candidate.type().tensor_type(), flag);
    tensor.set_name(input);
    // Coming last, it replaces any default value in the index.
    *model_.mutable_graph()->add_initializer() = std::move(tensor);
    data_files_.push_back(file);
    return;
  }
  throw InputError(
      fmt::format("{}: the graph has no such input; it has {}", flag, fmt::join(names, ", ")));
}

void Graph::index_constants() {
  for (const auto& tensor : proto().initializer()) stored_[tensor.name()] = &tensor;
  for (Node& node : *model_.mutable_graph()->mutable_node()) {
    if (!is_op(&node, "Constant")) continue;
    if (const auto* value = value_of_constant(node)) stored_[node.output(0)] = value;
  }
  for (const auto& [name, tensor] : stored_) {
    if (tensor->data_location() != onnx::TensorProto::EXTERNAL) continue;
    const std::filesystem::path file = external_file(*tensor, path_);
    if (std::find(data_files_.begin(), data_files_.end(), file) == data_files_.end())
      data_files_.push_back(file);
  }
}

// ONNX asks for sorted nodes, but quantizers and F16 converters append theirs at the end.
void Graph::sort_nodes() {
  std::map<const Node*, int> positions;
  for (const Node& node : proto().node()) {
    if (node.output().empty()) {
      throw InputError(fmt::format("node \"{}\" has no output", node.name()));
    }
    positions.emplace(&node, static_cast<int>(positions.size()));
    for (const std::string& tensor : node.output()) {
      if (!tensor.empty() && !producers_.emplace(tensor, &node).second) {
        throw InputError(fmt::format("two nodes write the tensor \"{}\"", tensor));
      }
    }
  }

  std::vector<int> waiting(positions.size());
  std::set<int> ready;
  for (const Node& node : proto().node()) {
    for (const std::string& tensor : tensors_read_by(node)) {
      consumers_[tensor].push_back(&node);
      if (producer(tensor) != nullptr) ++waiting[positions[&node]];
    }
    if (waiting[positions[&node]] == 0) ready.insert(positions[&node]);
  }
  while (!ready.empty()) {
    nodes_.push_back(&proto().node(ready.extract(ready.begin()).value()));
    for (const std::string& tensor : nodes_.back()->output()) {
      for (const Node* reader : consumers(tensor)) {
        if (--waiting[positions[reader]] == 0) ready.insert(positions[reader]);
      }
    }
  }
  for (const auto& output : proto().output()) consumers_[output.name()].push_back(nullptr);
}

const Node* Graph::producer(const std::string& tensor) const {
  const auto found = producers_.find(tensor);
  return found == producers_.end() ? nullptr : found->second;
}

std::vector<const Node*> Graph::consumers(const std::string& tensor) const {
  const auto found = consumers_.find(tensor);
  return found == consumers_.end() ? std::vector<const Node*>() : found->second;
}

const onnx::TensorProto* Graph::stored(const std::string& tensor) const {
  const auto found = stored_.find(tensor);
  return found == stored_.end() ? nullptr : found->second;
}

bool Graph::is_open_input(const std::string& tensor) const {
  return stored(tensor) == nullptr &&
         std::any_of(proto().input().begin(), proto().input().end(),
                     [&](const auto& input) { return input.name() == tensor; });
}

std::string naming_file(const std::filesystem::path& model, const std::string& cause) {
  const std::string place = model.string() + ": ";
  return cause.rfind(place, 0) == 0 ? cause : place + cause;
}

bool is_op(const Node* node, const std::string& op) {
  return node != nullptr && node->op_type() == op && is_standard(node->domain());
}

const std::string& label_of(const Node& node) {
  return node.name().empty() ? node.output(0) : node.name();
}

std::string input_of(const Node& node, int index) {
  return index < node.input_size() ? node.input(index) : std::string();
}

std::vector<std::string> tensors_read_by(const Node& node) {
  std::vector<std::string> tensors(node.input().begin(), node.input().end());
  for (const auto& attribute : node.attribute()) {
    for (const Node& inner : attribute.g().node()) {
      const std::vector<std::string> read = tensors_read_by(inner);
      tensors.insert(tensors.end(), read.begin(), read.end());
    }
    for (const auto& output : attribute.g().output()) tensors.push_back(output.name());
  }
  tensors.erase(std::remove(tensors.begin(), tensors.end(), ""), tensors.end());
  return tensors;
}

const onnx::AttributeProto* find_attribute(const Node& node, const std::string& name) {
  for (const auto& attribute : node.attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

std::int64_t int_attribute(const Node& node, const std::string& name, std::int64_t fallback) {
  const auto* attribute = find_attribute(node, name);
  return attribute != nullptr ? attribute->i() : fallback;
}

float float_attribute(const Node& node, const std::string& name, float fallback) {
  const auto* attribute = find_attribute(node, name);
  return attribute != nullptr ? attribute->f() : fallback;
}

std::vector<std::int64_t> ints_attribute(const Node& node, const std::string& name) {
  const auto* attribute = find_attribute(node, name);
  if (attribute == nullptr) return {};
  return {attribute->ints().begin(), attribute->ints().end()};
}

}  // namespace convc
