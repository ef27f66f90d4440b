#include "frontends/onnx/reader.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "core/support/error.h"
#include "core/support/files.h"
#include "frontends/onnx/tensors.h"

namespace convc {
namespace {

using onnx::AttributeProto;
using onnx::NodeProto;

constexpr int kDeepestCall = 100;
constexpr int kDeepestNesting = 24;

// Fields that ONNX added after the version of its library that convc is built with.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

template <typename Message>
std::vector<std::string> newer_field(const Message& message, int number) {
  std::vector<std::string> values;
  for (int i = 0; i < message.unknown_fields().field_count(); ++i) {
    const google::protobuf::UnknownField& field = message.unknown_fields().field(i);
    if (field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED &&
        !field.length_delimited().empty()) {
      values.push_back(field.length_delimited());
    }
  }
  return values;
}

// The IR version is not checked: protobuf skips the fields that later versions added.
onnx::ModelProto parse_model(const std::string& bytes) {
  if (bytes.empty()) throw InputError("the file is empty");
  if (bytes.rfind("version https://git-lfs", 0) == 0)
    throw InputError("the file is a Git LFS pointer, not an ONNX model; run `git lfs pull`");
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes) || !model.has_graph() || model.opset_import().empty())
    throw InputError("the file is truncated, or is not an ONNX model");
  return model;
}

std::string plain_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

const std::string& label_of(const NodeProto& node) {
  return node.name().empty() ? node.output(0) : node.name();
}

// Replaces references to the function's attributes by the call's, or else by the defaults.
void bind_attributes(const NodeProto& call, const onnx::FunctionProto& function, NodeProto& node) {
  google::protobuf::RepeatedPtrField<AttributeProto> given = call.attribute(), written;
  for (const std::string& bytes : newer_field(function, kFunctionDefaults))
    given.Add()->ParseFromString(bytes);
  written.Swap(node.mutable_attribute());
  for (const AttributeProto& attribute : written) {
    const std::string& reference = attribute.ref_attr_name();
    const auto value = std::find_if(given.begin(), given.end(),
                                    [&](const auto& each) { return each.name() == reference; });
    if (reference.empty() || value != given.end())
      (*node.add_attribute() = reference.empty() ? attribute : *value).set_name(attribute.name());
  }
}

// Makes a node of a function's body, and all that is nested in it, a part of one call.
void bind_to_call(const NodeProto& call, const onnx::FunctionProto& function,
                  const std::function<void(std::string&)>& rename, NodeProto& node) {
  for (auto* list : {node.mutable_input(), node.mutable_output()}) {
    for (std::string& tensor : *list) rename(tensor);
  }
  for (AttributeProto& attribute : *node.mutable_attribute()) {
    if (!attribute.has_g()) continue;
    onnx::GraphProto& graph = *attribute.mutable_g();
    for (auto* list : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (onnx::ValueInfoProto& tensor : *list) rename(*tensor.mutable_name());
    }
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) rename(*tensor.mutable_name());
    for (auto& sparse : *graph.mutable_sparse_initializer())
      rename(*sparse.mutable_values()->mutable_name());
    for (NodeProto& inner : *graph.mutable_node()) bind_to_call(call, function, rename, inner);
  }
  bind_attributes(call, function, node);
}

// The earliest files give no types.
AttributeProto::AttributeType type_of(const AttributeProto& given) {
  using A = AttributeProto;
  if (given.type() != A::UNDEFINED) return given.type();
  if (given.has_f() || given.has_i()) return given.has_f() ? A::FLOAT : A::INT;
  if (given.has_s() || given.has_t()) return given.has_s() ? A::STRING : A::TENSOR;
  return given.floats().empty() ? A::INTS : A::FLOATS;
}

class Reader {
 public:
  Reader(const std::filesystem::path& path, Calls calls)
      : path_(path), file_(parse_model(read_file(path))) {
    if (calls == Calls::Kept) file_.clear_functions();
  }

  SourceModel read() {
    const int version = use_opsets(file_.opset_import(), 0);
    read_metadata();
    read_graph(*file_.mutable_graph(), version, 0);
    return std::move(model_);
  }

 private:
  void read_graph(onnx::GraphProto& graph, int version, int depth) {
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
      StoredTensor& stored = graph_->stored[tensor.name()];
      stored = take(tensor);
    }
    for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer())
      graph_->stored[sparse.values().name()] = densified(sparse);
    for (const auto& input : graph.input()) graph_->inputs.push_back(declare(input));
    for (const auto& inner : graph.value_info()) declare(inner);
    for (const auto& output : graph.output()) graph_->outputs.push_back(declare(output));
    for (NodeProto& node : *graph.mutable_node()) add(node, version, depth);
  }

  Subgraph read_subgraph(onnx::GraphProto& graph, int version, int depth) {
    if (++nesting_ > kDeepestNesting)
      throw InputError(fmt::format(
          "its loops and branches are nested more than the limit of {} deep", kDeepestNesting));
    const auto inner = std::make_shared<SourceModel>();
    SourceModel* outer = std::exchange(graph_, inner.get());
    read_graph(graph, version, depth);
    graph_ = outer;
    --nesting_;
    return inner;
  }

  StoredTensor take(onnx::TensorProto& tensor) {
    if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
      const std::filesystem::path file = external_file(tensor, path_);
      auto& files = model_.data_files;
      if (std::count(files.begin(), files.end(), file) == 0) files.push_back(file);
    }
    return stored_tensor(std::move(tensor), path_);
  }

  StoredTensor densified(const onnx::SparseTensorProto& sparse) {
    return stored_tensor(dense_tensor(sparse, path_, sparse_room_), path_);
  }

  // Of several declarations, the first with a rank counts.
  DeclaredTensor declare(const onnx::ValueInfoProto& info) {
    const auto& type = info.type().tensor_type();
    DeclaredTensor tensor{info.name(), ElementType{type.elem_type()}};
    tensor.is_tensor = info.type().has_tensor_type();
    if (type.has_shape()) tensor.sizes.emplace();
    for (const auto& dim : type.shape().dim()) {
      const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
      tensor.sizes->push_back(is_fixed ? dim.dim_value() : kRunTimeSize);
      // Some exporters write these for every unknown size, equal or not.
      const std::string& name = dim.dim_param();
      tensor.size_names.push_back(name == "?" || name == "None" || name == "-1" ? "" : name);
    }
    DeclaredTensor& known = graph_->declared.try_emplace(info.name(), tensor).first->second;
    if (!known.sizes && tensor.sizes) known = tensor;
    return tensor;
  }

  // Returns the version of the standard operators, which stays as it is if they are not named.
  template <typename Opsets>
  int use_opsets(const Opsets& opsets, int version) {
    for (const onnx::OperatorSetIdProto& entry : opsets) {
      const std::string domain = plain_domain(entry.domain());
      model_.opsets[domain] = std::max(model_.opsets[domain], entry.version());
      if (domain.empty())
        version = static_cast<int>(std::clamp<std::int64_t>(entry.version(), 0, INT_MAX));
    }
    return version;
  }

  void read_metadata() {
    std::vector<std::string> opsets;
    for (const auto& [domain, version] : model_.opsets)
      opsets.push_back(fmt::format("{} {}", domain.empty() ? "ai.onnx" : domain, version));
    model_.metadata["opsets"] = fmt::format("{}", fmt::join(opsets, ", "));
    std::string producer = file_.producer_name();
    if (!file_.producer_version().empty()) producer += " " + file_.producer_version();
    if (!producer.empty()) model_.metadata["producer"] = producer;
    if (!file_.doc_string().empty()) model_.metadata["description"] = file_.doc_string();
    for (const auto& entry : file_.metadata_props()) model_.metadata[entry.key()] = entry.value();
  }

  Attribute value_of(AttributeProto& given, int version, int depth) {
    switch (type_of(given)) {
      case AttributeProto::INT:
        return std::int64_t{given.i()};
      case AttributeProto::FLOAT:
        return given.f();
      case AttributeProto::STRING:
        return given.s();
      case AttributeProto::INTS:
        return std::vector<std::int64_t>(given.ints().begin(), given.ints().end());
      case AttributeProto::FLOATS:
        return std::vector<float>(given.floats().begin(), given.floats().end());
      case AttributeProto::TENSOR:
        return take(*given.mutable_t());
      case AttributeProto::STRINGS:
        return std::vector<std::string>(given.strings().begin(), given.strings().end());
      case AttributeProto::GRAPH:
        return read_subgraph(*given.mutable_g(), version, depth);
      default:
        return OpaqueAttribute{AttributeProto::AttributeType_Name(given.type())};
    }
  }

  // Takes the node's tensors out of it.
  void add(NodeProto& written, int version, int depth) {
    for (const onnx::FunctionProto& function : file_.functions()) {
      if (function.name() == written.op_type() && function.domain() == written.domain() &&
          newer_field(function, kFunctionOverload) == newer_field(written, kNodeOverload) &&
          !written.output().empty()) {
        return inline_call(written, function, depth);
      }
    }
    SourceNode node{written.name(), written.op_type(), plain_domain(written.domain()), version};
    node.inputs.assign(written.input().begin(), written.input().end());
    node.outputs.assign(written.output().begin(), written.output().end());
    for (AttributeProto& given : *written.mutable_attribute()) {
      if (is_op(&node, "Constant") && given.name() == "sparse_value") {
        node.attributes.emplace_back("value", densified(given.sparse_tensor()));
      } else {
        node.attributes.emplace_back(given.name(), value_of(given, version, depth));
      }
    }
    graph_->add(std::move(node));
  }

  void inline_call(const NodeProto& call, const onnx::FunctionProto& function, int depth) {
    if (depth == kDeepestCall) {
      throw InputError(fmt::format("the function {:?} calls itself, or is nested more than {} deep",
                                   function.name(), kDeepestCall));
    }
    const int version = use_opsets(function.opset_import(), use_opsets(file_.opset_import(), 0));
    const auto add_inlined = [&](NodeProto& node) {
      if (++inlined_ > kMostNodes)
        throw InputError(fmt::format("the model has more than the limit of {} nodes", kMostNodes));
      add(node, version, depth + 1);
    };
    const std::string prefix = fmt::format("{}#{}/", function.name(), inlined_);
    std::map<std::string, std::string> names = {{"", ""}};
    for (int i = 0; i < function.input_size(); ++i)
      names[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    for (int i = 0; i < std::min(function.output_size(), call.output_size()); ++i) {
      if (call.output(i).empty()) continue;
      const auto [known, is_new] = names.emplace(function.output(i), call.output(i));
      if (is_new) continue;
      NodeProto copy;
      copy.set_op_type("Identity");
      copy.add_input(known->second);
      copy.add_output(call.output(i));
      add_inlined(copy);
    }
    for (NodeProto node : function.node()) {
      if (node.output().empty()) continue;
      node.set_name(label_of(call) + "/" + label_of(node));
      bind_to_call(
          call, function,
          [&](std::string& tensor) {
            tensor = names.emplace(tensor, prefix + tensor).first->second;
          },
          node);
      add_inlined(node);
    }
  }

  std::filesystem::path path_;
  onnx::ModelProto file_;
  SourceModel model_;
  SourceModel* graph_ = &model_;  // or the subgraph in progress
  int nesting_ = 0;
  std::size_t inlined_ = 0;  // nodes, with those that are calls themselves
  std::int64_t sparse_room_ = kMostSparseElements;
};

}  // namespace

SourceModel read_onnx(const std::filesystem::path& path, Calls calls) {
  return Reader(path, calls).read();
}

}  // namespace convc
