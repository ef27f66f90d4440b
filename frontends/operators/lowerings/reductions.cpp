// Reductions along whole axes.
#include <algorithm>
#include <cmath>

#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

using Axes = std::vector<int>;
// Gives the result with its reduced axes kept.
using Reduction = std::function<ValueId(const Operator&, const Axes&)>;

ValueId keep_or_drop(const Operator& op, ValueId result, const Axes& axes) {
  if (op.integer("keepdims", 1) != 0) return result;
  Shape shape;
  for (int axis = 0; axis < op.rank(0); ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) == 0) shape.push_back(op.shape(0)[axis]);
  }
  return op.builder.reshape(result, shape);
}

OperatorLowering along_axes(const Reduction& reduction) {
  return [=](const Operator& op) -> Results {
    Axes axes =
        axes_within(op.numbers("axes", 1).value_or(std::vector<std::int64_t>()), op.rank(0));
    if (axes.empty() && op.integer("noop_with_empty_axes", 0) == 0)
      axes = axis_range(0, op.rank(0));
    std::sort(axes.begin(), axes.end());
    return {keep_or_drop(op, reduction(op, axes), axes)};
  };
}

OperatorLowering global(const Reduction& reduction) {
  return [=](const Operator& op) -> Results { return {reduction(op, axis_range(2, op.rank(0)))}; };
}

Formula same(Formula x) {
  return x;
}
Formula square(Formula x) {
  return x * x;
}
Formula magnitude(Formula x) {
  return ir::apply(Operation::Abs, {x});
}
Formula root(Formula x) {
  return ir::apply(Operation::Sqrt, {x});
}
Formula logarithm(Formula x) {
  return ir::apply(Operation::Log, {x});
}

Reduction plain(Reducer reducer, Formula (*before)(Formula) = same,
                Formula (*after)(Formula) = same) {
  return [=](const Operator& op, const Axes& axes) {
    return op.builder.reduce_axes(reducer, op.shape(0), axes, before(op.element(0)),
                                  after(total(op.type(0))));
  };
}

Formula sum_of(const Operator& op, const Axes& axes, Formula term) {
  return op.builder.graph.element(op.builder.reduce_axes(Reducer::Sum, op.shape(0), axes, term));
}

// The mean of nothing is 0, and that of integers is exact before it is truncated.
ValueId mean(const Operator& op, const Axes& axes) {
  Dim count = 1;
  for (const int axis : axes) count = count * op.shape(0)[axis];
  const auto reduce = [&](Formula term, Formula finish) {
    return op.builder.reduce_axes(Reducer::Sum, op.shape(0), axes, term, finish);
  };
  const DType type = op.type(0);
  const DType wide = is_floating(type) || type == DType::U64 ? type : DType::S64;
  const Formula x = cast(wide, op.element(0)), divisor = cast(wide, size(max(count, 1)));
  if (!is_wide_integer(type)) return reduce(x, cast(type, total(wide) / divisor));
  // No type holds the sum, so the quotients and the remainders each have one.
  const Formula remainders = sum_of(op, axes, floor_mod(x, divisor));
  const Formula down = total(wide) + floor_div(remainders, divisor);
  const Formula is_inexact = less(constant(wide, 0), floor_mod(remainders, divisor));
  return reduce(floor_div(x, divisor),
                down + cast(wide, ir::apply(Operation::And, {less(down, 0), is_inexact})));
}

// For integers, Newton's method corrects the root of floats. The sum of squares may wrap around,
// since only its small difference from the root's square counts.
ValueId euclidean_norm(const Operator& op, const Axes& axes) {
  const DType type = op.type(0);
  if (is_floating(type)) return plain(Reducer::Sum, square, root)(op, axes);
  constexpr double kLargestCorrected = 0x1p56;
  const DType real = is_wide_integer(type) ? DType::F64 : DType::F32;
  const Formula norm = root(sum_of(op, axes, square(cast(real, op.element(0)))));
  const Formula rough = cast(DType::S64, norm);
  const auto lack = [](Formula guess) { return total(DType::S64) - square(guess); };
  Formula guess = rough;
  for (int step = 0; step < 2; ++step) guess = guess + lack(guess) / (guess * 2);
  const Formula exact = guess - cast(DType::S64, less(lack(guess), 0));
  return op.builder.reduce_axes(
      Reducer::Sum, op.shape(0), axes, square(cast(DType::S64, op.element(0))),
      select(less(rough, kLargestCorrected), cast(type, exact), cast(type, norm)));
}

ValueId log_sum_exp(const Operator& op, const Axes& axes) {
  Builder& b = op.builder;
  const Formula top = total(op.type(0));
  const ValueId shift = b.reduce_axes(Reducer::Max, op.shape(0), axes, op.element(0),
                                      select(less(magnitude(top), HUGE_VAL), top, 0));
  return b.reduce_axes(Reducer::Sum, op.shape(0), axes,
                       ir::apply(Operation::Exp, {op.element(0) - b.graph.element(shift)}),
                       logarithm(top) + b.graph.element(shift));
}

ValueId lp_norm(const Operator& op, const Axes& axes) {
  const auto p = static_cast<double>(op.integer("p", 2));
  const auto power = [](Formula x, double exponent) {
    return ir::apply(Operation::Pow, {x, constant(x->type, exponent)});
  };
  return op.builder.reduce_axes(Reducer::Sum, op.shape(0), axes, power(magnitude(op.element(0)), p),
                                power(total(op.type(0)), 1 / p));
}

OperatorLowering position_of_extreme(Reducer first, Reducer last) {
  return [=](const Operator& op) -> Results {
    const Axes axes = {axis_within(op.integer("axis", 0), op.rank(0))};
    const ValueId found =
        op.builder.reduce_axes(op.integer("select_last_index", 0) != 0 ? last : first, op.shape(0),
                               axes, op.element(0), cast(DType::S64, total(DType::S32)));
    return {keep_or_drop(op, found, axes)};
  };
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", position_of_extreme(Reducer::FirstMax, Reducer::LastMax)},
      {"ArgMin", position_of_extreme(Reducer::FirstMin, Reducer::LastMin)},
      {"GlobalAveragePool", global(mean)},
      {"GlobalLpPool", global(lp_norm)},
      {"GlobalMaxPool", global(plain(Reducer::Max))},
      {"ReduceL1", along_axes(plain(Reducer::Sum, magnitude))},
      {"ReduceL2", along_axes(euclidean_norm)},
      {"ReduceLogSum", along_axes(plain(Reducer::Sum, same, logarithm))},
      {"ReduceLogSumExp", along_axes(log_sum_exp)},
      {"ReduceMax", along_axes(plain(Reducer::Max))},
      {"ReduceMean", along_axes(mean)},
      {"ReduceMin", along_axes(plain(Reducer::Min))},
      {"ReduceProd", along_axes(plain(Reducer::Product))},
      {"ReduceSum", along_axes(plain(Reducer::Sum))},
      {"ReduceSumSquare", along_axes(plain(Reducer::Sum, square))},
  };
}

}  // namespace convc
