// Formulas as Halide expressions.
#include <cmath>

#include "generators/conv/elements.h"
#include "generators/ops/functions.h"
#include "generators/ops/stages.h"

namespace convc {
namespace {

using Halide::cast;
using Halide::Expr;
using Halide::Internal::Call;
using ir::Operation;

Halide::Type value_type(DType type) {
  return type == DType::Bool ? Halide::Bool() : element_type(type);
}

Expr number(DType type, double value) {
  if (type == DType::F32) return static_cast<float>(value);
  const std::int64_t whole = value >= 0x1p63 ? INT64_MAX : static_cast<std::int64_t>(value);
  return Halide::Internal::make_const(value_type(type), whole);
}

Expr on_floats(Operation operation, const Expr& a, const Expr& b) {
  namespace f = functions;
  switch (operation) {
    case Operation::Neg:
      return f::negated(a);
    case Operation::Abs:
      return abs(a);
    case Operation::Sqrt:
      return sqrt(a);
    case Operation::Exp:
      return f::exp(a);
    case Operation::Expm1:
      return f::expm1(a);
    case Operation::Log:
      return f::log(a);
    case Operation::Log1p:
      return f::log1p(a);
    case Operation::Erf:
      return f::erf(a);
    case Operation::Erfc:
      return f::erfc(a);
    case Operation::Sin:
      return f::sin(a);
    case Operation::Cos:
      return f::cos(a);
    case Operation::Tanh:
      return f::tanh(a);
    case Operation::Sigmoid:
      return f::sigmoid(a);
    case Operation::Floor:
      return floor(a);
    case Operation::Ceil:
      return ceil(a);
    case Operation::Round:
      return round(a);
    case Operation::Add:
      return f::ieee(Call::strict_add, a, b);
    case Operation::Sub:
      return f::ieee(Call::strict_sub, a, b);
    case Operation::Mul:
      return f::ieee(Call::strict_mul, a, b);
    case Operation::Div:
      return f::ieee(Call::strict_div, a, b);
    case Operation::Pow:
      return f::pow(a, b);
    case Operation::Min:
      return f::minimum(a, b);
    case Operation::Max:
      return f::maximum(a, b);
    case Operation::Less:
      return f::ieee(Call::strict_lt, a, b);
    case Operation::LessEqual:
      return f::ieee(Call::strict_le, a, b);
    default:
      return f::ieee(Call::strict_eq, a, b);
  }
}

// The device's own version of a function whose definition here needs F64; otherwise undefined.
Expr built_in(Operation operation, const std::vector<Expr>& x) {
  if (operation == Operation::Sin) return Halide::sin(x[0]);
  if (operation == Operation::Cos) return Halide::cos(x[0]);
  if (operation != Operation::Pow || !x[0].type().is_float()) return {};
  return Call::make(x[0].type(), "pow_f32", x, Call::PureExtern);
}

Expr on_integers(Operation operation, const Expr& a, const Expr& b) {
  switch (operation) {
    case Operation::Neg:
      return -a;
    case Operation::Abs:
      return cast(a.type(), abs(a));
    case Operation::Not:
      return !a;
    case Operation::Add:
      return a + b;
    case Operation::Sub:
      return a - b;
    case Operation::Mul:
      return a * b;
    // Halide's quotient leaves a positive remainder.
    case Operation::Div:
      return a.type().is_uint() ? a / b : select(a < 0, -(-a / b), a / b);
    case Operation::FloorDiv:
      return a / b;
    case Operation::Min:
      return a.type().is_bool() ? a && b : min(a, b);
    case Operation::Max:
      return a.type().is_bool() ? a || b : max(a, b);
    case Operation::Less:
      return a < b;
    case Operation::LessEqual:
      return a <= b;
    case Operation::And:
      return a && b;
    case Operation::Or:
      return a || b;
    default:
      return a == b;
  }
}

Expr converted(DType type, const Expr& value) {
  if (type == DType::Bool) {
    return value.type().is_float() ? !functions::ieee(Call::strict_eq, value, 0.0F) : value != 0;
  }
  // Floats go through 32 bits, so that narrow types wrap as in C.
  if (value.type().is_float() && size_of(type) == 1)
    return cast(element_type(type), cast<int>(value));
  return cast(element_type(type), value);
}

// Adding this rounds a small float, ties to even, and leaves the whole number in the low bits.
constexpr float kRounder = 0x1.8p23F;
constexpr int kRounderBits = 0x4b400000;

Expr steps_to(int end, const Expr& zero_point) {
  return Halide::Internal::simplify(cast<float>(end - cast<int>(zero_point)));
}

// NaN is not above the lowest, so it gives that.
Expr raised_steps(DType type, const Expr& steps, const Expr& zero_point) {
  const Expr low = steps_to(lowest_of(type), zero_point);
  return select(functions::ieee(Call::strict_lt, low, steps), steps, low);
}

// A large float has large bits, so the saturating instructions that narrow it also limit it.
Expr quantized(DType type, const Expr& steps, const Expr& zero_point) {
  const Expr rounded =
      functions::ieee(Call::strict_add, raised_steps(type, steps, zero_point), kRounder);
  const Expr whole = Halide::reinterpret<int>(rounded) + (cast<int>(zero_point) - kRounderBits);
  return Halide::saturating_cast(element_type(type), Halide::saturating_cast<std::int16_t>(whole));
}

// Where a byte is dequantized at once, its steps never leave the registers of floats.
Expr steps_of_fresh_byte(ir::Formula part, const std::map<ir::Formula, Expr>& translated) {
  const bool shifts = part.is(Operation::Sub) && part->arguments[1].is(Operation::Constant);
  const ir::Formula real = shifts ? part->arguments[0] : part;
  if (!real.is(Operation::Cast) || real->type != DType::F32) return {};
  const ir::Formula byte = real->arguments[0];
  if (!byte.is(Operation::Quantize) ||
      !byte->arguments[1].is_constant(shifts ? part->arguments[1]->number : 0))
    return {};
  const Expr& zero_point = translated.at(byte->arguments[1]);
  const Expr steps = functions::ieee(
      Call::strict_min, raised_steps(byte->type, translated.at(byte->arguments[0]), zero_point),
      steps_to(highest_of(byte->type), zero_point));
  return functions::ieee(Call::strict_sub, functions::ieee(Call::strict_add, steps, kRounder),
                         kRounder);
}

Expr translate(ir::Formula part, const std::vector<Expr>& x, const Leaves& leaves) {
  switch (part->operation) {
    case Operation::Constant:
      return number(part->type, part->number);
    case Operation::Size:
      return leaves.parameters.at(part->size.as_symbol().value());
    case Operation::Index:
      return leaves.indices.at(part->subject);
    case Operation::Total:
      return leaves.total;
    case Operation::Load:
    case Operation::LoadOr:
      return leaves.load(part, x);
    case Operation::Cast:
      return converted(part->type, x[0]);
    case Operation::Quantize:
      return quantized(part->type, x[0], x[1]);
    case Operation::Select:
      return select(x[0], x[1], x[2]);
    default:
      return (x[0].type().is_float() ? on_floats : on_integers)(part->operation, x.front(),
                                                                x.back());
  }
}

}  // namespace

Halide::Type element_type(DType type) {
  return type == DType::Bool ? Halide::UInt(8) : stored_type(type);
}

Expr loaded_value(DType type, const Expr& element, const HalfCodec& half) {
  if (type == DType::Bool) return element != 0;
  return type == DType::F16 ? half.widen(element) : element;
}

Expr stored_value(DType type, const Expr& value, const HalfCodec& half) {
  return type == DType::F16 ? half.narrow(value) : cast(element_type(type), value);
}

Expr to_halide(ir::Formula formula, const Leaves& leaves, bool has_doubles) {
  std::map<ir::Formula, Expr> translated;
  for (const ir::Formula& part : ir::parts_of({formula})) {
    std::vector<Expr> arguments;
    for (const ir::Formula& argument : part->arguments)
      arguments.push_back(translated.at(argument));
    Expr value = steps_of_fresh_byte(part, translated);
    if (!value.defined() && !has_doubles) value = built_in(part->operation, arguments);
    translated[part] = value.defined() ? value : translate(part, arguments, leaves);
  }
  // Shared parts get names, or Halide would walk each once for every use.
  return Halide::Internal::common_subexpression_elimination(translated.at(formula));
}

}  // namespace convc
