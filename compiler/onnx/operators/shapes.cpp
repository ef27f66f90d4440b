// Constants, and operators that read or change only a tensor's shape.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/onnx/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

template <typename Numbers>
Array array_of(DType type, const Numbers& numbers, bool is_list) {
  Array array = Array::zeros(type, {static_cast<std::int64_t>(numbers.size())});
  for (std::int64_t i = 0; i < array.count(); ++i) array.set(i, static_cast<double>(numbers[i]));
  if (!is_list) array.sizes.clear();
  return array;
}

Array constant_value(const Operator& op) {
  if (op.has("value_float"))
    return array_of(DType::F32, std::vector{op.real("value_float", 0)}, false);
  if (op.has("value_floats")) return array_of(DType::F32, op.reals("value_floats"), true);
  if (op.has("value_int")) return array_of(DType::S64, std::vector{op.integer("value_int")}, false);
  if (op.has("value_ints")) return array_of(DType::S64, op.integers("value_ints"), true);
  return op.tensor("value");
}

Results constant_of_shape(const Operator& op) {
  const Array value = op.has("value") ? op.tensor("value") : Array::zeros(DType::F32, {1});
  if (value.count() != 1) throw InputError("its value must have one element");
  return {
      op.builder.map(op.sizes("shape", 0).value_or(Shape()), constant(value.dtype, value.get(0)))};
}

Results shape_of(const Operator& op) {
  const Shape shape = op.shape(0);
  const auto place = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + op.rank(0) : axis, 0, op.rank(0));
  };
  const std::int64_t start = place(op.integer("start", 0));
  const std::int64_t end = std::max(place(op.integer("end", op.rank(0))), start);
  return {op.builder.size_list({end - start}, DType::S64,
                               {shape.begin() + start, shape.begin() + end})};
}

Results range(const Operator& op) {
  const Formula step = op.scalar(2);
  const Formula formula = cast(op.type(0), index(0)) * step + op.scalar(0);
  const Ratio start = op.ratios(0).at(0);
  const Ratio limit = op.ratios(1).at(0);
  const Ratio delta = op.ratios(2).at(0);
  if (delta.over == 0) throw InputError("its delta is 0");
  const Dim count = (start.over * limit.under - limit.over * start.under) * delta.under /
                    (start.under * limit.under * delta.over) * -1;
  return {op.builder.map({count.highest() <= 0 ? 0 : count}, formula)};
}

Results reshape(const Operator& op) {
  Shape shape = op.sizes("shape", 1).value_or(Shape());
  const Shape from = op.shape(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0 || op.integer("allowzero", 0) != 0) continue;
    if (axis >= from.size())
      throw InputError(fmt::format("it copies the size of axis {}, which its input lacks", axis));
    shape[axis] = from[axis];
  }
  if (const auto inferred = std::find(shape.begin(), shape.end(), Dim(-1));
      inferred != shape.end()) {
    *inferred = 1;
    *inferred = element_count(from) / element_count(shape);
  }
  return {op.builder.reshape(op.input(0), shape)};
}

Results flatten(const Operator& op) {
  const Shape shape = op.shape(0);
  const std::int64_t given = op.integer("axis", 1);
  const auto middle =
      shape.begin() + (given == op.rank(0) ? given : axis_within(given, op.rank(0)));
  return {op.builder.reshape(
      op.input(0), {element_count({shape.begin(), middle}), element_count({middle, shape.end()})})};
}

Results squeeze(const Operator& op) {
  const auto named = op.numbers("axes", 1).value_or(std::vector<std::int64_t>());
  const std::vector<int> axes = axes_within(named, op.rank(0));
  Shape shape;
  Formulas position;
  for (const Dim& extent : op.shape(0)) {
    const int axis = static_cast<int>(position.size());
    const std::string what = fmt::format("the size of its input's axis {}", axis);
    // The result's rank cannot change at run time, so the typical sizes decide it.
    if (axes.empty() ? extent.at(op.builder.graph.typical) == 1
                     : std::count(axes.begin(), axes.end(), axis) > 0) {
      op.builder.require_equal(extent, 1, what);
      position.push_back(size(0));
      continue;
    }
    if (axes.empty() && extent != 0)
      op.builder.require(extent, Requirement::Kind::AtLeast, 2, what);
    position.push_back(index(static_cast<int>(shape.size())));
    shape.push_back(extent);
  }
  return {op.builder.map(shape, op.element(0, position))};
}

Results unsqueeze(const Operator& op) {
  const auto named = op.numbers("axes", 1).value_or(std::vector<std::int64_t>());
  std::vector<int> axes = axes_within(named, op.rank(0) + static_cast<int>(named.size()));
  std::sort(axes.begin(), axes.end());
  Shape shape = op.shape(0);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return {op.builder.reshape(op.input(0), shape)};
}

}  // namespace

Operators shape_operators() {
  return {
      {"Constant",
       [](const Operator& op) {
         const ValueId value = op.builder.graph.add_constant({}, constant_value(op));
         if (op.has("value")) op.builder.stored_types[value] = op.stored_type("value");
         return Results{value};
       }},
      {"ConstantOfShape", constant_of_shape},
      {"Flatten", flatten},
      {"Range", range},
      {"Reshape", reshape},
      {"Shape", shape_of},
      {"Size",
       [](const Operator& op) {
         return Results{op.builder.size_list({}, DType::S64, {element_count(op.shape(0))})};
       }},
      {"Squeeze", squeeze},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace convc
