#include "core/graph/arithmetic.h"

#include <algorithm>
#include <cmath>

namespace convc::ir {
namespace {

using O = Operation;

double rounded(DType type, double value) {
  if (type == DType::F32) return static_cast<float>(value);
  return type == DType::F16 ? half_to_double(double_to_half(value)) : value;
}

Scalar wrapped(DType type, std::uint64_t bits) {
  if (type == DType::Bool) return Scalar::of_whole(bits != 0 ? 1 : 0);
  if (type == DType::U8) return Scalar::of_whole(static_cast<std::uint8_t>(bits));
  const int unused = 64 - 8 * size_of(type);
  return Scalar::of_whole(static_cast<std::int64_t>(bits << unused) >> unused);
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
    case O::Min:
      return std::isnan(b) || b < a ? b : a;
    default:
      return std::isnan(b) || b > a ? b : a;
  }
}

std::uint64_t power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1, square = base;
  for (std::uint64_t rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return result;
}

std::uint64_t on_integers(O operation, std::int64_t a, std::int64_t b) {
  const std::uint64_t x = a, y = b;
  switch (operation) {
    case O::Neg:
      return -x;
    case O::Abs:
      return a < 0 ? -x : x;
    case O::Not:
      return x ^ 1;
    case O::Add:
      return x + y;
    case O::Sub:
      return x - y;
    case O::Mul:
      return x * y;
    case O::Div:
      return b == 0 ? 0 : b == -1 ? -x : a / b;
    case O::FloorDiv:
      return divide_down(a, b);
    case O::Pow:
      return power(a, b);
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

Scalar converted(DType to, DType from, Scalar value) {
  if (to == DType::F32 && from == DType::S64) return {static_cast<float>(value.whole)};
  if (is_floating(to)) return {rounded(to, value.real)};
  if (!is_floating(from)) return wrapped(to, value.whole);
  if (to == DType::Bool) return Scalar::of_whole(value.real != 0 ? 1 : 0);
  const double limit = to == DType::S64 ? 0x1p63 : 0x1p31;
  if (std::isnan(value.real)) return {};
  if (value.real >= limit) return wrapped(to, static_cast<std::uint64_t>(limit) - 1);
  return wrapped(to, static_cast<std::int64_t>(std::max(value.real, -limit)));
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
                                : compared(operation, a.whole, b.whole);
  }
  if (is_floating(operand)) return {rounded(operand, on_floats(operation, a.real, b.real))};
  return wrapped(operand, on_integers(operation, a.whole, b.whole));
}

double quantized(double steps, double zero_point, DType type) {
  return std::fmin(std::fmax(std::rint(steps) + zero_point, lowest_of(type)), highest_of(type));
}

Number least_of(DType type) {
  if (is_floating(type)) return -HUGE_VALL;
  return type == DType::Bool || type == DType::U8 ? 0 : -std::ldexp(1.0L, 8 * size_of(type) - 1);
}

Number greatest_of(DType type) {
  if (type == DType::Bool) return 1;
  return type == DType::U8 ? highest_of(type) : -1 - least_of(type);
}

}  // namespace convc::ir
