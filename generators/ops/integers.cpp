#include "generators/ops/integers.h"

#include <cmath>

#include "generators/conv/elements.h"

namespace convc::integers {
namespace {

using Halide::cast;
using Halide::Expr;
using Halide::Internal::Call;
using Halide::Internal::make_const;
using ir::Operation;

Expr bits_of(const Expr& x) {
  return cast(Halide::UInt(x.type().bits()), x);
}

Expr negated_if(const Expr& condition, const Expr& bits) {
  return select(condition, make_const(bits.type(), 0) - bits, bits);
}

Expr magnitude(const Expr& x) {
  return x.type().is_uint() ? x : negated_if(x < 0, bits_of(x));
}

Expr quotient(const Expr& a, const Expr& b) {
  if (a.type().is_uint()) return a / b;
  return negated_if(b < 0, negated_if(a < 0, magnitude(a) / magnitude(b)));
}

Expr power(const Expr& base, const Expr& exponent) {
  const Expr one = make_const(bits_of(base).type(), 1);
  const auto fixed = Halide::Internal::as_const_int(exponent);
  Expr result = one, square = bits_of(base);
  // With 1 or -1 the sign bit does not matter, and other bases then give 0.
  for (int bit = 0; bit < exponent.type().bits() - (exponent.type().is_int() ? 1 : 0); ++bit) {
    if (!fixed) result = result * select(((bits_of(exponent) >> bit) & one) == one, square, one);
    if (fixed && (*fixed >> bit & 1) != 0) result = result * square;
    square = square * square;
  }
  if (base.type().is_uint()) return result;
  return select(exponent < 0 && magnitude(base) != one, make_const(one.type(), 0), result);
}

// Floats that are out of range never reach the conversion, whose result would be undefined.
Expr truncated(Halide::Type type, const Expr& x) {
  const double limit = std::ldexp(1.0, type.bits() - 1);
  const Expr high = make_const(x.type(), limit), low = make_const(x.type(), -limit);
  const Expr is_low = ieee(Call::strict_lt, x, high);
  const Expr inside = select(is_low, ieee(Call::strict_max, x, low), make_const(x.type(), 0));
  return select(!is_low && ieee(Call::strict_eq, x, x), type.max(), cast(type, inside));
}

}  // namespace

Expr wrapping(Operation operation, const Expr& a, const Expr& b) {
  const Halide::Type type = a.type();
  switch (operation) {
    case Operation::Neg:
      return cast(type, make_const(bits_of(a).type(), 0) - bits_of(a));
    case Operation::Abs:
      return cast(type, magnitude(a));
    case Operation::Add:
      return cast(type, bits_of(a) + bits_of(b));
    case Operation::Sub:
      return cast(type, bits_of(a) - bits_of(b));
    case Operation::Mul:
      return cast(type, bits_of(a) * bits_of(b));
    case Operation::Div:
      return cast(type, quotient(a, b));
    case Operation::Pow:
      return cast(type, power(a, b));
    case Operation::FloorDiv:
      return a / b;
    case Operation::BitAnd:
      return a & b;
    case Operation::BitOr:
      return a | b;
    case Operation::BitXor:
      return a ^ b;
    case Operation::ShiftLeft:
      return cast(type, bits_of(a) << bits_of(b));
    case Operation::ShiftRight:
      return a >> bits_of(b);
    case Operation::Not:
      return !a;
    case Operation::And:
    case Operation::Min:
      return type.is_bool() ? a && b : min(a, b);
    case Operation::Or:
    case Operation::Max:
      return type.is_bool() ? a || b : max(a, b);
    case Operation::Less:
      return a < b;
    case Operation::LessEqual:
      return a <= b;
    default:
      return bits_of(a) == bits_of(b);
  }
}

Expr on_positions(Operation operation, const Expr& a, const Expr& b) {
  if (operation == Operation::Add) return a + b;
  if (operation == Operation::Sub) return a - b;
  if (operation == Operation::Mul) return a * b;
  return operation == Operation::Abs ? cast(a.type(), abs(a)) : wrapping(operation, a, b);
}

Expr converted(Halide::Type type, const Expr& value) {
  if (!value.type().is_float()) return cast(type, value);
  const Halide::Type through = Halide::Int(type.bits() == 64 || type == Halide::UInt(32) ? 64 : 32);
  if (type != Halide::UInt(64)) return cast(type, truncated(through, value));
  const Expr half = make_const(value.type(), 0x1p63);
  const Expr beyond = cast(type, truncated(through, ieee(Call::strict_sub, value, half)));
  const Expr is_large = ieee(Call::strict_lt, half, value) || ieee(Call::strict_eq, half, value);
  return select(is_large, beyond | Expr(std::uint64_t{1} << 63),
                cast(type, truncated(through, value)));
}

}  // namespace convc::integers
