#include "core/graph/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace convc::ir {
namespace {

using O = Operation;

double rounded(DType type, double value) {
  if (type == DType::F32) return static_cast<float>(value);
  return type == DType::F16 ? half_to_double(double_to_half(value)) : value;
}

double to_bfloat(double value) {
  constexpr int kDigits = 8, kLeastExponent = -126;
  if (!std::isfinite(value) || value == 0) return value;
  const int unit = std::max(std::ilogb(value), kLeastExponent) - (kDigits - 1);
  return std::ldexp(std::rint(std::ldexp(value, -unit)), unit);
}

double on_floats(O operation, double a, double b) {
  switch (operation) {
    case O::Neg:
      return -a;
    case O::Abs:
      return std::abs(a);
    case O::Sqrt:
      return std::sqrt(a);
    case O::Exp:
      return std::exp(a);
    case O::Expm1:
      return std::expm1(a);
    case O::Log:
      return std::log(a);
    case O::Log1p:
      return std::log1p(a);
    case O::Erf:
      return std::erf(a);
    case O::Erfc:
      return std::erfc(a);
    case O::Sin:
      return std::sin(a);
    case O::Cos:
      return std::cos(a);
    case O::Atan:
      return std::atan(a);
    case O::Tanh:
      return std::tanh(a);
    case O::Sigmoid:
      return 1 / (1 + std::exp(-a));
    case O::Floor:
      return std::floor(a);
    case O::Ceil:
      return std::ceil(a);
    case O::ToHalf:
      return rounded(DType::F16, a);
    case O::ToBfloat:
      return to_bfloat(a);
    case O::Round:
      return std::rint(a);
    case O::Add:
      return a + b;
    case O::Sub:
      return a - b;
    case O::Mul:
      return a * b;
    case O::Div:
      return a / b;
    case O::Pow:
      return std::pow(a, b);
    case O::Remainder:
      return std::fmod(a, b);
    case O::Min:
      return std::isnan(b) || b < a ? b : a;
    default:
      return std::isnan(b) || b > a ? b : a;
  }
}

template <typename Whole>
std::uint64_t power(Whole base, Whole exponent) {
  if constexpr (std::is_signed_v<Whole>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  std::uint64_t result = 1, square = base;
  for (std::uint64_t rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return result;
}

template <typename Whole>
std::uint64_t on_integers(O operation, Whole a, Whole b) {
  const std::uint64_t x = a, y = b;
  switch (operation) {
    case O::Neg:
      return -x;
    case O::Abs:
      return a > 0 ? x : -x;
    case O::Not:
      return x ^ 1;
    case O::Add:
      return x + y;
    case O::Sub:
      return x - y;
    case O::Mul:
      return x * y;
    case O::Div:
      return b == 0 ? 0 : std::is_signed_v<Whole> && y == UINT64_MAX ? -x : a / b;
    case O::FloorDiv:
      return std::is_signed_v<Whole> || b == 0 ? divide_down(a, b) : x / y;
    case O::Pow:
      return power(a, b);
    case O::BitAnd:
      return x & y;
    case O::BitOr:
      return x | y;
    case O::BitXor:
      return x ^ y;
    case O::ShiftLeft:
      return x << (y & 63);
    case O::ShiftRight:
      return a >> (y & 63);
    case O::And:
    case O::Min:
      return std::min(a, b);
    default:
      return std::max(a, b);
  }
}

template <typename T>
Scalar compared(O operation, T a, T b) {
  const bool holds = operation == O::Less ? a < b : operation == O::LessEqual ? a <= b : a == b;
  return Scalar::of_whole(holds ? 1 : 0);
}

}  // namespace

Scalar Scalar::of_bits(DType type, std::uint64_t bits) {
  if (type == DType::Bool) return of_whole(bits != 0 ? 1 : 0);
  const int unused = 64 - 8 * size_of(type);
  if (!is_unsigned(type)) return of_whole(static_cast<std::int64_t>(bits << unused) >> unused);
  bits = bits << unused >> unused;
  return {static_cast<double>(bits), static_cast<std::int64_t>(bits)};
}

Scalar converted(DType to, DType from, Scalar value) {
  if (to == DType::F32 && is_wide_integer(from)) return {static_cast<float>(value.number(from))};
  if (is_floating(to)) return {rounded(to, value.real)};
  if (!is_floating(from)) return Scalar::of_bits(to, value.whole);
  if (to == DType::Bool) return Scalar::of_whole(value.real != 0 ? 1 : 0);
  if (std::isnan(value.real)) return {};
  if (to == DType::U64 && value.real >= 0x1p63)
    return Scalar::of(to, std::min<Number>(value.real, greatest_of(to)));
  const DType through = size_of(to) == 8 || to == DType::U32 ? DType::S64 : DType::S32;
  const Number limited = std::clamp<Number>(value.real, least_of(through), greatest_of(through));
  return Scalar::of_bits(to, static_cast<std::int64_t>(limited));
}

Scalar calculate(const Term& part, Scalar a, Scalar b, Scalar c) {
  const O operation = part.operation;
  const DType operand = part.arguments[0]->type;
  if (operation == O::Cast) return converted(part.type, operand, a);
  if (operation == O::Select) return a.whole != 0 ? b : c;
  if (operation == O::Quantize)
    return Scalar::of_whole(static_cast<std::int64_t>(quantized(a.real, b.real, part.type)));
  if (operation >= O::Less && operation <= O::Equal) {
    return is_floating(operand) ? compared(operation, a.real, b.real)
                                : compared(operation, a.number(operand), b.number(operand));
  }
  if (is_floating(operand)) return {rounded(operand, on_floats(operation, a.real, b.real))};
  return Scalar::of_bits(operand, operand == DType::U64
                                      ? on_integers<std::uint64_t>(operation, a.whole, b.whole)
                                      : on_integers(operation, a.whole, b.whole));
}

double quantized(double steps, double zero_point, DType type) {
  return std::fmin(std::fmax(std::rint(steps) + zero_point, lowest_of(type)), highest_of(type));
}

Number least_of(DType type) {
  if (is_floating(type)) return -HUGE_VALL;
  return type == DType::Bool || is_unsigned(type) ? 0 : -std::ldexp(1.0L, 8 * size_of(type) - 1);
}

Number greatest_of(DType type) {
  if (type == DType::Bool) return 1;
  return is_unsigned(type) ? std::ldexp(1.0L, 8 * size_of(type)) - 1 : -1 - least_of(type);
}

}  // namespace convc::ir
