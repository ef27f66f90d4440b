#include "tools/quantizer/editor.h"

#include <fmt/format.h>

namespace convc::quantizer {
namespace {

void note_names(const SourceModel& model, std::set<std::string>& names) {
  for (const auto& entry : model.declared) names.insert(entry.first);
  for (const auto& entry : model.stored) names.insert(entry.first);
  for (const SourceNode& node : model.nodes()) {
    names.insert(node.name);
    names.insert(node.outputs.begin(), node.outputs.end());
    for (const Subgraph& body : node.subgraphs()) note_names(*body, names);
  }
}

}  // namespace

Editor::Editor(const SourceModel& from, int opset)
    : opset_(opset), taken_(std::make_shared<Taken>()) {
  note_names(from, taken_->names);
  copy_tensors(from);
  model.opsets[""] = opset;
}

Editor::Editor(const SourceModel& from, const Editor& outer)
    : opset_(outer.opset_), taken_(outer.taken_) {
  copy_tensors(from);
}

void Editor::copy_tensors(const SourceModel& from) {
  model.inputs = from.inputs;
  model.outputs = from.outputs;
  model.declared = from.declared;
  model.stored = from.stored;
  model.opsets = from.opsets;
}

std::string Editor::new_name() {
  while (true) {
    std::string name = fmt::format("q{}", taken_->next++);
    if (taken_->names.insert(name).second) return name;
  }
}

std::string Editor::constant(Array array, std::optional<ElementType> type) {
  const auto held = std::make_shared<const Array>(std::move(array));
  std::string name = new_name();
  model.stored[name] = {type.value_or(element_type_of(held->dtype)), held->sizes,
                        [held] { return *held; }};
  return name;
}

std::string Editor::list(const Sizes& numbers) {
  Array array = Array::zeros(DType::S64, {static_cast<std::int64_t>(numbers.size())});
  for (std::int64_t i = 0; i < array.count(); ++i) array.set_number(i, numbers[i]);
  return constant(std::move(array));
}

std::string Editor::per_channel(const Floats& numbers, int axes_after) {
  Sizes sizes(1 + axes_after, 1);
  sizes[0] = static_cast<std::int64_t>(numbers.size());
  return constant(array_of(numbers, sizes));
}

std::string Editor::add(const std::string& op, Names inputs, Attributes attributes,
                        const std::string& output) {
  return add({"", op, "", opset_, std::move(inputs), {output}, {}, std::move(attributes)});
}

std::string Editor::add(SourceNode node) {
  if (node.outputs == Names{""}) node.outputs[0] = new_name();
  node.version = opset_;
  node.captures.clear();
  model.add(std::move(node));
  return model.nodes().back().outputs[0];
}

std::string Editor::add_input(const std::string& name, ElementType type, const Sizes& sizes) {
  model.inputs.push_back(model.declared[name] = {name, type, sizes, Names(sizes.size())});
  return name;
}

}  // namespace convc::quantizer
