#include "generators/conv/matrix_tile.h"

namespace convc {
namespace {

using Halide::Expr;
using Halide::reinterpret;

constexpr int kInfinity = 0x7f800000;

// Rounds away the lowest bits of an F32, to nearest. A finite value stays finite, and NaN stays
// NaN.
Expr rounded_bits(const Expr& value, int dropped) {
  const Expr bits = reinterpret<std::uint32_t>(value);
  const Expr magnitude = bits & 0x7fffffff;
  const Expr finite = min(magnitude + (1 << (dropped - 1)), kInfinity - 1);
  const Expr rounded = select(magnitude < kInfinity, finite, magnitude == kInfinity, magnitude,
                              magnitude | 0x400000);
  return ((bits ^ magnitude) | rounded) >> dropped << dropped;
}

}  // namespace

std::vector<Expr> stored_place(const Format& format, std::vector<Expr> place) {
  if (!format.matrix_tile) return place;
  Expr& dot = place[0];
  Expr& lane = place[2];
  Expr& vector = place[3];
  // A work-item makes each pair of BF16 from two F32 inputs that lie 16 bytes apart.
  if (format.arithmetic == Arithmetic::BF16x3) dot = dot % 4 * 2 + dot / 4;
  // Together these step by one column, although `lane` leaves its own range.
  lane = lane / 2 * 8 + vector % 4 * 2 + lane % 2;
  vector = vector / 4 * 4;
  return place;
}

Expr rounded_to_tf32(const Expr& value) {
  return reinterpret<float>(rounded_bits(value, 13));
}

Expr bf16_part(const Expr& value, const Expr& is_remainder) {
  const Expr leading = rounded_bits(value, 16);
  const Expr rest = select((leading & kInfinity) == kInfinity, Halide::cast<std::uint32_t>(0),
                           rounded_bits(value - reinterpret<float>(leading), 16));
  return Halide::cast<std::uint16_t>(select(is_remainder, rest, leading) >> 16);
}

Expr widen_bf16(const Expr& bits) {
  return reinterpret<float>(Halide::cast<std::uint32_t>(bits) << 16);
}

}  // namespace convc
