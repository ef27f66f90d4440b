#include "generators/conv/winograd_matrices.h"

#include <cmath>

#include "tests/test.h"

namespace convc {
namespace {

// The largest departure from: output i takes weight k times input i + k, and nothing else.
double departure(int m, int r, const WinogradMatrices& matrices) {
  const int points = m + r - 1;
  double largest = 0;
  for (int i = 0; i < m; ++i) {
    for (int k = 0; k < r; ++k) {
      for (int sample = 0; sample < points; ++sample) {
        double sum = 0;
        for (int p = 0; p < points; ++p) {
          sum += matrices.output[i][p] * matrices.kernel[p][k] * matrices.input[p][sample];
        }
        largest = std::max(largest, std::abs(sum / matrices.scale - (sample == i + k ? 1 : 0)));
      }
    }
  }
  return largest;
}

TEST_CASE("the matrices of every F(m, r) compute a correlation") {
  for (const Arithmetic arithmetic : {Arithmetic::F32, Arithmetic::F16, Arithmetic::S16}) {
    const int most = arithmetic == Arithmetic::S16 ? kMaxIntegerPoints : kMaxWinogradPoints;
    for (int m = 1; m <= most; ++m) {
      for (int r = 1; m + r - 1 <= most; ++r) {
        INFO("F(" << m << ", " << r << ") in arithmetic " << static_cast<int>(arithmetic));
        CHECK(departure(m, r, winograd_matrices(m, r, arithmetic)) < 1e-10);
      }
    }
  }
}

TEST_CASE("no F16 input transform can increase a magnitude") {
  for (int m = 2; m <= 6; ++m) {
    for (const std::vector<double>& row : winograd_matrices(m, 3, Arithmetic::F16).input) {
      double gain = 0;
      for (const double entry : row) gain += std::abs(entry);
      CHECK(gain <= 1 + 1e-12);
    }
  }
}

}  // namespace
}  // namespace convc
