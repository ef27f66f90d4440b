// Constants, and operators that read or change only a tensor's shape.
#include <fmt/format.h>

#include <algorithm>

#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

template <typename Numbers>
Array array_of(DType type, const Numbers& numbers, bool is_list) {
  Array array = Array::zeros(type, {static_cast<std::int64_t>(numbers.size())});
  for (std::int64_t i = 0; i < array.count(); ++i)
    array.set_number(i, static_cast<Number>(numbers[i]));
  if (!is_list) array.sizes.clear();
  return array;
}

Array constant_value(const Operator& op) {
  if (op.has("value_float"))
    return array_of(DType::F32, std::vector{op.real("value_float", 0)}, false);
  if (op.has("value_floats")) return array_of(DType::F32, op.reals("value_floats"), true);
  if (op.has("value_int")) return array_of(DType::S64, std::vector{op.integer("value_int")}, false);
  if (op.has("value_ints")) return array_of(DType::S64, op.integers("value_ints"), true);
  return op.required<StoredTensor>("value").read();
}

Results constant_of_shape(const Operator& op) {
  const Array value =
      op.has("value") ? op.required<StoredTensor>("value").read() : Array::zeros(DType::F32, {1});
  if (value.count() != 1) throw InputError("its value must have one element");
  return {op.builder.map(op.sizes("shape", 0).value_or(Shape()),
                         constant(value.dtype, value.number(0)))};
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

// How many steps of `delta` begin before the limit; not above 0 if none do.
Dim range_length(const Operator& op) {
  Builder& b = op.builder;
  const Formula start = op.scalar(0), limit = op.scalar(1), delta = op.scalar(2);
  if (delta.is_constant(0)) throw InputError("its delta is 0");
  if (is_floating(delta->type)) {
    const bool is_unit = delta.is_constant(1) && !b.known(op.input(1));  // needs no doubles then
    const Formula steps =
        is_unit ? limit - start : cast(DType::F64, limit - start) / cast(DType::F64, delta);
    return b.as_count(cast(DType::S64, ir::apply(Operation::Ceil, {steps})));
  }
  if (!b.known(op.input(0)) || !b.known(op.input(1)) || !b.known(op.input(2))) {
    const Formula step = cast(DType::S64, delta), sign = clamp(step, -1, 1);
    return b.as_count((cast(DType::S64, limit) - cast(DType::S64, start) + step - sign) / step);
  }
  const SizeValues known = {op.known(0).at(0), op.known(1).at(0), op.known(2).at(0)};
  if (start.is(Operation::Constant) && limit.is(Operation::Constant) &&
      delta.is(Operation::Constant)) {
    const auto distance = static_cast<__int128_t>(limit->number - start->number),
               step = static_cast<__int128_t>(delta->number);
    return static_cast<std::int64_t>(
        std::clamp<__int128_t>((distance + step - (step > 0 ? 1 : -1)) / step, 0, INT64_MAX));
  }
  // A size is clamped where it is huge, and these must keep their distance.
  for (const SizeValue& each : known) b.as_size(each);
  b.require_positive(max(known[2].exact, known[2].exact * -1), "the magnitude of its delta");
  return (known[0].exact - known[1].exact) / known[2].exact * -1;
}

Results range(const Operator& op) {
  // Going through S64 makes the index a number that may wrap around.
  const Formula position = is_floating(op.type(0)) ? index(0) : cast(DType::S64, index(0));
  const Formula formula = cast(op.type(0), position) * op.scalar(2) + op.scalar(0);
  return {op.builder.map({max(range_length(op), 0)}, formula)};
}

// Any number that comes from the data may be one of those that stand for a size.
Shape resolved(const Operator& op, Shape shape) {
  const Shape from = op.shape(0);
  Shape is_inferred;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& size = shape[axis];
    op.builder.require(size, Requirement::Kind::AtLeast, -1, "a size in its shape");
    is_inferred.push_back(is_positive(size * -1));
    const bool copies = op.integer("allowzero", 0) == 0 && axis < from.size();
    size = max(size, copies ? from[axis] * (1 - is_positive(size) - is_inferred[axis]) : 0);
    size = max(size, is_inferred[axis]);
  }
  const Dim rest = element_count(from) / element_count(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = max(shape[axis] - is_inferred[axis], is_inferred[axis] * rest);
  return shape;
}

Results reshape(const Operator& op) {
  Shape shape = op.sizes("shape", 1).value_or(Shape());
  const Shape from = op.shape(0);
  if (std::any_of(shape.begin(), shape.end(),
                  [&](const Dim& size) { return op.builder.is_read(size); }))
    return {op.builder.reshape(op.input(0), resolved(op, shape))};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0 || op.integer("allowzero", 0) != 0) continue;
    if (axis >= from.size())
      throw InputError(fmt::format("it copies the size of axis {}, which its input lacks", axis));
    shape[axis] = from[axis];
  }
  if (const auto inferred = std::find(shape.begin(), shape.end(), Dim(-1));
      inferred != shape.end()) {
    // Equal sizes cancel first, since they may be 0.
    Shape held = from, taken;
    *inferred = 1;
    for (const Dim& size : shape) {
      const auto same = std::find(held.begin(), held.end(), size);
      if (same == held.end()) taken.push_back(size);
      if (same != held.end()) *same = 1;
    }
    *inferred = element_count(held) / element_count(taken);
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
    if (axes.empty())
      op.builder.require(extent, Requirement::Kind::AtLeast, min(extent, 1) * 2, what);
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
         if (op.has("value"))
           op.builder.stored_types[value] = op.required<StoredTensor>("value").type;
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
