// Operators that keep the best or the true, as the heads of detectors do.
#include <climits>

#include "frontends/operators/loops.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

Results top_k(const Operator& op) {
  Builder& b = op.builder;
  const int axis = axis_within(op.integer("axis", -1), op.rank(0)), last = op.rank(0) - 1;
  const Dim length = op.shape(0)[axis];
  const bool is_known = op.opset < 10 || b.known(op.input(1));
  const Dim wanted = op.opset < 10 ? op.integer("k")
                     : is_known    ? b.as_size(op.known(1).at(0))
                                   : b.as_count(op.scalar(1), length);
  b.require(wanted, Requirement::Kind::AtMost, length, "its k");
  const ValueId moved = with_axis_at(b, op.input(0), axis, last);
  Shape shape = b.shape(moved);
  shape.back() = 1;
  const Dim rows = element_count(shape);
  shape.back() = wanted;
  const Routine rank{Routine::Kind::Rank,
                     {b.reshape(moved, {rows, length})},
                     op.integer("largest", 1) != 0 ? 1 : 0};
  const ValueId places =
      with_axis_at(b, b.reshape(b.add(rank, DType::S32, {rows, wanted}), shape), last, axis);
  Formulas position = indices(op.rank(0));
  position[axis] = b.graph.element(places);
  return {b.map(b.shape(places), op.element(0, position)),
          b.map(b.shape(places), cast(DType::S64, position[axis]))};
}

// What a Find or a Suppress lists.
ValueId listed_places(Builder& b, ValueId list, const Dim& most) {
  const Dim count = b.as_count(b.graph.element(list, {size(0)}), most);
  return b.map({count}, b.graph.element(list, {index(0) + 1}));
}

ValueId true_places(Builder& b, ValueId value) {
  const Dim count = element_count(b.shape(value));
  const ValueId flags =
      b.reshape(b.map(b.shape(value), cast(DType::Bool, b.graph.element(value))), {count});
  return listed_places(b, b.add(Routine{Routine::Kind::Find, {flags}}, DType::S32, {count + 1}),
                       count);
}

// With one row for each axis of `shape`.
ValueId coordinates_of(Builder& b, ValueId places, const Shape& shape) {
  const Formulas position = unflattened(b.graph.element(places, {index(1)}), shape);
  Formula chosen = position.back();
  for (int axis = static_cast<int>(shape.size()) - 2; axis >= 0; --axis)
    chosen = select(at_most(index(0), axis), position[axis], chosen);
  return b.map({static_cast<int>(shape.size()), b.shape(places)[0]}, cast(DType::S64, chosen));
}

// As in ONNX Runtime, a scalar counts as a list of one.
Results non_zero(const Operator& op) {
  return {coordinates_of(op.builder, true_places(op.builder, op.input(0)),
                         op.rank(0) == 0 ? Shape{1} : op.shape(0))};
}

Results compress(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(1, 1);
  const ValueId data =
      op.has("axis") ? op.input(0) : b.reshape(op.input(0), {element_count(op.shape(0))});
  const int axis = axis_within(op.integer("axis", 0), b.rank(data));
  Shape shape = b.shape(data);
  const ValueId places = true_places(b, b.map({min(op.shape(1)[0], shape[axis])}, op.element(1)));
  shape[axis] = b.shape(places)[0];
  Formulas position = indices(b.rank(data));
  position[axis] = b.graph.element(places, {index(axis)});
  return {b.map(shape, b.graph.element(data, position))};
}

ValueId ordered_corners(const Operator& op) {
  const auto number = [&](int offset) {
    return op.element(0, {index(0), index(1), floor_mod(index(2), 2) + offset});
  };
  const Formula is_least = less(index(2), 2);
  const Formula corner =
      op.integer("center_point_box", 0) != 0
          ? number(0) + number(2) * select(is_least, constant(DType::F32, -0.5), 0.5)
          : select(is_least, min(number(0), number(2)), max(number(0), number(2)));
  return op.builder.map(op.shape(0), corner);
}

Results suppression(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 3);
  op.check_rank(1, 3);
  const auto is_given = [&](std::size_t input) {
    return op.has_input(input) && element_count(op.shape(input)) != 0;
  };
  if (op.type(0) != DType::F32 || op.type(1) != DType::F32)
    throw InputError("its boxes and scores must be floats");
  const Shape scores = op.shape(1);
  b.require_equal(op.shape(0)[0], scores[0], "the number of its lists of boxes");
  b.require_equal(op.shape(0)[1], scores[2], "the number of its boxes");
  b.require_equal(op.shape(0)[2], 4, "the count of each box's numbers");
  const ValueId each =
      b.map({}, is_given(2) ? cast(DType::S32, clamp(cast(DType::S64, op.scalar(2)), 0, INT_MAX))
                            : size(0));
  const std::optional<SizeValues> known = b.known(each);
  const Dim most =
      scores[0] * scores[1] * (known ? min(b.as_size(known->front()), scores[2]) : scores[2]);
  Results inputs = {
      ordered_corners(op), op.input(1), each,
      b.map({}, is_given(3) ? cast(DType::F32, op.scalar(3)) : constant(DType::F32, 0))};
  if (is_given(4)) inputs.push_back(b.map({}, cast(DType::F32, op.scalar(4))));
  const ValueId list =
      b.add(Routine{Routine::Kind::Suppress, inputs}, DType::S32, {1 + most + scores[2]});
  return {b.transpose(coordinates_of(b, listed_places(b, list, most), scores), {1, 0})};
}

}  // namespace

Operators detection_operators() {
  return {{"Compress", compress},
          {"NonMaxSuppression", suppression},
          {"NonZero", non_zero},
          {"TopK", top_k}};
}

}  // namespace convc
