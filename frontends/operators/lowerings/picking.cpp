// Operators that pick single elements or slices by indices in the data.
#include <fmt/format.h>

#include "frontends/operators/loops.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

Results gather_elements(const Operator& op) {
  const int axis = axis_within(op.integer("axis", 0), op.rank(0));
  return {op.builder.map(op.shape(1), op.element(0, indexed_position(op, axis)))};
}

Results gather_slices(const Operator& op) {
  op.check_rank(1, 1, kMaxRank);
  const int batch = checked_int(op.integer("batch_dims", 0), 0, "batch_dims");
  if (batch >= std::min(op.rank(0), op.rank(1)))
    throw SizeFault("its batch_dims leaves an input no axes");
  const Shape data = op.shape(0);
  Shape shape = op.shape(1);
  shape.pop_back();
  for (int axis = 0; axis < batch; ++axis)
    op.builder.require_equal(shape[axis], data[axis],
                             fmt::format("the size of its indices' axis {}", axis));
  Formulas position = indices(batch);
  for (const Formula& each : indexed_tuple(op, batch)) position.push_back(each);
  while (position.size() < data.size()) {
    shape.push_back(data[position.size()]);
    position.push_back(index(static_cast<int>(shape.size()) - 1));
  }
  return {op.builder.map(shape, op.element(0, position))};
}

Results reverse_sequence(const Operator& op) {
  op.check_rank(0, 2, kMaxRank);
  const std::vector<int> axes =
      axes_within({op.integer("time_axis", 0), op.integer("batch_axis", 1)}, 2);
  const Dim steps = op.shape(0)[axes[0]];
  const Formula length = checked_length(op, 1, op.shape(0)[axes[1]], steps, index(axes[1]));
  Formulas position = indices(op.rank(0));
  Formula& time = position[axes[0]];
  time = select(less(time, length), length - 1 - time, time);
  return {op.builder.map(op.shape(0), op.element(0, position))};
}

}  // namespace

Formulas indexed_position(const Operator& op, int axis) {
  op.check_rank(1, op.rank(0));
  const Shape data = op.shape(0);
  for (int other = 0; other < op.rank(0); ++other) {
    if (other != axis)
      op.builder.require(op.shape(1)[other], Requirement::Kind::AtMost, data[other],
                         fmt::format("the size of its indices' axis {}", other));
  }
  Formulas position = indices(op.rank(0));
  position[axis] = index_within(
      op.builder.graph.element(checked_indices(op, op.input(1), data[axis])), data[axis]);
  return position;
}

Formulas indexed_tuple(const Operator& op, int first_axis) {
  Builder& b = op.builder;
  const std::int64_t length = op.shape(1).back().constant().value_or(-1);
  if (length < 0) throw InputError("the last size of its indices must be fixed");
  if (first_axis + length > op.rank(0))
    throw SizeFault("its indices name more axes than its data has");
  Formulas tuple;
  for (int i = 0; i < length; ++i) {
    const Dim whole = op.shape(0)[first_axis + i];
    tuple.push_back(index_within(
        b.graph.element(checked_indices(op, row_of(b, op.input(1), op.rank(1) - 1, i), whole)),
        whole));
  }
  return tuple;
}

// A negative length becomes an index that is out of range.
Formula checked_length(const Operator& op, std::size_t input, const Dim& items, const Dim& most,
                       Formula item) {
  Builder& b = op.builder;
  const Formula given = cast(DType::S64, b.graph.element(b.reshape(op.input(input), {items})));
  const ValueId lengths =
      b.map({items}, select(less(given, 0), given - cast(DType::S64, size(most + 1)), given));
  return index_within(b.graph.element(checked_indices(op, lengths, most + 1), {item}), most + 1);
}

Operators picking_operators() {
  return {{"GatherElements", gather_elements},
          {"GatherND", gather_slices},
          {"ReverseSequence", reverse_sequence}};
}

}  // namespace convc
