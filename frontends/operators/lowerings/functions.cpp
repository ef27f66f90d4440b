// The rarer functions of each element, in forms that neither cancel nor overflow, and two norms.
#include <cmath>

#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

OperatorLowering of_each(const std::function<Formula(const Operator&, Formula)>& function) {
  return broadcasting(1, [=](const Operator& op, const Formulas& x) { return function(op, x[0]); });
}

OperatorLowering of_each(Formula (*function)(Formula)) {
  return of_each([=](const Operator&, Formula x) { return function(x); });
}

OperatorLowering of_each(Operation operation) {
  return of_each([=](const Operator&, Formula x) { return of(operation, x); });
}

OperatorLowering bitwise(Operation operation) {
  return broadcasting(2,
                      [=](const Operator&, const Formulas& x) { return ir::apply(operation, x); });
}

Formula like(Formula x, double number) {
  return constant(x->type, number);
}

// An odd function, from what it gives for numbers that are not negative.
Formula odd(Formula x, Formula (*function)(Formula)) {
  const Formula y = function(of(Operation::Abs, x));
  return select(less(x, 0), of(Operation::Neg, y), y);
}

// Near a pole, F32's cosine has too few digits, so quarters of a turn are first taken away. The
// parts of a quarter are short enough that their products are exact.
Formula tangent(Formula x) {
  if (x->type != DType::F32) return of(Operation::Sin, x) / of(Operation::Cos, x);
  constexpr double kQuarter[] = {0x1.922p0, -0x1.2aep-18, -0x1.deap-31, 0x1.184698p-44};
  constexpr double kMostQuarters = 4096;
  const Formula nearest = of(Operation::Round, x * M_2_PI);
  const Formula quarters = select(less(of(Operation::Abs, nearest), kMostQuarters), nearest, 0);
  Formula rest = x;
  for (const double part : kQuarter) rest = rest - quarters * part;
  rest = select(equal(quarters, 0), x, rest);  // which keeps the sign of a zero
  const Formula sine = of(Operation::Sin, rest), cosine = of(Operation::Cos, rest);
  const Formula is_even = equal(of(Operation::Floor, quarters * 0.5) * 2, quarters);
  return select(is_even, sine, cosine) / select(is_even, cosine, of(Operation::Neg, sine));
}

Formula arcsine(Formula x) {
  return of(Operation::Atan, x / of(Operation::Sqrt, (like(x, 1) - x) * (x + 1)));
}

Formula arccosine(Formula x) {
  return of(Operation::Atan, of(Operation::Sqrt, (like(x, 1) - x) / (x + 1))) * 2;
}

// The power itself overflows a little before its half does.
Formula half_power(Formula a) {
  const Formula root = of(Operation::Exp, a * 0.5);
  return root * 0.5 * root;
}

Formula positive_sinh(Formula a) {
  const Formula grown = of(Operation::Expm1, min(a, 20));
  return select(less(a, 20), (grown + grown / (grown + 1)) * 0.5, half_power(a));
}

Formula hyperbolic_cosine(Formula x) {
  const Formula half = half_power(of(Operation::Abs, x));
  return half + like(x, 0.25) / half;
}

// Both inverses are log(2a) from here on, where the square might overflow.
constexpr double kFarOut = 1e8;

Formula positive_asinh(Formula a) {
  const Formula near = of(Operation::Log1p, a + a * a / (of(Operation::Sqrt, a * a + 1) + 1));
  return select(less(a, kFarOut), near, of(Operation::Log, a) + M_LN2);
}

Formula inverse_cosh(Formula x) {
  const Formula near =
      of(Operation::Log1p, x - 1 + of(Operation::Sqrt, x - 1) * of(Operation::Sqrt, x + 1));
  return select(less(x, kFarOut), near, of(Operation::Log, x) + M_LN2);
}

Formula positive_atanh(Formula a) {
  return of(Operation::Log1p, a * 2 / (like(a, 1) - a)) * 0.5;
}

Formula is_infinite(const Operator& op, Formula x) {
  if (!is_floating(x->type)) throw InputError("it needs floats");
  const auto is = [&](const char* attribute, double infinity) {
    return op.integer(attribute, 1) != 0 ? equal(x, infinity) : constant(DType::Bool, 0);
  };
  return either(is("detect_positive", HUGE_VAL), is("detect_negative", -HUGE_VAL));
}

Formula shrink(const Operator& op, Formula x) {
  const Formula real =
      is_floating(x->type) ? x : cast(size_of(x->type) > 2 ? DType::F64 : DType::F32, x);
  const float bias = op.real("bias", 0), limit = op.real("lambd", 0.5F);
  return cast(x->type, select(less(real, -limit), real + bias,
                              select(less(like(real, limit), real), real - bias, 0)));
}

// Too long a shift leaves only the sign.
Formula shifted_bits(const Operator& op, const Formulas& x) {
  if (!op.has("direction")) throw InputError("it lacks the attribute direction");
  const bool is_left = op.word("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const int most = 8 * size_of(x[0]->type) - 1;
  const Formula fits = equal(clamp(x[1], 0, most), x[1]);
  const Formula moved = ir::apply(is_left ? Operation::ShiftLeft : Operation::ShiftRight,
                                  {x[0], select(fits, x[1], most)});
  return is_left || is_unsigned(x[0]->type) ? select(fits, moved, 0) : moved;
}

OperatorLowering gated(const char* activation) {
  return [=](const Operator& op) {
    return op.as("Mul", {op.as(activation, {op.input(0)}, op.node.attributes)[0], op.input(1)});
  };
}

Formula mean_along(const Operator& op, Formula term, const std::vector<std::int64_t>& axes) {
  const ValueId terms = op.builder.map(op.shape(0), term);
  return op.builder.graph.element(op.as("ReduceMean", {terms}, {{"axes", axes}})[0]);
}

Results root_mean_square_norm(const Operator& op) {
  const std::vector<int> axes =
      axis_range(axis_within(op.integer("axis", -1), op.rank(0)), op.rank(0));
  const Formula x = op.element(0), mean = mean_along(op, x * x, {axes.begin(), axes.end()});
  Shape kept = op.shape(0);
  for (const int axis : axes) kept[axis] = 1;
  const ValueId factor =
      op.builder.map(kept, like(x, 1) / of(Operation::Sqrt, mean + op.real("epsilon", 1e-5F)));
  return {op.builder.map(op.shape(0), cast(op.type(1), x * op.builder.graph.element(factor)) *
                                          op.builder.spread(op.input(1), op.shape(0)))};
}

Results mean_variance_norm(const Operator& op) {
  const auto axes = op.node.get<std::vector<std::int64_t>>("axes", {0, 2, 3});
  const Formula centred = op.element(0) - mean_along(op, op.element(0), axes);
  const Formula deviation = of(Operation::Sqrt, mean_along(op, centred * centred, axes));
  return {op.builder.map(op.shape(0), centred / (deviation + op.real("epsilon", 1e-9F)))};
}

}  // namespace

Operators function_operators() {
  using O = Operation;
  return {
      {"Acos", of_each(arccosine)},
      {"Acosh", of_each(inverse_cosh)},
      {"Asin", of_each(arcsine)},
      {"Asinh", of_each([](const Operator&, Formula x) { return odd(x, positive_asinh); })},
      {"Atan", of_each(O::Atan)},
      {"Atanh", of_each([](const Operator&, Formula x) { return odd(x, positive_atanh); })},
      {"BitShift", broadcasting(2, shifted_bits)},
      {"BitwiseAnd", bitwise(O::BitAnd)},
      {"BitwiseNot", of_each([](const Operator&, Formula x) {
         return ir::apply(O::BitXor, {x, like(x, -1)});
       })},
      {"BitwiseOr", bitwise(O::BitOr)},
      {"BitwiseXor", bitwise(O::BitXor)},
      {"Cosh", of_each(hyperbolic_cosine)},
      {"Expm1", of_each(O::Expm1)},
      {"GeGLU", gated("Gelu")},
      {"IsInf", of_each(is_infinite)},
      {"IsNaN", of_each([](const Operator&, Formula x) { return of(O::Not, equal(x, x)); })},
      {"Log1p", of_each(O::Log1p)},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization", root_mean_square_norm},
      {"Shrink", of_each(shrink)},
      {"Sinh", of_each([](const Operator&, Formula x) { return odd(x, positive_sinh); })},
      {"Softsign", of_each([](const Operator&, Formula x) { return x / (of(O::Abs, x) + 1); })},
      {"SwiGLU", gated("Swish")},
      {"Tan", of_each(tangent)},
      {"ThresholdedRelu", of_each([](const Operator& op, Formula x) {
         return select(less(like(x, op.real("alpha", 1)), x), x, 0);
       })},
  };
}

}  // namespace convc
