#include "compiler/onnx/operator.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "compiler/onnx/graph.h"
#include "compiler/onnx/tensors.h"

namespace convc {
namespace {

const onnx::AttributeProto& required(const Node& node, const std::string& name) {
  const auto* attribute = find_attribute(node, name);
  if (attribute == nullptr) throw InputError(fmt::format("it lacks the attribute {}", name));
  return *attribute;
}

}  // namespace

ir::ValueId Operator::input(std::size_t index) const {
  if (!has_input(index)) throw InputError(fmt::format("it lacks input number {}", index + 1));
  return inputs[index];
}

ir::Formula Operator::scalar(std::size_t index) const {
  const ir::Dim count = ir::element_count(shape(index));
  builder.require_equal(
      count, 1, fmt::format("the number of elements of {:?}", node.input(static_cast<int>(index))));
  return element(index, ir::Formulas(rank(index), ir::size(0)));
}

SizeValues Operator::known(std::size_t index) const {
  if (const auto elements = builder.known(input(index))) return *elements;
  const std::string& name = node.input(static_cast<int>(index));
  if (builder.constant(input(index)) != nullptr) {
    throw InputError(fmt::format("{:?} is not a short list", name));
  }
  const auto& ports = builder.graph.inputs;
  const bool is_port =
      std::any_of(ports.begin(), ports.end(), [&](const ir::Port& p) { return p.name == name; });
  throw InputError(fmt::format("its result's size depends on the data in {:?}{}", name,
                               is_port ? "; --constant can give that input a value" : ""));
}

std::optional<ir::Shape> Operator::sizes(const std::string& attribute, std::size_t index) const {
  if (!has_input(index) && !has(attribute)) return std::nullopt;
  ir::Shape list;
  if (has_input(index)) {
    if (is_floating(type(index)))
      throw InputError(fmt::format("its {} must be integers", attribute));
    for (const SizeValue& element : known(index)) list.push_back(builder.as_size(element));
  } else {
    for (const std::int64_t number : integers(attribute))
      list.push_back(builder.as_size(SizeValue{number}));
  }
  return list;
}

std::optional<std::vector<std::int64_t>> Operator::numbers(const std::string& attribute,
                                                           std::size_t index) const {
  const std::optional<ir::Shape> list = sizes(attribute, index);
  if (!list) return std::nullopt;
  if (std::all_of(list->begin(), list->end(), [](const ir::Dim& dim) { return dim.constant(); })) {
    return ir::sizes_at(*list, {});
  }
  throw InputError(
      fmt::format("its {} {} depend on sizes that are given at run time; fix those with --shape",
                  attribute, builder.text(*list)));
}

int Operator::output_count() const {
  return node.output_size();
}

bool Operator::has(const std::string& attribute) const {
  return find_attribute(node, attribute) != nullptr;
}

std::int64_t Operator::integer(const std::string& attribute) const {
  return required(node, attribute).i();
}

std::int64_t Operator::integer(const std::string& attribute, std::int64_t fallback) const {
  return int_attribute(node, attribute, fallback);
}

float Operator::real(const std::string& attribute, float fallback) const {
  return float_attribute(node, attribute, fallback);
}

std::vector<std::int64_t> Operator::integers(const std::string& attribute) const {
  return ints_attribute(node, attribute);
}

std::vector<float> Operator::reals(const std::string& attribute) const {
  const auto& values = required(node, attribute).floats();
  return {values.begin(), values.end()};
}

std::string Operator::word(const std::string& attribute,
                           const std::vector<std::string>& choices) const {
  if (!has(attribute) || required(node, attribute).s().empty()) return choices.front();
  const std::string& value = required(node, attribute).s();
  if (std::count(choices.begin(), choices.end(), value) > 0) return value;
  throw InputError(fmt::format("its {} is {:?}, but must be one of {}", attribute, value,
                               fmt::join(choices, ", ")));
}

Array Operator::tensor(const std::string& attribute) const {
  return to_computed_array(required(node, attribute).t(), model);
}

int Operator::stored_type(const std::string& attribute) const {
  return required(node, attribute).t().data_type();
}

int axis_within(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    throw InputError(fmt::format("it names axis {} of a tensor with {} axes", axis, rank));
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> axes_within(const std::vector<std::int64_t>& axes, int rank) {
  std::vector<int> result;
  for (const std::int64_t axis : axes) {
    if (std::count(result.begin(), result.end(), axis_within(axis, rank)) > 0) {
      throw InputError(fmt::format("it names axis {} twice", axis));
    }
    result.push_back(axis_within(axis, rank));
  }
  return result;
}

std::vector<int> axis_range(int first, int end) {
  std::vector<int> axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

const std::map<std::string, OperatorLowering>& all_operators() {
  static const auto table = [] {
    std::map<std::string, OperatorLowering> all;
    for (const auto kind : {activation_operators, elementwise_operators, indexing_operators,
                            integer_product_operators, movement_operators, norm_operators,
                            product_operators, quantized_operators, reduction_operators,
                            resize_operators, shape_operators, window_operators}) {
      for (auto& entry : kind()) all.insert(std::move(entry));
    }
    return all;
  }();
  return table;
}

}  // namespace convc
