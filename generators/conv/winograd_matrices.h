// The matrices of Winograd's F(m, r), derived in exact rationals:
//
//   y = output * ((kernel * w) . (input * x))      where . multiplies element by element
#pragma once

#include <vector>

#include "core/layer/plan.h"

namespace convc {

using Matrix = std::vector<std::vector<double>>;

struct WinogradMatrices {
  Matrix input;   // points by points
  Matrix kernel;  // points by r
  Matrix output;  // m by points
  int scale = 1;  // integer matrices give this multiple of y

  // How much the transforms magnify the rounding of the products, for zero-mean data: the RMS
  // over a tile's outputs, and the worst output when only one of its taps meets the image.
  double mean_gain = 1;
  double worst_gain = 1;
  // No value on the way to an output exceeds the largest input times the largest tap by more.
  double growth = 1;
};

// Beyond this, F32 rounding is magnified past any use.
constexpr int kMaxWinogradPoints = 14;
// Integer arithmetic needs integer points.
constexpr int kMaxIntegerPoints = 4;
// With more, the sums of products may wrap around, and only the result is known to fit.
constexpr int kMaxWrappingPoints = 6;

// For F16 arithmetic, no row of `input` can increase a magnitude. For S16, all entries are whole.
const WinogradMatrices& winograd_matrices(int m, int r, Arithmetic arithmetic);

// The same transform, with each row of `kernel` scaled to begin with 1, which makes it quicker to
// apply. The rows of `input` make up for that.
WinogradMatrices with_plain_kernel(WinogradMatrices matrices);

// Turns transformed weights back into taps, by least squares.
struct Recovery {
  Matrix taps;      // r by points
  double gain = 1;  // how much it magnifies their rounding, relative to the largest tap
};
Recovery recovery_of(const WinogradMatrices& matrices);

// The relative L2 error that rounding is expected to cause in a Winograd Format.
double expected_winograd_error(const Problem& problem, const Format& format);

}  // namespace convc
