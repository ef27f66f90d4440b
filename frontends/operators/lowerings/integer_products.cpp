// ConvInteger and MatMulInteger, whose zero points may come at run time.
#include "frontends/operators/convolutions.h"
#include "frontends/operators/quantized_values.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

// Of input 0 or 1.
ValueId zero_point_of(const Operator& op, std::size_t operand) {
  const DType type = op.type(operand);
  if (!is_quantized(type) || (op.has_input(operand + 2) && op.type(operand + 2) != type))
    throw InputError("it needs bytes, with zero points of their own types");
  return op.has_input(operand + 2) ? op.input(operand + 2) : op.builder.map({}, constant(type, 0));
}

Formula centred(Formula byte, Formula zero_point) {
  return cast(DType::S32, byte) - cast(DType::S32, zero_point);
}

// The input may have been padded with its zero point, but the layer adds no padding unless that is
// a constant. Σ (x - z) w is then Σ x w - z Σ w, and the same layer gives Σ w for an input of ones.
std::optional<ValueId> integer_layer(const Operator& op, Problem problem, ValueId input,
                                     const ImageAxes& axes, Formula zero_point) {
  Builder& b = op.builder;
  const ValueId weights = op.input(1);
  const Array* weight_zero_points = b.constant(as_one_if_equal(b, zero_point_of(op, 1)));
  const bool is_fixed = zero_point.is(Operation::Constant);
  if (b.constant(weights) == nullptr || weight_zero_points == nullptr ||
      set_byte_operands(problem, op.type(0), is_fixed ? static_cast<int>(zero_point->number) : 0,
                        *weight_zero_points) < 0)
    return std::nullopt;
  const ValueId sum = add_layer(b, problem, input, axes, weights, kNoValue);
  if (is_fixed) return sum;

  Shape window(b.rank(input), 1);
  window[axes[kChannels]] = problem.in_channels;
  for (const auto& [role, axis] : {std::pair{kRows, &problem.height}, {kColumns, &problem.width}}) {
    *axis = {axis->kernel, false, axis->kernel};
    if (axes[role] != kNoAxis) window[axes[role]] = axis->kernel;
  }
  const ValueId of_ones =
      add_layer(b, problem, b.map(window, constant(op.type(0), 1)), axes, weights, kNoValue);
  return b.map(b.shape(sum),
               b.graph.element(sum) - cast(DType::S32, zero_point) * b.graph.element(of_ones));
}

// Moves the padding from the windows into a copy of the input.
ValueId padded_input(const Operator& op, Formula zero_point, Windows& windows) {
  Shape shape = op.shape(0);
  Formulas position = indices(op.rank(0));
  for (std::size_t i = 2; i < shape.size(); ++i) {
    Axis& axis = windows.axes[i - 2];
    if (axis.padding == Padding::Explicit && axis.pad_begin == 0 && axis.pad_end == 0) continue;
    op.builder.require_window(shape[i], output_extent(windows.problem, axis, shape[i]),
                              static_cast<int>(i));
    position[i] = position[i] - size(padding_before(windows.problem, axis, shape[i]));
    shape[i] = (output_extent(windows.problem, axis, shape[i]) - 1) * axis.stride + axis.span();
    const Axis sized = sized_axis(op.builder, shape[i]);
    axis = {sized.size, sized.dynamic, axis.kernel, axis.stride, axis.dilation};
  }
  windows.problem.width = windows.axes.back();
  if (shape.size() > 3) windows.problem.height = windows.axes.end()[-2];
  if (shape == op.shape(0) && position == indices(op.rank(0))) return op.input(0);
  return op.builder.map(shape, load_or(op.input(0), op.type(0), position, zero_point));
}

Results conv_integer(const Operator& op) {
  Builder& b = op.builder;
  Windows windows = read_convolution(op, Op::Conv);
  const int rank = op.rank(0);
  const ValueId input_zero_point = zero_point_of(op, 0);
  b.require_equal(element_count(b.shape(input_zero_point)), 1,
                  "the number of its input's zero points");
  const Formula zero_point = b.graph.element(input_zero_point);
  const Formula weight_zero_point = parameter_at(b, zero_point_of(op, 1), {}, op.shape(1));
  if (rank < 5 && zero_point.is(Operation::Constant)) {
    if (const auto sum =
            integer_layer(op, windows.problem, op.input(0), windows.image_axes, zero_point))
      return {*sum};
  }
  const ValueId input = padded_input(op, zero_point, windows);
  if (rank < 5) {
    if (const auto sum = integer_layer(op, windows.problem, input, windows.image_axes, zero_point))
      return {*sum};
  }

  const Problem& problem = windows.problem;
  Shape shape = b.shape(input);
  b.require_equal(std::exchange(shape[1], problem.out_channels), problem.in_channels,
                  "the number of its input's channels");
  Formulas position = {
      index(0),
      floor_div(index(1), problem.group_outputs()) * problem.group_inputs() + index(rank)};
  Formulas tap = {index(1), index(rank)};
  for (int i = 2; i < rank; ++i) {
    const Axis& axis = windows.axes[i - 2];
    shape[i] = output_extent(problem, axis, shape[i]);
    tap.push_back(index(rank + i - 1));
    position.push_back(index(i) * axis.stride + tap.back() * axis.dilation);
  }
  const Shape filter = op.shape(1);
  return {b.reduce(shape, {Reducer::Sum,
                           {filter.begin() + 1, filter.end()},
                           centred(b.graph.element(input, position), zero_point) *
                               centred(op.element(1, tap), at(weight_zero_point, tap)),
                           {}})};
}

Results matmul_integer(const Operator& op) {
  Builder& b = op.builder;
  ValueId left = zero_point_of(op, 0);
  // A list has one for each row on the left, and one for each column on the right.
  if (b.rank(left) == 1 && op.rank(0) > 1) left = b.reshape(left, {b.shape(left)[0], 1});
  const ValueId right = zero_point_of(op, 1);
  const Formula left_zero_point = b.spread(left, op.shape(0));
  const Formula right_zero_point = b.spread(right, op.shape(1));
  const bool is_layer = b.constant(op.input(1)) != nullptr && op.rank(1) == 2 && op.rank(0) >= 1 &&
                        op.rank(0) <= 4 && element_count(op.shape(0)) != 0 &&
                        element_count(op.shape(1)) != 0 &&
                        (b.rank(left) == 0 || b.shape(left).back() == 1) &&
                        (b.rank(right) < 2 || b.shape(right)[0] == 1);
  if (is_layer) {
    const auto [problem, axes] = matrix_layer(b, op.input(0), op.input(1), false);
    if (const auto sum = integer_layer(op, problem, op.input(0), axes, left_zero_point))
      return {*sum};
  }
  return {multiply(b, b.map(op.shape(0), centred(op.element(0), left_zero_point)),
                   b.map(op.shape(1), centred(op.element(1), right_zero_point)))};
}

}  // namespace

Operators integer_product_operators() {
  return {{"ConvInteger", conv_integer}, {"MatMulInteger", matmul_integer}};
}

}  // namespace convc
