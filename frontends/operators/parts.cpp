#include "frontends/operators/parts.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/support/error.h"

namespace convc {

ModelPart part_between(const SourceModel& model, const std::vector<std::string>& from,
                       const std::vector<std::string>& to) {
  for (const auto& [flag, names] : {std::pair{"--from", &from}, std::pair{"--to", &to}}) {
    std::set<std::string> seen;
    for (const std::string& name : *names) {
      if (model.producer(name) == nullptr && !model.is_open_input(name) && !model.is_stored(name))
        throw InputError(fmt::format("{} {:?}: the model has no such tensor", flag, name));
      if (!seen.insert(name).second)
        throw InputError(fmt::format("{} {:?}: it is given twice", flag, name));
    }
  }
  ModelPart part{{}, {}, from, to};
  if (to.empty()) {
    for (const DeclaredTensor& output : model.outputs) part.outputs.push_back(output.name);
  }

  // Depth first from the outputs, without recursion, since chains may be long.
  std::set<std::string> read;
  std::set<const SourceNode*> open, done;
  std::vector<std::pair<const SourceNode*, std::vector<std::string>>> stack = {
      {nullptr, {part.outputs.rbegin(), part.outputs.rend()}}};
  while (!stack.empty()) {
    const SourceNode* reader = stack.back().first;
    if (stack.back().second.empty()) {
      if (reader != nullptr) part.nodes.push_back(reader);
      done.insert(reader);
      stack.pop_back();
      continue;
    }
    const std::string tensor = stack.back().second.back();
    stack.back().second.pop_back();
    read.insert(tensor);
    const SourceNode* node = model.producer(tensor);
    if (node == nullptr || done.count(node) > 0 || std::count(from.begin(), from.end(), tensor) > 0)
      continue;
    if (!open.insert(node).second) {
      part.on_cycles.insert(reader);
      continue;
    }
    const std::vector<std::string> inputs = node->tensors_read();
    stack.push_back({node, {inputs.rbegin(), inputs.rend()}});
  }

  for (const std::string& name : from) {
    if (read.count(name) == 0)
      throw InputError(fmt::format("--from {:?}: no output depends on it", name));
  }
  const bool is_whole = from.empty() && to.empty();
  for (const DeclaredTensor& input : model.inputs) {
    if (!model.is_stored(input.name) && (is_whole || read.count(input.name) > 0) &&
        std::count(part.inputs.begin(), part.inputs.end(), input.name) == 0) {
      part.inputs.push_back(input.name);
    }
  }
  return part;
}

// ONNX asks for sorted nodes, but quantizers and F16 converters append theirs at the end.
ModelPart all_nodes(const SourceModel& model) {
  std::map<const SourceNode*, int> positions, waiting;
  std::set<int> ready;
  for (const SourceNode& node : model.nodes()) {
    positions.emplace(&node, positions.size());
    for (const std::string& tensor : node.tensors_read())
      waiting[&node] += model.producer(tensor) != nullptr ? 1 : 0;
    if (waiting[&node] == 0) ready.insert(positions[&node]);
  }
  ModelPart part;
  while (!ready.empty()) {
    part.nodes.push_back(&model.nodes()[ready.extract(ready.begin()).value()]);
    for (const std::string& tensor : part.nodes.back()->outputs) {
      for (const SourceNode* reader : model.readers(tensor)) {
        if (reader != nullptr && --waiting[reader] == 0) ready.insert(positions[reader]);
      }
    }
  }
  for (const DeclaredTensor& input : model.inputs) {
    if (!model.is_stored(input.name) && !model.readers(input.name).empty())
      part.inputs.push_back(input.name);
  }
  return part;
}

}  // namespace convc
