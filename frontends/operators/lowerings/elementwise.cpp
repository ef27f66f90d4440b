// Arithmetic, comparisons and logic, with broadcasting.
#include <cmath>

#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

OperatorLowering unary(Operation operation) {
  return broadcasting(
      1, [=](const Operator&, const Formulas& x) { return ir::apply(operation, {x[0]}); });
}

OperatorLowering binary(Operation operation, bool swapped = false) {
  return broadcasting(2, [=](const Operator&, const Formulas& x) {
    return ir::apply(operation, {x[swapped ? 1 : 0], x[swapped ? 0 : 1]});
  });
}

Formula combined(Operation operation, const Formulas& x) {
  Formula result = x[0];
  for (std::size_t i = 1; i < x.size(); ++i) result = ir::apply(operation, {result, x[i]});
  return result;
}

OperatorLowering variadic(Operation operation) {
  return broadcasting(1,
                      [=](const Operator&, const Formulas& x) { return combined(operation, x); });
}

Formula power_in(DType type, Formula base, Formula exponent) {
  return ir::apply(Operation::Pow, {cast(type, base), cast(type, exponent)});
}

// Exact wherever the exponent is whole, even if it is a float.
Formula integer_power(Formula base, Formula exponent) {
  const DType type = base->type;
  const Formula exact =
      cast(type, power_in(type == exponent->type ? type : DType::S64, base, exponent));
  if (!is_floating(exponent->type)) return exact;
  const Formula real = cast(type, power_in(DType::F64, base, exponent));
  if (exponent.is(Operation::Constant))
    return exponent->number == std::trunc(exponent->number) && std::abs(exponent->number) < 0x1p63
               ? exact
               : real;
  return select(equal(cast(exponent->type, cast(DType::S64, exponent)), exponent), exact, real);
}

Formula power(const Operator& /*op*/, const Formulas& x) {
  const Formula base = x[0], exponent = x[1];
  const DType type = base->type;
  if (exponent.is_constant(1)) return base;
  if (exponent.is_constant(2)) return base * base;
  if (exponent.is_constant(3)) return base * base * base;
  if (!is_floating(type)) return integer_power(base, exponent);
  if (exponent.is_constant(-1)) return constant(type, 1) / base;
  if (exponent.is_constant(0.5)) {
    return select(equal(base, -HUGE_VAL), constant(type, HUGE_VAL),
                  ir::apply(Operation::Abs, {ir::apply(Operation::Sqrt, {base})}));
  }
  const Formula real =
      cast(type, power_in(exponent->type == DType::F64 ? DType::F64 : type, base, exponent));
  const bool stays_whole = size_of(exponent->type) <= 2 || (exponent.is(Operation::Constant) &&
                                                            std::abs(exponent->number) < 0x1p24);
  if (is_floating(exponent->type) || stays_whole) return real;
  // A large exponent is even as a float, so the sign comes from the integer.
  const Formula parity = cast(type, exponent - exponent / 2 * 2);
  const Formula magnitude = ir::apply(Operation::Abs, {real});
  const Formula is_negative = less(min(base, constant(type, 1) / base), 0);
  return select(is_negative,
                select(equal(parity, 0), magnitude, ir::apply(Operation::Neg, {magnitude})), real);
}

Formula modulo(const Operator& op, const Formulas& x) {
  const Formula a = x[0];
  const Formula b = x[1];
  const Formula truncated =
      is_floating(a->type) ? ir::apply(Operation::Remainder, {a, b}) : a - a / b * b;
  if (op.integer("fmod", 0) != 0) return truncated;
  const Formula zero = constant(a->type, 0);
  const Formula floored = select(select(less(b, 0), less(zero, truncated), less(truncated, 0)),
                                 truncated + b, truncated);
  if (!is_floating(a->type)) return floored;
  return select(equal(truncated, 0), select(less(b, 0), constant(a->type, -0.0), zero), floored);
}

// Zeros and NaN stay as they are.
Formula sign(const Operator& /*op*/, const Formulas& x) {
  const Formula zero = constant(x[0]->type, 0), one = constant(x[0]->type, 1);
  const Formula unless_negative = select(less(zero, x[0]), one, x[0]);
  return is_unsigned(x[0]->type) ? unless_negative
                                 : select(less(x[0], 0), zero - one, unless_negative);
}

Results clip(const Operator& op) {
  Formula x = op.element(0);
  if (op.has_input(1)) x = max(x, op.scalar(1));
  if (op.has("min")) x = max(x, op.real("min", 0));
  if (op.has_input(2)) x = min(x, op.scalar(2));
  if (op.has("max")) x = min(x, op.real("max", 0));
  return {op.builder.map(op.shape(0), x)};
}

Results cast_to(const Operator& op, DType type) {
  Formula x = op.element(0);
  if (type == DType::F16 && !op.is_half[0])
    x = ir::apply(Operation::ToHalf, {is_floating(x->type) ? x : cast(DType::F32, x)});
  return {op.builder.map(op.shape(0), cast(computed_type(type), x))};
}

}  // namespace

OperatorLowering broadcasting(
    std::size_t least, const std::function<Formula(const Operator&, const Formulas&)>& combine) {
  return [=](const Operator& op) -> Results {
    std::vector<ValueId> inputs;
    for (std::size_t i = 0; i < std::max(op.inputs.size(), least); ++i)
      inputs.push_back(op.input(i));
    if (op.opset < 7 && op.has("axis") && inputs.size() == 2) {
      Shape aligned = op.shape(1);
      aligned.resize(std::max(op.rank(1), op.rank(0) - axis_within(op.integer("axis"), op.rank(0))),
                     1);
      inputs[1] = op.builder.reshape(inputs[1], aligned);
    }
    std::vector<Shape> shapes;
    for (const ValueId input : inputs) shapes.push_back(op.builder.shape(input));
    const Shape shape = op.builder.broadcast(shapes);
    Formulas x;
    for (const ValueId input : inputs) x.push_back(op.builder.spread(input, shape));
    return {op.builder.map(shape, combine(op, x))};
  };
}

Operators elementwise_operators() {
  using O = Operation;
  return {
      {"Abs", unary(O::Abs)},
      {"Add", binary(O::Add)},
      {"And", binary(O::And)},
      {"Cast",
       [](const Operator& op) { return cast_to(op, dtype_of(ElementType{op.integer("to")})); }},
      {"CastLike",
       [](const Operator& op) { return cast_to(op, op.is_half[1] ? DType::F16 : op.type(1)); }},
      {"Ceil", unary(O::Ceil)},
      {"Clip", clip},
      {"Cos", unary(O::Cos)},
      {"Div", binary(O::Div)},
      {"Equal", binary(O::Equal)},
      {"Erf", unary(O::Erf)},
      {"Exp", unary(O::Exp)},
      {"Floor", unary(O::Floor)},
      {"Greater", binary(O::Less, true)},
      {"GreaterOrEqual", binary(O::LessEqual, true)},
      {"Less", binary(O::Less)},
      {"LessOrEqual", binary(O::LessEqual)},
      {"Log", unary(O::Log)},
      {"Max", variadic(O::Max)},
      {"Mean", broadcasting(1,
                            [](const Operator&, const Formulas& x) {
                              return combined(O::Add, x) / static_cast<double>(x.size());
                            })},
      {"Min", variadic(O::Min)},
      {"Mod", broadcasting(2, modulo)},
      {"Mul", binary(O::Mul)},
      {"Neg", unary(O::Neg)},
      {"Not", unary(O::Not)},
      {"Or", binary(O::Or)},
      {"Pow", broadcasting(2, power)},
      {"Reciprocal",
       broadcasting(
           1, [](const Operator&, const Formulas& x) { return constant(x[0]->type, 1) / x[0]; })},
      {"Round", unary(O::Round)},
      {"Sign", broadcasting(1, sign)},
      {"Sin", unary(O::Sin)},
      {"Sqrt", unary(O::Sqrt)},
      {"Sub", binary(O::Sub)},
      {"Sum", variadic(O::Add)},
      {"Where", broadcasting(3, [](const Operator&,
                                   const Formulas& x) { return select(x[0], x[1], x[2]); })},
      {"Xor", broadcasting(2,
                           [](const Operator&, const Formulas& x) {
                             return ir::apply(O::Not, {ir::apply(O::Equal, {x[0], x[1]})});
                           })},
  };
}

}  // namespace convc
