#include "frontends/operators/operator.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <numeric>

namespace convc {

ir::ValueId Operator::input(std::size_t index) const {
  if (!has_input(index)) throw InputError(fmt::format("it lacks input number {}", index + 1));
  return inputs[index];
}

ir::Formula Operator::scalar(std::size_t index) const {
  const ir::Dim count = ir::element_count(shape(index));
  builder.require_equal(count, 1,
                        fmt::format("the number of elements of {:?}", node.inputs[index]));
  return element(index, ir::Formulas(rank(index), ir::size(0)));
}

SizeValues Operator::known(std::size_t index) const {
  if (const auto elements = builder.known(input(index))) return *elements;
  const std::string& name = node.inputs[index];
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

std::vector<int> Operator::per_axis(const std::string& name, std::size_t count, int lowest) const {
  const std::vector<std::int64_t> given = integers(name);
  if (!given.empty() && given.size() != count)
    throw InputError(fmt::format("{} is {}, but must have {} values", name, given, count));
  std::vector<int> values(count, lowest);
  for (std::size_t i = 0; i < given.size(); ++i) values[i] = checked_int(given[i], lowest, name);
  return values;
}

std::string Operator::word(const std::string& attribute,
                           const std::vector<std::string>& choices) const {
  std::string value = node.get<std::string>(attribute);
  if (value.empty()) return choices.front();
  if (std::count(choices.begin(), choices.end(), value) > 0) return value;
  throw InputError(fmt::format("its {} is {:?}, but must be one of {}", attribute, value,
                               fmt::join(choices, ", ")));
}

int checked_int(std::int64_t value, std::int64_t lowest, const std::string& what) {
  if (value >= lowest && value <= INT_MAX) return static_cast<int>(value);
  throw InputError(fmt::format("{} is {}, outside {} to 2^31 - 1", what, value, lowest));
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
