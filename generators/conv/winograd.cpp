// Winograd convolution, with the matrices of winograd_matrices.h along each axis:
//
//   transformed_input(k, tile, piece, u, v) = sum over i, j of B(u, i) B(v, j) sample(k, i, j)
//   total(column, tile, u, v)   = sum over k and pieces of transformed_input * weights
//   output(column, tile, i, j)  = sum over u, v of A(i, u) A(j, v) total(column, tile, u, v)
//
// The packer transforms the weights, unless the Format packs the taps themselves. Then
//
//   weights(column, k, piece, u, v) = sum over i, j of G(u, i) G(v, j) taps(column, k, piece, i, j)
//
// Strides, dilations, long kernels and transposed layers come down to this; see WinogradAxis.
#include <cmath>

#include "generators/conv/convolution.h"
#include "generators/conv/winograd_matrices.h"

namespace convc {
namespace {

using Halide::Expr;
using Halide::Func;
using Halide::Internal::is_const;
using Halide::Internal::is_const_one;
using Values = std::function<Expr(int)>;

// Up to here, a short input gets idle tiles, so that no tile's place needs a run-time division.
constexpr int kFewInterleaved = 64;

// A signed sum, with its sign held apart so that a sum and its negation share their work.
struct Term {
  Expr value;
  bool negative = false;

  void add(const Term& other) {
    if (!other.value.defined()) return;
    if (!value.defined()) {
      *this = other;
    } else {
      value = negative == other.negative ? value + other.value : value - other.value;
    }
  }
};

// Adds values whose coefficients have one magnitude before it multiplies by that.
Term weighted_sum(const std::vector<double>& coefficients, const Values& values, int first,
                  int stride) {
  std::map<double, Term, std::greater<>> by_magnitude;
  for (int i = first; i < static_cast<int>(coefficients.size()); i += stride) {
    if (coefficients[i] == 0) continue;
    by_magnitude[std::abs(coefficients[i])].add({values(i), coefficients[i] < 0});
  }
  // Starting from a term that needs no multiplication lets every other one fuse with its addition.
  Term sum = by_magnitude[1];
  by_magnitude.erase(1);
  for (const auto& [magnitude, term] : by_magnitude) {
    const Expr factor = Halide::Internal::make_const(term.value.type(), magnitude);
    sum.add({term.value * factor, term.negative});
  }
  return sum;
}

// Row `index` of matrix * values. The input matrix's rows for the points p and -p differ only in
// the sign of every other entry, so summing odd and even entries apart lets them share both sums.
Expr transform(const Matrix& matrix, const Expr& index, const Values& values, int interleave) {
  std::vector<Expr> rows;
  for (const std::vector<double>& coefficients : matrix) {
    Term sum;
    for (int first = 0; first < interleave; ++first) {
      sum.add(weighted_sum(coefficients, values, first, interleave));
    }
    rows.push_back(sum.negative ? -sum.value : sum.value);
  }
  return rows.size() == 1 ? rows[0] : mux(index, rows);
}

class TiledAxis {
 public:
  TiledAxis(const SizedAxis& axis, const Format& format)
      : matrices(winograd_matrices(axis.winograd.tile, axis.winograd.taps, format.arithmetic)),
        axis_(axis),
        interleaved_(axis.winograd.interleave <= kFewInterleaved && !is_const(axis.steps)
                         ? Expr(axis.winograd.interleave)
                         : min(axis.winograd.interleave, axis.steps)) {
    if (format.packs_taps) matrices = with_plain_kernel(matrices);
    const int span = axis.winograd.interleave * axis.winograd.tile * axis.winograd.run;
    runs = Halide::Internal::simplify(interleaved_ * ((axis.steps + span - 1) / span));
  }

  [[nodiscard]] Expr step(const Expr& tile, const Expr& within) const {
    const WinogradAxis& w = axis_.winograd;
    if (w.interleave == 1) return tile * w.tile + within;
    return (tile / interleaved_ * w.tile + within) * w.interleave + tile % interleaved_;
  }

  [[nodiscard]] Expr sample(const Expr& tile, const Expr& piece, const Expr& index) const {
    std::vector<int> offsets;
    for (const WinogradAxis::Piece& p : axis_.winograd.pieces) offsets.push_back(p.offset);
    return axis_.origin(step(tile, 0), 0) + look_up(offsets, piece) +
           index * axis_.winograd.spacing;
  }

  // A piece that lacks its last tap has zero weights at the last point.
  [[nodiscard]] Convolution::PieceFilter filter(const Expr& point) const {
    std::vector<int> points;
    for (int piece = 0; piece < axis_.pieces(); ++piece) {
      points.push_back(axis_.points() - (axis_.contributes(piece, axis_.points() - 1) ? 0 : 1));
    }
    const bool all = std::count(points.begin(), points.end(), axis_.points()) == axis_.pieces();
    return [=](const Expr& piece) {
      return all ? Halide::Internal::const_true() : point < look_up(points, piece);
    };
  }

  WinogradMatrices matrices;
  Expr runs;  // of tiles

 private:
  const SizedAxis& axis_;
  Expr interleaved_;
};

// `multiple` is known only modulo 2^32, where an odd number has an inverse. So the quotient is
// right if it fits int32 when multiplied by the divisor's power of two.
Expr divided_exactly(const Expr& multiple, int divisor) {
  const int even = divisor & -divisor;
  const auto odd = static_cast<std::uint32_t>(divisor / even);
  std::uint32_t inverse = 1;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;
  return Halide::cast<int>(multiple * Expr(inverse)) / even;
}

// Defines `weights`, and returns the stage before it. A schedule can loop over v with one piece of
// code, since v only chooses coefficients.
Func transform_taps(Convolution& conv, const Matrix& across, const Matrix& down) {
  using dim::dot, dim::part, dim::lane, dim::vector, dim::step, dim::piece_x, dim::piece_y;
  using dim::i, dim::u, dim::v, dim::panel;
  const Format& format = conv.format;
  Expr sum;
  for (int j = 0; j < format.taps_height; ++j) {
    std::vector<Expr> column;
    for (const std::vector<double>& row : down) column.emplace_back(static_cast<float>(row[j]));
    const Expr tap =
        conv.inputs.weights(0, 0, lane, (j * format.taps_width + i) * format.vectors + vector, step,
                            piece_x, piece_y, 0, 0, conv.real_panel());
    const Expr term = tap * (column.size() == 1 ? column[0] : mux(v, column));
    sum = sum.defined() ? sum + term : term;
  }
  Func tap_rows("tap_rows");
  tap_rows(lane, vector, i, v, step, piece_x, piece_y, panel) = sum;
  conv.stages.weights = Func("transformed_taps");
  conv.stages.weights(dot, part, lane, vector, step, piece_x, piece_y, u, v, panel) = transform(
      across, u,
      [&](int tap) { return tap_rows(lane, vector, tap, v, step, piece_x, piece_y, panel); }, 2);
  return tap_rows;
}

}  // namespace

void define_winograd(Convolution& conv) {
  using dim::c, dim::piece_x, dim::piece_y, dim::x, dim::y, dim::n, dim::panel;
  using dim::lane, dim::vector, dim::tile, dim::u, dim::v, dim::i, dim::j;
  const Arithmetic arithmetic = conv.format.arithmetic;
  const bool integer = arithmetic == Arithmetic::S16;
  const TiledAxis across(conv.width, conv.format);
  const TiledAxis down(conv.height, conv.format);
  const int run = conv.width.winograd.run;
  const auto in_run = [&](const Expr& which, const Expr& t) {
    return run == 1 ? which : which * run + t % run;
  };
  const auto run_of = [&](const Expr& t) { return run == 1 ? t : t / run; };
  // A schedule may round the count of tiles up, so the outermost index wraps or stops.
  const bool one_item = is_const_one(conv.inputs.batch);
  const bool one_row = one_item && is_const_one(down.runs);
  const auto tile_x = [&](const Expr& t) {
    return in_run(one_row ? min(run_of(t), across.runs - 1) : run_of(t) % across.runs, t);
  };
  const auto tile_y = [&](const Expr& t) {
    if (one_row) return Expr(0);
    const Expr row = run_of(t) / across.runs;
    return one_item ? min(row, down.runs - 1) : row % down.runs;
  };
  const auto item = [&](const Expr& t) {
    return one_item ? Expr(0) : run_of(t) / across.runs / down.runs;
  };
  Stages& stages = conv.stages;

  // Transforms are never done in F16: only their results, which cannot have grown, are narrowed.
  conv.pad_input(integer ? Halide::Int(16) : Halide::Float(32));
  Func samples("samples");
  samples(c, i, j, piece_x, piece_y, tile) =
      stages.source(c, across.sample(tile_x(tile), piece_x, i),
                    down.sample(tile_y(tile), piece_y, j), item(tile));
  Func input_columns("input_columns");
  input_columns(c, i, v, piece_x, piece_y, tile) = transform(
      down.matrices.input, v,
      [&](int index) { return samples(c, i, index, piece_x, piece_y, tile); }, 2);
  Func transformed_input("transformed_input");
  transformed_input(c, tile, piece_x, piece_y, u, v) =
      cast(operand_type(arithmetic),
           transform(
               across.matrices.input, u,
               [&](int index) { return input_columns(c, index, v, piece_x, piece_y, tile); }, 2));

  stages.operand = Func("operand");
  stages.operand(c, piece_x, piece_y, x, y, n, panel) =
      transformed_input(conv.source_channel(), x, piece_x, piece_y, y, n);
  const Func tap_rows = conv.format.packs_taps
                            ? transform_taps(conv, across.matrices.kernel, down.matrices.kernel)
                            : Func();
  conv.multiply(y, n, across.filter(y), down.filter(n));

  // Integer sums may wrap on the way, which unsigned arithmetic allows; the result fits.
  const Halide::Type type = integer ? Halide::UInt(32) : Halide::Float(32);
  const Expr runs = across.runs * down.runs * conv.inputs.batch;
  // Tells bounds inference that a schedule's last block need not be computed whole.
  const Expr real_tile = in_run(min(run_of(tile), runs - 1), tile);
  Func output_rows("output_rows");
  output_rows(lane, vector, i, v, tile, panel) = transform(
      across.matrices.output, i,
      [&](int point) { return cast(type, stages.total(lane, vector, real_tile, point, v, panel)); },
      1);
  Expr sum = transform(
      down.matrices.output, y,
      [&](int point) { return output_rows(lane, vector, x, point, n, panel); }, 1);
  if (integer) sum = divided_exactly(sum, across.matrices.scale * down.matrices.scale);

  stages.winograd =
      WinogradStages{samples, input_columns, transformed_input, output_rows, tap_rows};
  conv.write_output(sum, {across.step(tile_x(n), x), down.step(tile_y(n), y), item(n)},
                    {{0, conv.format.tile_width}, {0, conv.format.tile_height}, {0, runs * run}});
}

}  // namespace convc
