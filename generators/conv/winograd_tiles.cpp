#include "generators/conv/winograd_tiles.h"

#include <cmath>

namespace convc {
namespace {

using Halide::Expr;
using Halide::Internal::is_const;
using Halide::Internal::is_const_one;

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

}  // namespace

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

TiledAxis::TiledAxis(const SizedAxis& axis, const Format& format)
    : axis(axis),
      matrices(winograd_matrices(axis.winograd.tile, axis.winograd.taps, format.arithmetic)),
      interleaved_(axis.winograd.interleave <= kFewInterleaved && !is_const(axis.steps)
                       ? Expr(axis.winograd.interleave)
                       : min(axis.winograd.interleave, axis.steps)) {
  if (format.packs_taps) matrices = with_plain_kernel(matrices);
  const int span = axis.winograd.interleave * axis.winograd.tile * axis.winograd.run;
  runs = Halide::Internal::simplify(interleaved_ * ((axis.steps + span - 1) / span));
}

Expr TiledAxis::step(const Expr& tile, const Expr& within) const {
  const WinogradAxis& w = axis.winograd;
  if (w.interleave == 1) return tile * w.tile + within;
  return (tile / interleaved_ * w.tile + within) * w.interleave + tile % interleaved_;
}

Expr TiledAxis::offset(const Expr& piece, const Expr& index) const {
  std::vector<int> offsets;
  for (const WinogradAxis::Piece& p : axis.winograd.pieces) offsets.push_back(p.offset);
  return look_up(offsets, piece) + index * axis.winograd.spacing;
}

Expr TiledAxis::sample(const Expr& tile, const Expr& piece, const Expr& index) const {
  return axis.origin(step(tile, 0), 0) + offset(piece, index);
}

Convolution::PieceFilter TiledAxis::filter(const Expr& point) const {
  std::vector<int> points;
  for (int piece = 0; piece < axis.pieces(); ++piece) {
    points.push_back(axis.points() - (axis.contributes(piece, axis.points() - 1) ? 0 : 1));
  }
  const bool all = std::count(points.begin(), points.end(), axis.points()) == axis.pieces();
  return [=](const Expr& piece) {
    return all ? Halide::Internal::const_true() : point < look_up(points, piece);
  };
}

Tiles::Tiles(const Convolution& conv)
    : across(conv.width, conv.format),
      down(conv.height, conv.format),
      run_(conv.width.winograd.run),
      one_item_(is_const_one(conv.inputs.batch)),
      one_row_(one_item_ && is_const_one(down.runs)),
      runs_(across.runs * down.runs * conv.inputs.batch) {}

Expr Tiles::column(const Expr& tile) const {
  return in_run(one_row_ ? min(run_of(tile), across.runs - 1) : run_of(tile) % across.runs, tile);
}

Expr Tiles::row(const Expr& tile) const {
  if (one_row_) return 0;
  const Expr row = run_of(tile) / across.runs;
  return one_item_ ? min(row, down.runs - 1) : row % down.runs;
}

Expr Tiles::item(const Expr& tile) const {
  return one_item_ ? Expr(0) : run_of(tile) / across.runs / down.runs;
}

Expr Tiles::real(const Expr& tile) const {
  return in_run(min(run_of(tile), runs_ - 1), tile);
}

Expr Tiles::in_run(const Expr& which, const Expr& tile) const {
  return run_ == 1 ? which : which * run_ + tile % run_;
}

Expr Tiles::run_of(const Expr& tile) const {
  return run_ == 1 ? tile : tile / run_;
}

}  // namespace convc
