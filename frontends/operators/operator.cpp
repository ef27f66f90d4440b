#include "frontends/operators/operator.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <numeric>

#include "frontends/operators/signatures.h"

namespace convc {
namespace {

[[noreturn]] void refuse_data(const Operator& op, std::size_t index) {
  const std::string name = op.node.input(index);
  const auto& ports = op.builder.graph.inputs;
  const bool is_port =
      std::any_of(ports.begin(), ports.end(), [&](const ir::Port& p) { return p.name == name; });
  throw InputError(fmt::format("its input {:?} must be known while compiling{}", name,
                               is_port ? "; --constant can give that input a value" : ""));
}

}  // namespace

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
  if (const auto elements = builder.demand(input(index))) return *elements;
  throw InputError(fmt::format("{:?} is not a short list of a fixed length", node.input(index)));
}

double Operator::fixed_number(std::size_t index) const {
  const ir::Formula element = scalar(index);
  if (!element.is(ir::Operation::Constant)) refuse_data(*this, index);
  return element.real();
}

void Operator::check_rank(std::size_t index, int least, int most) const {
  most = std::max(most, least);
  if (rank(index) >= least && rank(index) <= most) return;
  throw SizeFault(fmt::format("its input number {} has {} axes, but needs {}{}", index + 1,
                              rank(index),
                              most == least         ? ""
                              : rank(index) < least ? "at least "
                                                    : "at most ",
                              rank(index) < least ? least : most));
}

Results Operator::as(const std::string& name, const Results& operands,
                     const Attributes& attributes) const {
  const SourceNode part{
      node.name,    name, {},        kNewestOpset, std::vector<std::string>(operands.size()),
      node.outputs, {},   attributes};
  return all_operators().at(name)(
      {builder, part, kNewestOpset, operands, std::vector<bool>(operands.size())});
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
  if (has_input(index) && !builder.known(input(index))) refuse_data(*this, index);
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
    throw SizeFault(fmt::format("it names axis {} of a tensor with {} axes", axis, rank));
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

ir::Formulas unflattened(ir::Formula flat, const ir::Shape& shape) {
  ir::Formulas position(shape.size(), flat);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    const ir::Formula length = ir::size(max(shape[axis], 1));
    position[axis - 1] = floor_div(position[axis], length);
    position[axis] = floor_mod(position[axis], length);
  }
  return position;
}

ir::Formula flattened(const ir::Formulas& position, const ir::Shape& shape) {
  ir::Formula flat = ir::size(0);
  for (std::size_t axis = 0; axis < position.size(); ++axis)
    flat = flat * ir::size(shape[axis]) + position[axis];
  return flat;
}

const std::map<std::string, OperatorLowering>& all_operators(bool is_for_layers) {
  using Table = std::map<std::string, OperatorLowering>;
  const auto with = [](Table table, std::initializer_list<Operators (*)()> kinds) {
    for (const auto kind : kinds) {
      for (auto& entry : kind()) table.insert(std::move(entry));
    }
    return table;
  };
  static const Table for_layers =
      with({}, {activation_operators, elementwise_operators, indexing_operators,
                integer_product_operators, movement_operators, norm_operators, product_operators,
                quantized_operators, reduction_operators, resize_operators, shape_operators,
                window_operators});
  static const Table all = with(
      for_layers, {attention_operators, control_operators, detection_operators, einsum_operators,
                   function_operators, fused_operators, pattern_operators, picking_operators,
                   random_operators, recurrent_operators, sampling_operators, scatter_operators,
                   sequence_operators, signal_operators, unfolding_operators});
  return is_for_layers ? for_layers : all;
}

}  // namespace convc
