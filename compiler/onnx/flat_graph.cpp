#include "compiler/onnx/flat_graph.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/onnx/signatures.h"
#include "core/support/error.h"

namespace convc {
namespace {

constexpr int kDeepestCall = 100;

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

// Replaces references to the function's attributes by the call's, or else by the defaults.
void bind_attributes(const Node& call, const onnx::FunctionProto& function, Node& node) {
  Node defaults;
  for (const std::string& bytes : newer_field(function, kFunctionDefaults)) {
    defaults.add_attribute()->ParseFromString(bytes);
  }
  google::protobuf::RepeatedPtrField<onnx::AttributeProto> written;
  written.Swap(node.mutable_attribute());
  for (const onnx::AttributeProto& attribute : written) {
    const onnx::AttributeProto* value = &attribute;
    if (!attribute.ref_attr_name().empty()) value = find_attribute(call, attribute.ref_attr_name());
    if (value == nullptr) value = find_attribute(defaults, attribute.ref_attr_name());
    if (value != nullptr) (*node.add_attribute() = *value).set_name(attribute.name());
  }
}

}  // namespace

FlatGraph::FlatGraph(const Graph& file) : file_(file) {
  for (const Node& node : file.proto().node()) add(node, 0);
}

void FlatGraph::add(const Node& node, int depth) {
  if (std::max(nodes_.size(), inlined_.size()) >= kMostNodes) {
    throw InputError(fmt::format("the model has more than the limit of {} nodes", kMostNodes));
  }
  for (const onnx::FunctionProto& function : file_.model().functions()) {
    if (function.name() == node.op_type() && function.domain() == node.domain() &&
        newer_field(function, kFunctionOverload) == newer_field(node, kNodeOverload)) {
      return inline_call(node, function, depth);
    }
  }
  nodes_.push_back(&node);
  for (const std::string& tensor : node.output()) {
    if (!tensor.empty()) producers_[tensor] = &node;
  }
}

void FlatGraph::inline_call(const Node& call, const onnx::FunctionProto& function, int depth) {
  if (depth == kDeepestCall) {
    throw InputError(fmt::format("the function {:?} calls itself, or is nested more than {} deep",
                                 function.name(), kDeepestCall));
  }
  const std::string prefix = fmt::format("{}#{}/", function.name(), inlined_.size());
  std::map<std::string, std::string> names = {{"", ""}};
  for (int i = 0; i < function.input_size(); ++i) names[function.input(i)] = input_of(call, i);
  for (int i = 0; i < std::min(function.output_size(), call.output_size()); ++i) {
    if (call.output(i).empty()) continue;
    const auto [known, is_new] = names.emplace(function.output(i), call.output(i));
    if (is_new) continue;
    Node& copy = inlined_.emplace_back();
    copy.set_op_type("Identity");
    copy.add_input(known->second);
    copy.add_output(call.output(i));
    add(copy, depth + 1);
  }
  for (const Node& written : function.node()) {
    if (written.output().empty()) continue;
    Node& node = inlined_.emplace_back(written);
    node.set_name(label_of(call) + "/" + label_of(written));
    for (auto* list : {node.mutable_input(), node.mutable_output()}) {
      for (std::string& tensor : *list)
        tensor = names.emplace(tensor, prefix + tensor).first->second;
    }
    bind_attributes(call, function, node);
    for (const auto& entry : function.opset_import()) {
      check_opset(entry.domain(), entry.version());
      if (entry.domain().empty() || entry.domain() == "ai.onnx")
        opsets_[&node] = static_cast<int>(entry.version());
    }
    add(node, depth + 1);
  }
}

const Node* FlatGraph::producer(const std::string& tensor) const {
  const auto found = producers_.find(tensor);
  return found == producers_.end() ? nullptr : found->second;
}

int FlatGraph::opset_of(const Node& node) const {
  const auto found = opsets_.find(&node);
  return found == opsets_.end() ? file_.opset() : found->second;
}

FlatGraph::Part FlatGraph::part(const Cut& cut) const {
  for (const auto& [flag, names] : {std::pair{"--from", &cut.from}, std::pair{"--to", &cut.to}}) {
    std::set<std::string> seen;
    for (const std::string& name : *names) {
      if (producer(name) == nullptr && !file_.is_open_input(name) &&
          file_.stored(name) == nullptr) {
        throw InputError(fmt::format("{} {:?}: the model has no such tensor", flag, name));
      }
      if (!seen.insert(name).second) {
        throw InputError(fmt::format("{} {:?}: it is given twice", flag, name));
      }
    }
  }
  Part part{{}, {}, cut.from, cut.to};
  if (cut.to.empty()) {
    for (const auto& output : file_.proto().output()) part.outputs.push_back(output.name());
  }

  // Depth first from the outputs, without recursion, since chains may be long.
  std::set<std::string> read;
  std::set<const Node*> open, done;
  std::vector<std::pair<const Node*, std::vector<std::string>>> stack = {
      {nullptr, {part.outputs.rbegin(), part.outputs.rend()}}};
  while (!stack.empty()) {
    const Node* reader = stack.back().first;
    if (stack.back().second.empty()) {
      if (reader != nullptr) part.nodes.push_back(reader);
      done.insert(reader);
      stack.pop_back();
      continue;
    }
    const std::string tensor = stack.back().second.back();
    stack.back().second.pop_back();
    read.insert(tensor);
    const Node* node = producer(tensor);
    if (node == nullptr || done.count(node) > 0 ||
        std::count(cut.from.begin(), cut.from.end(), tensor) > 0)
      continue;
    if (!open.insert(node).second) {
      part.on_cycles.insert(reader);
      continue;
    }
    const std::vector<std::string> inputs = tensors_read_by(*node);
    stack.push_back({node, {inputs.rbegin(), inputs.rend()}});
  }

  for (const std::string& name : cut.from) {
    if (read.count(name) == 0)
      throw InputError(fmt::format("--from {:?}: no output depends on it", name));
  }
  const bool is_whole = cut.from.empty() && cut.to.empty();
  for (const auto& input : file_.proto().input()) {
    const std::string& name = input.name();
    if (file_.stored(name) == nullptr && (is_whole || read.count(name) > 0) &&
        std::count(part.inputs.begin(), part.inputs.end(), name) == 0) {
      part.inputs.push_back(name);
    }
  }
  return part;
}

}  // namespace convc
