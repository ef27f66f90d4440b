// In a spoiled tile,
//
//   output(column, x, y) = sum over k, pieces, i, j of sample(k, x + i, y + j) * taps(column, k, i,
//   j) taps(column, k, i, j) = sum over u, v of H(i, u) H(j, v) weights(column, k, u, v)
//
// where H undoes the packer's transform, so that the packed weights need hold nothing more. In any
// other tile, a blank window's sum becomes exactly zero.
#include <cmath>

#include "generators/conv/outliers.h"

namespace convc {
namespace {

using dim::c, dim::i, dim::j, dim::lane, dim::n, dim::panel, dim::piece_x, dim::piece_y;
using dim::step, dim::vector, dim::x, dim::y;
using Halide::Expr;
using Halide::Func;
using Halide::RDom;

constexpr int kMostRunSteps = 16;
// 2^110. The output transform could overflow where one of its products is this large.
constexpr int kLargeProductBits = (127 + 110) << 23;

// Of a packed weight, relative to its value.
double largest_rounding(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::F32) return 0x1p-24;
  if (arithmetic == Arithmetic::TF32x3) return 0x1p-23;
  if (arithmetic == Arithmetic::ScaledS16) return 0x1p-14;
  return arithmetic == Arithmetic::BF16x3 ? 0x1p-17 : 0x1p-11;
}

void recover_taps(const Convolution& conv, const Tiles& tiles, Mending& m) {
  const Format& format = conv.format;
  const Func packed = conv.typed_weights();
  const auto stored = [&](const Expr& u, const Expr& v) {
    return Halide::cast<float>(packed(step % format.dot, 0, lane, vector, step / format.dot,
                                      piece_x, piece_y, u, v, panel));
  };
  const auto scale = [&](const Expr& u, const Expr& v) {
    return conv.weight_scale(step / conv.geometry.run_channels(), piece_x, piece_y, u, v);
  };
  const auto weight = [&](const Expr& u, const Expr& v) {
    return precision_of(format) == Precision::Fast ? stored(u, v) * scale(u, v) : stored(u, v);
  };
  const auto at = [](const Func& stage, const Expr& column, const Expr& row) {
    return stage(lane, vector, column, row, step, piece_x, piece_y, panel);
  };
  const Recovery across = recovery_of(tiles.across.matrices);
  const Recovery down = recovery_of(tiles.down.matrices);
  m.tap_rows = Func("recovered_rows");
  at(m.tap_rows, i, j) = transform(
      across.taps, i, [&](int u) { return weight(u, j); }, 1);
  m.tap_columns = Func("recovered_columns");
  at(m.tap_columns, i, j) = transform(
      down.taps, j, [&](int v) { return at(m.tap_rows, i, v); }, 1);

  const RDom r(0, format.taps_width, 0, format.taps_height, "r_recovered");
  const std::vector<Halide::Var> filter = {lane, vector, step, piece_x, piece_y, panel};
  m.largest_tap = Func("largest_tap");
  m.largest_tap(filter) = 0.0F;
  m.largest_tap(filter) = max(m.largest_tap(filter), abs(at(m.tap_columns, r.x, r.y)));

  // A tap of zero comes back as rounding, which an outlier would magnify.
  const auto noise =
      static_cast<float>(4 * largest_rounding(format.arithmetic) * across.gain * down.gain);
  const Expr tap = at(m.tap_columns, i, j);
  const auto point_of = [](const AxisGeometry& axis, const Expr& index) {
    return min(index + select(index >= axis.telltale(), 1, 0), axis.points() - 1);
  };
  // Integers cannot keep a tap that is not finite, and only their scale shows it.
  const bool has_integers = format.arithmetic == Arithmetic::ScaledS16;
  const int u = conv.width.telltale(), v = conv.height.telltale();
  const Expr telltale = has_integers ? scale(u, v) : stored(u, v);
  at(m.taps, i, j) =
      select(magnitude_bits(telltale) > kInfinityBits,
             has_integers ? telltale : weight(point_of(conv.width, i), point_of(conv.height, j)),
             abs(tap) < noise * m.largest_tap(filter), 0.0F, tap);
}

void define_taps(const Convolution& conv, const Tiles& tiles, Mending& m) {
  const Format& format = conv.format;
  m.taps = Func("mending_taps");
  if (!format.packs_taps) return recover_taps(conv, tiles, m);
  m.taps(lane, vector, i, j, step, piece_x, piece_y, panel) =
      conv.inputs.weights(0, 0, lane, (j * format.taps_width + i) * format.vectors + vector, step,
                          piece_x, piece_y, 0, 0, conv.real_panel());
}

// Pieces are padded with taps of zero, and these must not meet an infinity.
Expr is_real_tap(const SizedAxis& axis, const Expr& phase, const Expr& piece, const Expr& index) {
  if (axis.window.has_every_tap() && axis.pieces() * axis.winograd.taps == axis.window.taps)
    return Halide::Internal::const_true();
  std::vector<int> firsts;
  for (const WinogradAxis::Piece& each : axis.winograd.pieces) firsts.push_back(each.first_tap);
  return axis.has_tap(phase, look_up(firsts, piece) + index * axis.winograd.tap_step);
}

void define_direct_sums(const Convolution& conv, const Tiles& tiles, const Func& origins,
                        const Column& column, Mending& m) {
  const Geometry& g = conv.geometry;
  const auto sample_x = [&](const Expr& index) {
    return origins(n)[0] + tiles.across.offset(piece_x, index);
  };
  const auto sample_y = [&](const Expr& index) {
    return origins(n)[1] + tiles.down.offset(piece_y, index);
  };
  m.samples = Func("mending_samples");
  m.samples(c, i, j, piece_x, piece_y, n, panel) =
      conv.stages.source(conv.source_channel(), sample_x(i), sample_y(j), origins(n)[2]);

  m.run_steps = largest_divisor(g.depth(), kMostRunSteps);
  RDom r(0, m.run_steps, 0, conv.format.taps_width, 0, conv.format.taps_height, "r_mending");
  const Expr k = dim::run * m.run_steps + r.x;
  Expr term = m.samples(k, x + r.y, y + r.z, piece_x, piece_y, n, panel) *
              m.taps(lane, vector, r.y, r.z, k, piece_x, piece_y, panel);
  if (conv.problem.op == Op::Conv) {
    r.where(is_real_tap(conv.width, 0, piece_x, r.y) && is_real_tap(conv.height, 0, piece_y, r.z));
  } else {
    // A transposed layer has no padding that an infinite weight could meet.
    term = select(is_real_tap(conv.width, column.phase_x, piece_x, r.y) &&
                      is_real_tap(conv.height, column.phase_y, piece_y, r.z) &&
                      is_below(sample_x(x + r.y), conv.width.in_size) &&
                      is_below(sample_y(y + r.z), conv.height.in_size),
                  term, 0.0F);
  }
  m.products = Func("mending_products");
  m.products(lane, vector, x, y, n, panel, dim::run, piece_x, piece_y) += term;

  const RDom runs(0, g.depth() / m.run_steps, 0, g.width.pieces(), 0, g.height.pieces(),
                  "r_mended");
  m.direct = {Func("direct_sums"), {}, runs.x, runs.y, runs.z};
  m.direct.sum(lane, vector, x, y, n, panel) +=
      m.products(lane, vector, x, y, n, panel, runs.x, runs.y, runs.z);
}

}  // namespace

Expr mend_spoiled_tiles(Convolution& conv, const Tiles& tiles, const Expr& sum) {
  const Geometry& g = conv.geometry;
  WinogradStages& stages = conv.stages.winograd.value();
  const Inspection& inspection = stages.inspection.emplace(inspect_tiles(conv, tiles));
  Mending& m = stages.mending.emplace();
  const Column column = column_at(conv.format, g, lane, vector, panel);
  define_taps(conv, tiles, m);
  define_direct_sums(conv, tiles, inspection.origins, column, m);

  const Expr findings = select(inspection.suspect(dim::group, n) != 0,
                               inspection.verdicts(0, 0, 0, dim::group, n), 0);
  // The telltale product shows weights that are huge or not finite, unless a sample made it NaN.
  const Expr limit = select((findings & kSpoiled) != 0, -1, (findings & kHasNan) != 0,
                            Halide::Int(32).max(), kLargeProductBits);
  m.limits = Func("limits");
  m.limits(dim::group, n) = {limit, select((findings & kHasBlanks) != 0, -1, limit)};
  const Expr group = g.column_groups == 1 ? 0 : conv.real_panel() / g.group_panels();
  const Expr telltale = magnitude_bits(conv.stages.total(
      lane, vector, tiles.real(n), g.width.telltale(), g.height.telltale(), panel));
  m.needs_direct = telltale > m.limits(group, n)[0];
  m.needs_mending = telltale > m.limits(group, n)[1];

  const Expr phase =
      clamp(column.phase_y * g.width.window.phases + column.phase_x, 0, g.phases - 1);
  m.sums = Func("tile_sums");
  m.sums(lane, vector, x, y, n, panel) = sum;
  const Expr is_blank =
      m.limits(group, n)[1] < 0 && (inspection.verdicts(x, y, phase, group, n) & kIsBlank) != 0;
  m.sums(lane, vector, x, y, n, panel) =
      select(m.needs_direct, m.direct.sum(lane, vector, x, y, n, panel), is_blank, 0.0F,
             m.sums(lane, vector, x, y, n, panel));
  return m.sums(lane, vector, x, y, n, panel);
}

}  // namespace convc
