#include "tools/quantizer/upgrade.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/quantizer/editor.h"

namespace convc::quantizer {
namespace {

constexpr int kOldestOpset = 7, kPerChannelOpset = 13;

// An attribute that has since become the input of this number, or with -1 has gone.
struct Moved {
  const char *op, *attribute;
  int input;
};
constexpr Moved kMoved[] = {
    {"BatchNormalization", "spatial", -1},
    {"Clip", "min", 1},
    {"Clip", "max", 2},
    {"Dropout", "ratio", -1},
    {"Pad", "pads", 1},
    {"Pad", "value", 2},
    {"ReduceSum", "axes", 1},
    {"Slice", "starts", 1},
    {"Slice", "ends", 2},
    {"Slice", "axes", 3},
    {"Split", "split", 1},
    {"Squeeze", "axes", 1},
    {"TopK", "k", 1},
    {"Unsqueeze", "axes", 1},
    {"Upsample", "scales", 1},
};

std::optional<Attribute> take_attribute(SourceNode& node, const std::string& name) {
  const auto found = std::find_if(node.attributes.begin(), node.attributes.end(),
                                  [&](const auto& each) { return each.first == name; });
  if (found == node.attributes.end()) return std::nullopt;
  Attribute value = found->second;
  node.attributes.erase(found);
  return value;
}

class Upgrade {
 public:
  // Subgraphs have no translation.
  Upgrade(Editor& editor, const Translation* translation) : e_(editor), known_(translation) {}

  void add_nodes(const SourceModel& from) {
    for (const SourceNode* given : part_between(from, {}, {}).nodes) {
      SourceNode node = *given;
      for (auto& attribute : node.attributes) {
        auto* body = std::get_if<Subgraph>(&attribute.second);
        if (body == nullptr) continue;
        Editor inner(**body, e_);
        Upgrade(inner, nullptr).add_nodes(**body);
        *body = std::make_shared<SourceModel>(std::move(inner.model));
      }
      // ONNX Runtime refuses two nodes of one name.
      if (!names_.insert(node.name).second) node.name.clear();
      const auto* tensor = std::get_if<StoredTensor>(node.find("value"));
      if (known_ != nullptr && is_op(&node, "Constant") && tensor != nullptr) {
        e_.model.stored[node.outputs[0]] = *tensor;
      } else if (node.domain.empty() && node.version < kPerChannelOpset) {
        add_old(std::move(node));
      } else {
        e_.add(std::move(node));
      }
    }
  }

 private:
  void add_old(SourceNode node) {
    if (node.version < kOldestOpset || (node.op == "Scan" && node.version < 9) ||
        node.integer("spatial", 1) == 0) {
      throw InputError(fmt::format(
          "{} node {:?} is of opset {}, and cannot be restated in opset {}, which 8-bit weights "
          "need; export the model with a newer one",
          node.op, node.label(), node.version, kPerChannelOpset));
    }
    for (const Moved& moved : kMoved) {
      const auto value = node.op == moved.op ? take_attribute(node, moved.attribute) : std::nullopt;
      if (!value || moved.input < 0) continue;
      node.inputs.resize(std::max<std::size_t>(node.inputs.size(), moved.input + 1));
      node.inputs[moved.input] = as_tensor(*value, node.inputs[0]);
    }
    if (node.op == "Scatter") node.op = "ScatterElements";
    if (node.op == "Upsample" || (node.op == "Resize" && node.version < 11)) {
      const bool is_nearest = node.get<std::string>("mode", "nearest") == "nearest";
      node.op = "Resize";
      node.inputs = {node.inputs[0], "", node.inputs[1]};
      node.attributes = {{"mode", std::string(is_nearest ? "nearest" : "linear")},
                         {"coordinate_transformation_mode", std::string("asymmetric")},
                         {"nearest_mode", std::string("floor")}};
    }
    if (node.op == "Softmax" || node.op == "LogSoftmax" || node.op == "Hardmax")
      return add_over_later_axes(std::move(node));
    e_.add(std::move(node));
  }

  // These took all axes from `axis` on as one.
  void add_over_later_axes(SourceNode node) {
    const std::int64_t axis = node.integer("axis", 1);
    const std::string input = node.inputs[0], output = node.outputs[0];
    const auto value = known_ != nullptr ? known_->find(input) : std::nullopt;
    node.attributes = {{"axis", std::int64_t{-1}}};
    if (axis == -1 || (value && axis == known_->builder.rank(*value) - 1)) {
      e_.add(std::move(node));
      return;
    }
    node.inputs = {e_.add("Flatten", {input}, {{"axis", axis}})};
    node.outputs = {""};
    e_.add("Reshape", {e_.add(node), e_.add("Shape", {input})}, {}, output);
  }

  // A real number takes the type of the node's input.
  std::string as_tensor(const Attribute& value, const std::string& input) {
    if (const auto* number = std::get_if<std::int64_t>(&value)) return e_.list({*number});
    if (const auto* numbers = std::get_if<Sizes>(&value)) return e_.list(*numbers);
    if (const auto* numbers = std::get_if<Floats>(&value)) return e_.per_channel(*numbers, 0);
    const Array real = array_of({std::get<float>(value)}, {});
    const ElementType type = known_ != nullptr ? known_->type_in_model(input) : ElementType::F32;
    if (type == ElementType::F16) return e_.constant(real, type);
    return e_.constant(real.converted(find_dtype(type).value_or(DType::F32)));
  }

  Editor& e_;
  const Translation* known_;
  std::set<std::string> names_;
};

}  // namespace

SourceModel upgraded(const SourceModel& model, const Translation& translation) {
  const std::int64_t opset = model.opsets.count("") > 0 ? model.opsets.at("") : 0;
  Editor editor(model, std::max(static_cast<int>(opset), kPerChannelOpset));
  std::vector<DeclaredTensor>& inputs = editor.model.inputs;
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(),
                              [&](const auto& input) { return model.is_stored(input.name); }),
               inputs.end());
  Upgrade(editor, &translation).add_nodes(model);
  return std::move(editor.model);
}

}  // namespace convc::quantizer
