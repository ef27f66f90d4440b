// How Winograd cuts a layer into tiles, and how it applies a matrix to their values.
#pragma once

#include "generators/conv/convolution.h"
#include "generators/conv/winograd_matrices.h"

namespace convc {

using Values = std::function<Halide::Expr(int)>;

// Row `index` of matrix * values. The input matrix's rows for the points p and -p differ only in
// the sign of every other entry, so summing odd and even entries apart lets them share both sums.
Halide::Expr transform(const Matrix& matrix, const Halide::Expr& index, const Values& values,
                       int interleave);

class TiledAxis {
 public:
  TiledAxis(const SizedAxis& axis, const Format& format);

  [[nodiscard]] Halide::Expr step(const Halide::Expr& tile, const Halide::Expr& within) const;
  // Where one of a piece's samples lies, from the tile's first and in the input.
  [[nodiscard]] Halide::Expr offset(const Halide::Expr& piece, const Halide::Expr& index) const;
  [[nodiscard]] Halide::Expr sample(const Halide::Expr& tile, const Halide::Expr& piece,
                                    const Halide::Expr& index) const;
  // A piece that lacks its last tap has zero weights at the last point.
  [[nodiscard]] Convolution::PieceFilter filter(const Halide::Expr& point) const;

  const SizedAxis& axis;
  WinogradMatrices matrices;
  Halide::Expr runs;  // of tiles

 private:
  Halide::Expr interleaved_;
};

// One index runs over the tiles of the whole batch.
class Tiles {
 public:
  explicit Tiles(const Convolution& conv);

  // A schedule may round the count of tiles up, so the outermost of these wraps or stops.
  [[nodiscard]] Halide::Expr column(const Halide::Expr& tile) const;
  [[nodiscard]] Halide::Expr row(const Halide::Expr& tile) const;
  [[nodiscard]] Halide::Expr item(const Halide::Expr& tile) const;
  // Tells bounds inference that a schedule's last block need not be computed whole.
  [[nodiscard]] Halide::Expr real(const Halide::Expr& tile) const;
  [[nodiscard]] Halide::Expr count() const { return runs_ * run_; }

  const TiledAxis across, down;

 private:
  [[nodiscard]] Halide::Expr in_run(const Halide::Expr& which, const Halide::Expr& tile) const;
  [[nodiscard]] Halide::Expr run_of(const Halide::Expr& tile) const;

  const int run_;
  const bool one_item_, one_row_;
  const Halide::Expr runs_;
};

}  // namespace convc
