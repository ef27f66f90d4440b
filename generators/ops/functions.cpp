// The polynomials are minimax fits of the relative error, except where they are called a series.
#include "generators/ops/functions.h"

#include <cfloat>
#include <cmath>

namespace convc::functions {
namespace {

using Halide::cast;
using Halide::Expr;
using Halide::reinterpret;
using Halide::Internal::Call;

constexpr double kLn2 = 0.693147180559945309;

Expr like(const Expr& x, double value) {
  return Halide::Internal::make_const(x.type(), value);
}
Expr plus(const Expr& a, const Expr& b) {
  return ieee(Call::strict_add, a, b);
}
Expr minus(const Expr& a, const Expr& b) {
  return ieee(Call::strict_sub, a, b);
}
Expr times(const Expr& a, const Expr& b) {
  return ieee(Call::strict_mul, a, b);
}
Expr over(const Expr& a, const Expr& b) {
  return ieee(Call::strict_div, a, b);
}
Expr below(const Expr& a, const Expr& b) {
  return ieee(Call::strict_lt, a, b);
}
Expr same(const Expr& a, const Expr& b) {
  return ieee(Call::strict_eq, a, b);
}
bool is_number(const Expr& x) {
  return !std::isnan(Halide::Internal::as_const_float(x).value_or(NAN));
}
Expr clamped(const Expr& x, double low, double high) {
  return minimum(maximum(x, like(x, low)), like(x, high));
}
Expr bits_of(const Expr& x) {
  return reinterpret(Halide::UInt(x.type().bits()), x);
}
Expr sign_bit(const Expr& x) {
  return Halide::Internal::make_const(bits_of(x).type(), std::uint64_t{1} << (x.type().bits() - 1));
}
Expr magnitude(const Expr& x) {
  return reinterpret(x.type(), bits_of(x) & ~sign_bit(x));
}
Expr with_sign_of(const Expr& positive, const Expr& x) {
  return reinterpret(x.type(), bits_of(positive) | (bits_of(x) & sign_bit(x)));
}

// From the highest power down.
Expr polynomial(const Expr& x, std::initializer_list<double> coefficients, double factor = 1) {
  Expr sum;
  for (const double coefficient : coefficients) {
    sum = sum.defined() ? sum * x + like(x, coefficient * factor) : like(x, coefficient * factor);
  }
  return sum;
}

// 2^f, for f from -1/2 to 1/2.
Expr small_power(const Expr& f, double factor = 1) {
  return polynomial(
      f, {0.0013276472, 0.00967554174, 0.0555071328, 0.240221197, 0.693146967, 1.00000007}, factor);
}

// 2^(n - 127) for the n in the low bits, which gives 0 at 0 and infinity at 255.
Expr exponent_from(const Expr& rounded) {
  return reinterpret<float>(reinterpret<std::uint32_t>(rounded) << 23);
}

// For `bits` from -127 to 128.
Expr power_of_two(const Expr& bits) {
  const Expr rounded = plus(bits, kRounder + 127);
  return small_power(minus(bits, minus(rounded, kRounder + 127))) * exponent_from(rounded);
}

// For a positive, finite x, in the given type.
Expr plain_log(const Expr& x, Halide::Type type) {
  const Expr is_tiny = below(x, 0x1p-126F);
  const Expr bits = reinterpret<int>(select(is_tiny, times(x, 0x1p23F), x));
  // x is m * 2^exponent, with m between the square roots of 1/2 and 2.
  const Expr exponent = (bits - 0x3f3504f3) >> 23;
  const Expr m = cast(type, reinterpret<float>(bits - (exponent << 23)));
  const Expr s = over(minus(m, like(m, 1)), plus(m, like(m, 1)));
  const Expr series = type.bits() == 32
                          ? polynomial(s * s, {1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1}, 2)
                          : polynomial(s * s, {1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1}, 2);
  return cast(type, exponent - select(is_tiny, 23, 0)) * like(m, kLn2) + s * series;
}

Expr any_log(const Expr& x, Halide::Type type) {
  const Expr finite = plain_log(x, type);
  return select(below(0.0F, x) && below(x, HUGE_VALF), finite, same(x, 0.0F),
                like(finite, -HUGE_VAL), below(0.0F, x), like(finite, HUGE_VAL), like(finite, NAN));
}

// A fit of the logarithm. Far out, where the result no longer counts beside 1, it is loose, and it
// ends at 2^-127, which becomes 0.
Expr positive_erfc(const Expr& a) {
  const Expr near = minimum(a, 7.637F);
  return power_of_two(
      times(near, polynomial(near, {-2.0920041e-05, 0.00022823293, -0.000719882867, -0.00216473993,
                                    0.0296123473, -0.149181105, -0.918248216, -1.62792206})));
}

// How far a positive x is into a turn of the circle, in steps of 2^-32. Its significand is
// multiplied by just those 64 bits of 1 / (2 pi) that give neither whole turns nor less than a
// step.
Expr share_of_turn(const Expr& x) {
  constexpr std::uint32_t kWords[] = {0,          0x28be60db, 0x9391054a, 0x7f09d5f4,
                                      0x7d4d3770, 0x36d8a566, 0x4f10e410};
  const Expr bits = reinterpret<int>(x);
  const Expr first_bit = max((bits >> 23) - 118, 0);
  const auto word = [&](int offset) {
    Expr chosen = Expr(kWords[offset + 4]);
    for (int i = 3; i >= 0; --i)
      chosen = select(first_bit < 32 * (i + 1), Expr(kWords[offset + i]), chosen);
    return chosen;
  };
  const Expr shift = cast<std::uint32_t>(first_bit & 31);
  const auto window = [&](int offset) {
    return (word(offset) << shift) | ((word(offset + 1) >> 1) >> (31 - shift));
  };
  const Expr significand = (bits & 0x7fffff) | 0x800000;
  const Expr carry =
      times(times(cast<float>(significand), cast<float>(cast<int>(window(1) >> 8))), 0x1p-24F);
  return cast<std::uint32_t>(significand) * window(0) + cast<std::uint32_t>(cast<int>(carry));
}

// Of the magnitude of x, plus a quarter of a turn for the cosine.
Expr sine(const Expr& x, bool is_cosine) {
  constexpr std::uint32_t kQuarter = 1U << 30;
  const Expr a = magnitude(x);
  const Expr is_small = below(a, 0.25F);
  const Expr turn = share_of_turn(a) + Expr(is_cosine ? kQuarter : 0);
  const Expr reduced = times(cast<float>(cast<int>(turn << 1)), static_cast<float>(M_PI * 0x1p-32));
  const Expr r = select(is_small, is_cosine ? minus(static_cast<float>(M_PI / 2), a) : a, reduced);
  const Expr series = r * polynomial(r * r, {1.0 / 6227020800, -1.0 / 39916800, 1.0 / 362880,
                                             -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1});
  Expr sign = select(is_small, Expr(0U), turn + Expr(kQuarter));
  if (!is_cosine) sign = sign ^ reinterpret<std::uint32_t>(x);
  const Expr signed_series =
      reinterpret<float>(reinterpret<std::uint32_t>(series) ^ (sign & Expr(0x80000000U)));
  return select(below(a, HUGE_VALF), signed_series, NAN);
}

}  // namespace

Expr at_most(const Expr& a, const Expr& b) {
  return below(a, b) || same(a, b);
}

// Halide's strict minimum and maximum return their second side unless the first is beyond it.
Expr minimum(const Expr& a, const Expr& b) {
  const Expr least = ieee(Call::strict_min, b, a);
  return is_number(b) ? least : select(same(b, b), least, b);
}

Expr maximum(const Expr& a, const Expr& b) {
  const Expr most = ieee(Call::strict_max, b, a);
  return is_number(b) ? most : select(same(b, b), most, b);
}

Expr negated(const Expr& x) {
  return reinterpret(x.type(), bits_of(x) ^ sign_bit(x));
}

// Adding a large power of two pushes out the digits that F16 lacks. Compilers may drop two casts.
Expr nearest_half(const Expr& x) {
  const Expr a = magnitude(x), infinity = like(x, HUGE_VAL);
  const Expr leading =
      reinterpret(x.type(), bits_of(clamped(a, 0x1p-14, 0x1p16)) & bits_of(infinity));
  const Expr rounder = times(leading, like(x, x.type().bits() == 32 ? 0x1p13 : 0x1p42));
  const Expr rounded = minus(plus(a, rounder), rounder);
  return with_sign_of(select(below(like(x, 65504), rounded), infinity, magnitude(rounded)), x);
}

Expr nearest_bfloat(const Expr& x) {
  const Expr rounded = (bits_of(x) + 0x7fff + ((bits_of(x) >> 16) & 1)) & Expr(0xffff0000U);
  return select(same(x, x), reinterpret<float>(rounded), x);
}

Expr exp(const Expr& x) {
  // The first part of ln 2 has few enough bits that its product with n is exact.
  constexpr float kHigh = 0.693359375F;
  const Expr near = clamped(x, -87.3, 89);
  const Expr rounded = plus(times(near, static_cast<float>(1 / kLn2)), kRounder + 126);
  const Expr n = minus(rounded, kRounder + 126);
  const Expr rest = minus(near, n * kHigh) - n * static_cast<float>(kLn2 - kHigh);
  return times(
      polynomial(rest, {0.00829764964, 0.0419154214, 0.16667575, 0.499988945, 0.999999692, 1}, 2),
      exponent_from(rounded));
}

Expr expm1(const Expr& x) {
  const Expr series =
      x * polynomial(x, {1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1});
  return select(below(magnitude(x), 0.4F), series, minus(functions::exp(x), 1.0F));
}

Expr log(const Expr& x) {
  return any_log(x, Halide::Float(32));
}

// The second factor makes up for the rounding of 1 + x.
Expr log1p(const Expr& x) {
  const Expr sum = plus(x, 1.0F);
  return select(same(sum, 1.0F) || same(x, HUGE_VALF), x,
                times(functions::log(sum), over(x, minus(sum, 1.0F))));
}

Expr pow(const Expr& x, const Expr& y) {
  const Expr bits = clamped(
      times(any_log(magnitude(x), Halide::Float(64)), times(cast<double>(y), Expr(1 / kLn2))), -126,
      128.4);
  const Expr rounded = plus(cast<float>(bits), kRounder + 126);
  const Expr rest = cast<float>(minus(bits, cast<double>(minus(rounded, kRounder + 126))));
  // The fit's error must not make the largest floats infinite.
  const Expr fitted = times(small_power(rest, 2), exponent_from(rounded));
  const Expr power = select(same(magnitude(x), 1.0F) && same(y, y), 1.0F, below(bits, Expr(128.0)),
                            minimum(fitted, FLT_MAX), fitted);
  const Expr is_whole = same(floor(y), y);
  const Expr is_odd = is_whole && !same(floor(times(y, 0.5F)), times(y, 0.5F));
  return select(same(y, 0.0F) || same(x, 1.0F), 1.0F, is_odd, with_sign_of(power, x),
                below(x, 0.0F) && below(-HUGE_VALF, x) && !is_whole, NAN, power);
}

// Here 2^f is (even + odd) / (even - odd), which shares the division and needs few multiplications.
Expr sigmoid(const Expr& x) {
  const Expr bits = clamped(times(x, static_cast<float>(-1 / kLn2)), -126, 128);
  const Expr rounded = plus(bits, kRounder + 127);
  const Expr f = minus(bits, minus(rounded, kRounder + 127));
  const Expr even = f * f + 25.0391149F;
  const Expr odd = times(f, 8.67784168F);
  const Expr divisor = minus(even, odd);
  return over(divisor, plus(even, odd) * exponent_from(rounded) + divisor);
}

Expr tanh(const Expr& x) {
  const Expr a = magnitude(x);
  const Expr series =
      a * polynomial(a * a, {-1382.0 / 155925, 62.0 / 2835, -17.0 / 315, 2.0 / 15, -1.0 / 3, 1});
  // Near zero, the second form would cancel.
  return with_sign_of(
      select(below(a, 0.4F), series, minus(1.0F, times(sigmoid(times(a, -2.0F)), 2.0F))), x);
}

Expr erf(const Expr& x) {
  const Expr a = magnitude(x);
  const Expr near = a * polynomial(a * a, {-0.000563142226, 0.00491755165, -0.0267113117,
                                           0.112801801, -0.376123262, 1.12837912});
  return with_sign_of(select(below(a, 1.0F), near, minus(1.0F, positive_erfc(a))), x);
}

Expr erfc(const Expr& x) {
  const Expr tail = positive_erfc(magnitude(x));
  return select(below(x, 0.0F), minus(2.0F, tail), tail);
}

Expr sin(const Expr& x) {
  return sine(x, false);
}

Expr cos(const Expr& x) {
  return sine(x, true);
}

// The series is taken around 0, an eighth of a turn or a quarter, whichever is nearest.
Expr atan(const Expr& x) {
  const Expr a = magnitude(x);
  const Expr is_small = below(a, static_cast<float>(M_SQRT2 - 1));
  const Expr is_large = below(static_cast<float>(M_SQRT2 + 1), a);
  const Expr r = over(select(is_small, a, is_large, -1.0F, minus(a, 1.0F)),
                      select(is_small, 1.0F, is_large, a, plus(a, 1.0F)));
  const Expr series = r * polynomial(r * r, {-1.0 / 15, 1.0 / 13, -1.0 / 11, 1.0 / 9, -1.0 / 7,
                                             1.0 / 5, -1.0 / 3, 1});
  const Expr around = select(is_small, 0.0F, is_large, like(x, M_PI_2), like(x, M_PI_4));
  return with_sign_of(plus(around, series), x);
}

}  // namespace convc::functions
