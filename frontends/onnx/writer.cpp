#include "frontends/onnx/writer.h"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <climits>

#include "core/support/error.h"
#include "core/support/files.h"
#include "frontends/operators/parts.h"

namespace convc {
namespace {

// That of opset 13. In the first three, every weight had to be an input too.
constexpr std::int64_t kLeastIrVersion = 7;

void write_tensor(const StoredTensor& tensor, onnx::TensorProto& written) {
  written.set_data_type(static_cast<int>(tensor.type));
  for (const std::int64_t size : tensor.sizes) written.add_dims(size);
  std::string& bytes = *written.mutable_raw_data();
  Array array = tensor.read();
  if (tensor.type == ElementType::BF16) {
    for (std::size_t i = 2; i < array.bytes.size(); i += sizeof(float))
      bytes.append(reinterpret_cast<const char*>(&array.bytes[i]), 2);
    return;
  }
  array = array.converted(dtype_of(tensor.type));
  bytes.assign(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
}

void write_declaration(const DeclaredTensor& tensor, onnx::ValueInfoProto& written) {
  written.set_name(tensor.name);
  if (!tensor.is_tensor) return;
  auto& type = *written.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(tensor.type));
  if (!tensor.sizes) return;
  auto& shape = *type.mutable_shape();
  for (std::size_t axis = 0; axis < tensor.sizes->size(); ++axis) {
    auto& size = *shape.add_dim();
    if ((*tensor.sizes)[axis] != kRunTimeSize) size.set_dim_value((*tensor.sizes)[axis]);
    if (!tensor.size_names[axis].empty()) size.set_dim_param(tensor.size_names[axis]);
  }
}

class Writer {
 public:
  std::set<std::string> domains = {""};

  void write_contents(const SourceModel& model, onnx::GraphProto& graph) {
    const ModelPart part = part_between(model, {}, {});
    std::set<std::string> read(part.outputs.begin(), part.outputs.end());
    for (const SourceNode* node : part.nodes) {
      write_node(*node, *graph.add_node());
      for (const std::string& tensor : node->tensors_read()) read.insert(tensor);
    }
    for (const auto& [name, tensor] : model.stored) {
      if (read.count(name) == 0 || model.producer(name) != nullptr) continue;
      onnx::TensorProto& written = *graph.add_initializer();
      written.set_name(name);
      write_tensor(tensor, written);
    }
  }

 private:
  void write_node(const SourceNode& node, onnx::NodeProto& written) {
    domains.insert(node.domain);
    written.set_op_type(node.op);
    if (!node.name.empty()) written.set_name(node.name);
    if (!node.domain.empty()) written.set_domain(node.domain);
    for (const std::string& tensor : node.inputs) written.add_input(tensor);
    for (const std::string& tensor : node.outputs) written.add_output(tensor);
    for (const auto& [name, value] : node.attributes) {
      if (std::holds_alternative<OpaqueAttribute>(value)) continue;
      onnx::AttributeProto& attribute = *written.add_attribute();
      attribute.set_name(name);
      attribute.set_type(write_value(value, attribute));
    }
  }

  onnx::AttributeProto::AttributeType write_value(const Attribute& value,
                                                  onnx::AttributeProto& written) {
    using A = onnx::AttributeProto;
    if (const auto* number = std::get_if<std::int64_t>(&value))
      return written.set_i(*number), A::INT;
    if (const auto* number = std::get_if<float>(&value)) return written.set_f(*number), A::FLOAT;
    if (const auto* text = std::get_if<std::string>(&value)) return written.set_s(*text), A::STRING;
    if (const auto* list = std::get_if<std::vector<std::int64_t>>(&value)) {
      written.mutable_ints()->Add(list->begin(), list->end());
      return A::INTS;
    }
    if (const auto* list = std::get_if<std::vector<float>>(&value)) {
      written.mutable_floats()->Add(list->begin(), list->end());
      return A::FLOATS;
    }
    if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
      for (const std::string& text : *list) written.add_strings(text);
      return A::STRINGS;
    }
    if (const auto* tensor = std::get_if<StoredTensor>(&value)) {
      write_tensor(*tensor, *written.mutable_t());
      return A::TENSOR;
    }
    const SourceModel& body = *std::get<Subgraph>(value);
    onnx::GraphProto& graph = *written.mutable_g();
    graph.set_name(written.name());
    for (const DeclaredTensor& input : body.inputs) write_declaration(input, *graph.add_input());
    for (const DeclaredTensor& output : body.outputs)
      write_declaration(output, *graph.add_output());
    write_contents(body, graph);
    return A::GRAPH;
  }
};

}  // namespace

std::string onnx_bytes(const SourceModel& model, const std::filesystem::path& original) {
  onnx::ModelProto file;
  if (!file.ParseFromString(read_file(original)))
    throw InputError(fmt::format("{}: the file has changed since it was read", original.string()));
  file.set_ir_version(std::max(file.ir_version(), kLeastIrVersion));
  file.clear_functions();
  file.clear_training_info();
  file.clear_opset_import();
  onnx::GraphProto& graph = *file.mutable_graph();
  graph.clear_node();
  graph.clear_initializer();
  graph.clear_sparse_initializer();
  graph.clear_value_info();
  graph.clear_quantization_annotation();
  for (int i = graph.input_size(); i-- > 0;) {
    if (!model.is_open_input(graph.input(i).name())) graph.mutable_input()->DeleteSubrange(i, 1);
  }
  Writer writer;
  writer.write_contents(model, graph);
  for (const auto& [domain, version] : model.opsets) {
    if (writer.domains.count(domain) == 0) continue;
    onnx::OperatorSetIdProto& opset = *file.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  if (file.ByteSizeLong() > INT_MAX)
    throw InputError("the result is over the limit of 2 GiB for one ONNX file");
  return file.SerializeAsString();
}

}  // namespace convc
