// Operators that write by indices. Where those are constant, they only read.
#include <fmt/format.h>

#include <algorithm>

#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

struct Stripe {
  std::int64_t first = 0, step = 1, count = 1;
};

// Constant places that are a box, in order: a stripe along each axis.
std::optional<std::vector<Stripe>> as_box(const Array& places,
                                          const std::vector<std::int64_t>& sizes) {
  std::vector<Stripe> box(sizes.size());
  std::int64_t inner = 1, unit = 1;
  const auto place = [&](std::int64_t i) { return static_cast<std::int64_t>(places.get(i)); };
  for (std::size_t axis = sizes.size(); axis-- > 0; unit *= sizes[axis]) {
    Stripe& stripe = box[axis];
    const auto outer = [&](std::int64_t i) { return place(i * inner) / unit / sizes[axis]; };
    stripe.first = place(0) / unit % sizes[axis];
    while (stripe.count * inner < places.count() && outer(stripe.count) == outer(0)) ++stripe.count;
    if (stripe.count > 1) stripe.step = (place(inner) - place(0)) / unit;
    if (stripe.step < 1 || stripe.first + (stripe.count - 1) * stripe.step >= sizes[axis])
      return std::nullopt;
    for (std::int64_t i = inner; i < std::min(inner * stripe.count, places.count()); ++i) {
      if (place(i) != place(i - inner) + stripe.step * unit) return std::nullopt;
    }
    inner *= stripe.count;
  }
  return inner == places.count() ? std::optional(box) : std::nullopt;
}

// `updates` has the box's shape, and both have further axes.
ValueId with_box(Builder& b, ValueId data, ValueId updates, const std::vector<Stripe>& box,
                 int axis = 0) {
  if (axis == static_cast<int>(box.size())) return updates;
  const auto [first, step, count] = box[axis];
  const auto part = [&](const Dim& start, const Dim& length, std::int64_t pitch) {
    Shape shape = b.shape(data);
    Formulas position = indices(b.rank(data));
    shape[axis] = length;
    position[axis] = index(axis) * size(pitch) + size(start);
    return b.map(shape, b.graph.element(data, position));
  };
  const ValueId inner = with_box(b, part(first, count, step), updates, box, axis + 1);
  if (step == 1)
    return concatenated(
        b, {part(0, first, 1), inner, part(first + count, b.shape(data)[axis] - first - count, 1)},
        axis);
  Formulas position = indices(b.rank(data));
  const Formula offset = index(axis) - size(first);
  position[axis] = clamp(floor_div(offset, size(step)), 0, size(count - 1));
  return b.map(b.shape(data), select(equal(position[axis] * size(step), offset),
                                     b.graph.element(inner, position), b.graph.element(data)));
}

ValueId replaced_by_table(Builder& b, ValueId data, const Array& places, ValueId updates) {
  Array owners = Array::zeros(DType::S32, {b.shape(data)[0].at({})});
  for (std::int64_t i = 0; i < places.count(); ++i)
    owners.set_number(static_cast<std::int64_t>(places.get(i)), i + 1);
  const Formula owner =
      b.graph.element(b.graph.add_constant("owners", std::move(owners)), {index(0)});
  return b.map(b.shape(data), select(less(owner, 1), b.graph.element(data),
                                     b.graph.element(updates, {max(owner - 1, 0), index(1)})));
}

ValueId scattered(Builder& b, ValueId data, ValueId places, ValueId updates, int how) {
  return b.add(Routine{Routine::Kind::Scatter, {data, places, updates}, how}, b.type(data),
               b.shape(data));
}

// Of integers it is rounded down. No type holds their sum, so quotients and remainders each have
// one.
ValueId scattered_mean(Builder& b, ValueId data, ValueId places, ValueId updates) {
  const DType type = b.type(data),
              wide = is_floating(type) || type == DType::U64 ? type : DType::S64;
  const auto sum = [&](ValueId first, ValueId others) {
    return scattered(b, first, places, others, static_cast<int>(Reducer::Sum));
  };
  const ValueId terms =
      sum(b.map({b.shape(data)[0], 1}, size(1)), b.map({b.shape(updates)[0], 1}, size(1)));
  const Formula count = cast(wide, b.graph.element(terms));
  if (is_floating(type)) return b.map(b.shape(data), b.graph.element(sum(data, updates)) / count);
  const auto sum_of = [&](Formula (*share)(Formula, Operand)) {
    const Formula own_count = at(count, {b.graph.element(places, {index(0)})});
    const ValueId first = b.map(b.shape(data), share(cast(wide, b.graph.element(data)), count));
    return b.graph.element(sum(
        first, b.map(b.shape(updates), share(cast(wide, b.graph.element(updates)), own_count))));
  };
  const Formula quotients = sum_of(floor_div);
  return b.map(b.shape(data), cast(type, quotients + floor_div(sum_of(floor_mod), count)));
}

// `position` gives, for each index of `points`, a place along the first axes of `data`.
ValueId written(const Operator& op, ValueId data, const Formulas& position, const Shape& points,
                ValueId updates) {
  Builder& b = op.builder;
  const std::string reduction = op.word("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (b.type(updates) != b.type(data)) throw InputError("its data and its updates differ in type");
  const Shape shape = b.shape(data);
  const auto end = shape.begin() + static_cast<std::ptrdiff_t>(position.size());
  const Shape outer(shape.begin(), end), inner(end, shape.end());
  Shape expected = points;
  expected.insert(expected.end(), inner.begin(), inner.end());
  if (b.rank(updates) != static_cast<int>(expected.size()))
    throw SizeFault(fmt::format("its updates must have the shape {}", b.text(expected)));
  for (std::size_t axis = 0; axis < expected.size(); ++axis)
    b.require_equal(b.shape(updates)[axis], expected[axis],
                    fmt::format("the size of its updates' axis {}", axis));
  const Dim count = element_count(points), rows = element_count(outer),
            length = element_count(inner);
  if (count * length == 0) return data;

  const ValueId places = b.reshape(b.map(points, flattened(position, outer)), {count});
  const std::shared_ptr<const Array> fixed =
      reduction == "none" && rows.constant() ? b.graph.values[places].constant : nullptr;
  if (const auto box = fixed ? as_box(*fixed, sizes_at(outer, {})) : std::nullopt) {
    Shape own = shape;
    for (std::size_t axis = 0; axis < box->size(); ++axis) own[axis] = (*box)[axis].count;
    return with_box(b, data, b.reshape(updates, own), *box);
  }
  const ValueId table = b.reshape(data, {rows, length}), news = b.reshape(updates, {count, length});
  if (fixed) return b.reshape(replaced_by_table(b, table, *fixed, news), shape);
  if (reduction == "mean") return b.reshape(scattered_mean(b, table, places, news), shape);
  const std::map<std::string, Reducer> reducers = {{"add", Reducer::Sum},
                                                   {"mul", Reducer::Product},
                                                   {"min", Reducer::Min},
                                                   {"max", Reducer::Max}};
  const int how =
      reduction == "none" ? Routine::kReplaces : static_cast<int>(reducers.at(reduction));
  return b.reshape(scattered(b, table, places, news, how), shape);
}

Results scatter_elements(const Operator& op) {
  const Formulas position = indexed_position(op, axis_within(op.integer("axis", 0), op.rank(0)));
  return {written(op, op.input(0), position, op.shape(1), op.input(2))};
}

Results scatter_slices(const Operator& op) {
  op.check_rank(1, 1, kMaxRank);
  Shape points = op.shape(1);
  points.pop_back();
  return {written(op, op.input(0), indexed_tuple(op, 0), points, op.input(2))};
}

Results max_unpool(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 3, kMaxRank);
  if (op.integers("kernel_shape").empty()) throw InputError("it lacks the attribute kernel_shape");
  const std::size_t count = op.rank(0) - 2;
  const auto taps = op.per_axis("kernel_shape", count, 1),
             strides = op.per_axis("strides", count, 1), pads = op.per_axis("pads", 2 * count, 0);
  Shape shape = op.shape(0);
  for (std::size_t i = 0; i < count; ++i)
    shape[i + 2] = (shape[i + 2] - 1) * strides[i] + taps[i] - pads[i] - pads[i + count];
  shape = op.sizes("output_shape", 2).value_or(shape);
  const Dim all = element_count(shape);
  const Formula place = index_within(b.graph.element(checked_indices(op, op.input(1), all)), all);
  return {b.reshape(
      written(op, b.map({all}, constant(op.type(0), 0)), {place}, op.shape(1), op.input(0)),
      shape)};
}

}  // namespace

Operators scatter_operators() {
  return {{"MaxUnpool", max_unpool},
          {"Scatter", scatter_elements},
          {"ScatterElements", scatter_elements},
          {"ScatterND", scatter_slices}};
}

}  // namespace convc
