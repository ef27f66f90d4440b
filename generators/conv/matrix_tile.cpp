#include "generators/conv/matrix_tile.h"

#include "generators/conv/elements.h"

namespace convc {
namespace {

using Halide::Expr;
using Halide::reinterpret;

// Rounds away the lowest bits of an F32, to nearest. A finite value stays finite, and NaN stays
// NaN.
Expr rounded_bits(const Expr& value, int dropped) {
  const Expr bits = reinterpret<std::uint32_t>(value);
  const Expr magnitude = bits & 0x7fffffff;
  const Expr finite = min(magnitude + (1 << (dropped - 1)), kInfinityBits - 1);
  const Expr rounded = select(magnitude < kInfinityBits, finite, magnitude == kInfinityBits,
                              magnitude, magnitude | 0x400000);
  return ((bits ^ magnitude) | rounded) >> dropped << dropped;
}

Expr part_bits(const Expr& value, int dropped, const Expr& is_remainder) {
  const Expr leading = rounded_bits(value, dropped);
  const Expr rest = rounded_bits(value - reinterpret<float>(leading), dropped);
  // An infinity goes into the remainder, since an input's remainder may be zero or of either sign.
  const Expr signed_one = (leading & Expr(0x80000000U)) | 0x3f800000;
  return select((leading & kInfinityBits) == kInfinityBits,
                select(is_remainder, leading, signed_one), is_remainder, rest, leading);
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

Expr first_joined_input(const Problem& problem, const Format& format, const Geometry& g,
                        const Expr& panel) {
  const Expr group = panel / g.phases * format.panel_width() / problem.group_outputs();
  return min(group * problem.group_inputs() / g.step, (g.source_channels - g.inputs) / g.step) *
         g.step;
}

Expr rounded_to_tf32(const Expr& value) {
  return reinterpret<float>(rounded_bits(value, 13));
}

Expr bf16_part(const Expr& value, const Expr& is_remainder) {
  return Halide::cast<std::uint16_t>(part_bits(value, 16, is_remainder) >> 16);
}

Expr tf32_part(const Expr& value, const Expr& is_remainder) {
  return reinterpret<float>(part_bits(value, 13, is_remainder));
}

Expr widen_bf16(const Expr& bits) {
  return reinterpret<float>(Halide::cast<std::uint32_t>(bits) << 16);
}

}  // namespace convc
