// Operators whose elements follow a pattern of their places: triangles, diagonals and running
// totals.
#include <climits>

#include "frontends/operators/loops.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

constexpr int kLongestDirectRun = 32;

Results triangle(const Operator& op) {
  op.check_rank(0, 2, kMaxRank);
  const int rank = op.rank(0);
  const Formula offset =
      op.has_input(1) ? cast(DType::S32, clamp(cast(DType::S64, op.scalar(1)), -INT_MAX, INT_MAX))
                      : size(0);
  const Formula diagonal = index(rank - 1) - index(rank - 2);
  const Formula is_kept =
      op.integer("upper", 1) != 0 ? at_most(offset, diagonal) : at_most(diagonal, offset);
  return {op.builder.map(op.shape(0), select(is_kept, op.element(0), 0))};
}

Results eye(const Operator& op) {
  op.check_rank(0, 2);
  const DType type =
      op.has("dtype") ? computed_type(dtype_of(ElementType{op.integer("dtype")})) : op.type(0);
  const auto offset =
      static_cast<double>(std::clamp<std::int64_t>(op.integer("k", 0), -INT_MAX, INT_MAX));
  return {op.builder.map(op.shape(0), cast(type, equal(index(1) - index(0), offset)))};
}

Results one_hot(const Operator& op) {
  Builder& b = op.builder;
  const int axis = axis_within(op.integer("axis", -1), op.rank(0) + 1);
  const Dim depth = b.as_count(cast(DType::S64, op.scalar(1)));
  const ValueId values = b.reshape(op.input(2), {2});
  Shape shape = op.shape(0);
  shape.insert(shape.begin() + axis, depth);
  Formulas position = indices(op.rank(0) + 1);
  position.erase(position.begin() + axis);
  const Formula given = cast(DType::S64, op.element(0, position));
  const Formula wanted =
      cast(DType::S64, index(axis)) - select(less(given, 0), cast(DType::S64, size(depth)), 0);
  return {b.map(shape, select(equal(given, wanted), b.graph.element(values, {size(1)}),
                              b.graph.element(values, {size(0)})))};
}

// One place later, with this in the first.
ValueId delayed(Builder& b, ValueId value, int axis, Formula first) {
  Formulas position = indices(b.rank(value));
  position[axis] = position[axis] - 1;
  return b.map(b.shape(value), load_or(value, b.type(value), position, first));
}

Formula joined(Reducer reducer, Formula a, Formula b) {
  return reducer == Reducer::Sum ? a + b : a * b;
}

// Along the last axis. Blocks are summed within themselves, and their totals in the same way.
ValueId accumulated_in_blocks(Builder& b, ValueId value, Reducer reducer, int levels_left) {
  const Shape shape = b.shape(value);
  const int rank = b.rank(value);
  const Dim& length = shape.back();
  const Formula identity = constant(b.type(value), identity_of(reducer, b.type(value)));
  if (length.highest() <= kLongestDirectRun || levels_left == 0) {
    Formulas position = indices(rank);
    position.back() = index(rank);
    return b.reduce(shape, {reducer,
                            {length},
                            select(at_most(index(rank), index(rank - 1)),
                                   b.graph.element(value, position), identity),
                            {}});
  }
  const Dim rows = element_count({shape.begin(), shape.end() - 1}),
            blocks = divide_up(length, kLongestDirectRun);
  const ValueId padded =
      b.map({rows, blocks, kLongestDirectRun},
            load_or(b.reshape(value, {rows, length}), b.type(value),
                    {index(0), index(1) * kLongestDirectRun + index(2)}, identity));
  const ValueId within = accumulated_in_blocks(b, padded, reducer, 0);
  const ValueId totals = accumulated_in_blocks(b, row_of(b, within, 2, kLongestDirectRun - 1),
                                               reducer, levels_left - 1);
  const Formula block = floor_div(index(1), kLongestDirectRun);
  const Formula before = b.graph.element(delayed(b, totals, 1, identity), {index(0), block});
  return b.reshape(b.map({rows, length},
                         joined(reducer, before,
                                b.graph.element(within, {index(0), block,
                                                         floor_mod(index(1), kLongestDirectRun)}))),
                   shape);
}

ValueId accumulated_by_rows(Builder& b, ValueId value, int axis, Reducer reducer) {
  Shape row = b.shape(value);
  row.erase(row.begin() + axis);
  const ValueId first = b.map(row, constant(b.type(value), identity_of(reducer, b.type(value))));
  const Repeated all =
      repeat(b, b.shape(value)[axis], {first}, [&](const Dim& trip, const Results& held) {
        const ValueId next = b.map(row, joined(reducer, b.graph.element(held[0]),
                                               b.graph.element(row_of(b, value, axis, trip))));
        return Trip{{next}, {next}};
      });
  return with_axis_at(b, all.stacks[0], 0, axis);
}

OperatorLowering cumulative(Reducer reducer) {
  return [=](const Operator& op) -> Results {
    Builder& b = op.builder;
    const int axis = axis_within(static_cast<std::int64_t>(op.fixed_number(1)), op.rank(0));
    const bool reverses = op.integer("reverse", 0) != 0;
    if (element_count(op.shape(0)) == 0) return {op.input(0)};
    if (reverses && b.is_for_stream && !op.shape(0)[axis].constant())
      throw InputError("it runs backwards along the axis of the stream");
    ValueId value = reverses ? reversed(b, op.input(0), axis) : op.input(0);
    if (op.integer("exclusive", 0) != 0)
      value = delayed(b, value, axis, constant(op.type(0), identity_of(reducer, op.type(0))));
    value = accumulated(b, value, axis, reducer);
    return {reverses ? reversed(b, value, axis) : value};
  };
}

}  // namespace

ValueId accumulated(Builder& b, ValueId value, int axis, Reducer reducer) {
  const bool is_fixed = b.shape(value)[axis].constant().has_value();
  if (b.is_for_stream && !is_fixed) return accumulated_by_rows(b, value, axis, reducer);
  // What is left after three levels takes little time below about 2^28 elements.
  const int last = b.rank(value) - 1;
  return with_axis_at(b,
                      accumulated_in_blocks(b, with_axis_at(b, value, axis, last), reducer,
                                            is_fixed ? kMaxRank : 3),
                      last, axis);
}

Operators pattern_operators() {
  return {{"CumProd", cumulative(Reducer::Product)},
          {"CumSum", cumulative(Reducer::Sum)},
          {"EyeLike", eye},
          {"OneHot", one_hot},
          {"Trilu", triangle}};
}

}  // namespace convc
