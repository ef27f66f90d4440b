#include "frontends/operators/source_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/support/error.h"

namespace convc {

std::vector<Subgraph> SourceNode::subgraphs() const {
  std::vector<Subgraph> all;
  for (const auto& attribute : attributes) {
    if (const auto* graph = std::get_if<Subgraph>(&attribute.second)) all.push_back(*graph);
  }
  return all;
}

std::vector<std::string> SourceNode::tensors_read() const {
  std::vector<std::string> tensors = inputs;
  tensors.insert(tensors.end(), captures.begin(), captures.end());
  tensors.erase(std::remove(tensors.begin(), tensors.end(), ""), tensors.end());
  return tensors;
}

const Attribute* SourceNode::find(const std::string& attribute) const {
  for (const auto& [key, value] : attributes) {
    if (key == attribute) return &value;
  }
  return nullptr;
}

bool is_op(const SourceNode* node, const std::string& op) {
  return node != nullptr && node->op == op && node->domain.empty();
}

std::string escaped(const std::string& name) {
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.substr(1, quoted.size() - 2);
}

bool is_convolution(const SourceNode& node) {
  return is_op(&node, "Conv") || is_op(&node, "ConvTranspose") || is_op(&node, "QLinearConv");
}

std::size_t weights_index(const SourceNode& node) {
  return is_op(&node, "QLinearConv") ? 3 : 1;
}

std::size_t bias_index(const SourceNode& node) {
  return is_op(&node, "QLinearConv") ? 8 : 2;
}

void SourceModel::add(SourceNode node) {
  if (nodes_.size() >= kMostNodes)
    throw InputError(fmt::format("the model has more than the limit of {} nodes", kMostNodes));
  if (node.outputs.empty()) throw InputError(fmt::format("node {:?} has no output", node.name));
  for (const Subgraph& graph : node.subgraphs()) {
    for (const std::string& tensor : graph->outer_tensors()) node.captures.push_back(tensor);
  }
  const SourceNode& added = nodes_.emplace_back(std::move(node));
  for (const std::string& tensor : added.tensors_read()) readers_[tensor].push_back(&added);
  for (const std::string& tensor : added.outputs) {
    if (!tensor.empty() && !producers_.emplace(tensor, &added).second)
      throw InputError(fmt::format("two nodes write the tensor {:?}", tensor));
  }
}

const SourceNode* SourceModel::producer(const std::string& tensor) const {
  const auto found = producers_.find(tensor);
  return found == producers_.end() ? nullptr : found->second;
}

std::vector<const SourceNode*> SourceModel::readers(const std::string& tensor) const {
  std::vector<const SourceNode*> all;
  if (const auto found = readers_.find(tensor); found != readers_.end()) all = found->second;
  for (const DeclaredTensor& output : outputs) {
    if (output.name == tensor) all.push_back(nullptr);
  }
  return all;
}

bool SourceModel::is_stored(const std::string& tensor) const {
  return stored.count(tensor) > 0 || is_op(producer(tensor), "Constant");
}

std::vector<std::string> SourceModel::outer_tensors() const {
  std::vector<std::string> outer;
  const auto note = [&](const std::string& tensor) {
    if (producer(tensor) == nullptr && !is_stored(tensor) && !is_open_input(tensor))
      outer.push_back(tensor);
  };
  for (const auto& entry : readers_) note(entry.first);
  for (const DeclaredTensor& output : outputs) note(output.name);
  return outer;
}

std::vector<const SourceNode*> SourceModel::nested_nodes() const {
  std::vector<const SourceNode*> all;
  for (const SourceNode& node : nodes_) {
    all.push_back(&node);
    for (const Subgraph& graph : node.subgraphs()) {
      for (const SourceNode* inner : graph->nested_nodes()) all.push_back(inner);
    }
  }
  return all;
}

bool SourceModel::is_open_input(const std::string& tensor) const {
  return !is_stored(tensor) && std::any_of(inputs.begin(), inputs.end(),
                                           [&](const auto& input) { return input.name == tensor; });
}

}  // namespace convc
