#include "generators/conv/winograd_matrices.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <mutex>
#include <numeric>
#include <tuple>

#include "generators/conv/geometry.h"

namespace convc {
namespace {

// With the points below, no numerator or denominator comes near 2^63.
struct Rational {
  std::int64_t top = 0;
  std::int64_t bottom = 1;

  static Rational reduced(std::int64_t top, std::int64_t bottom) {
    const std::int64_t common = std::gcd(top, bottom) * (bottom < 0 ? -1 : 1);
    return {top / common, bottom / common};
  }
  Rational operator*(Rational b) const { return reduced(top * b.top, bottom * b.bottom); }
  Rational operator/(Rational b) const { return reduced(top * b.bottom, bottom * b.top); }
  Rational operator-(Rational b) const {
    return reduced(top * b.bottom - b.top * bottom, bottom * b.bottom);
  }
  [[nodiscard]] double value() const {
    return static_cast<double>(top) / static_cast<double>(bottom);
  }
};
using Row = std::vector<Rational>;

// All points but infinity. They come in pairs of opposite sign, which halves the transforms'
// work, with 0 to make up the count. Each set has about the least gain among small fractions.
// Packed weights depend on these values.
Row finite_points(int count) {
  static const std::vector<Row> kMagnitudes = {{},
                                               {},
                                               {},
                                               {{1, 1}},
                                               {{1, 1}},
                                               {{1, 2}, {3, 2}},
                                               {{2, 3}, {3, 2}},
                                               {{1, 4}, {5, 6}, {5, 3}},
                                               {{1, 2}, {1, 1}, {2, 1}},
                                               {{1, 4}, {2, 3}, {6, 5}, {2, 1}},
                                               {{2, 5}, {4, 5}, {5, 4}, {5, 2}},
                                               {{1, 5}, {1, 2}, {1, 1}, {3, 2}, {5, 2}},
                                               {{1, 3}, {2, 3}, {1, 1}, {3, 2}, {3, 1}},
                                               {{1, 6}, {1, 2}, {3, 4}, {6, 5}, {5, 3}, {3, 1}},
                                               {{1, 3}, {3, 5}, {5, 6}, {6, 5}, {5, 3}, {3, 1}}};
  Row points(count % 2 == 0 ? 1 : 0);
  for (const Rational& magnitude : kMagnitudes.at(count)) {
    points.push_back(magnitude);
    points.push_back(Rational{} - magnitude);
  }
  return points;
}

// 0, 1, -1, 2 and -2, which keep the transformed values of bytes within 16 bits.
Row whole_points(int count) {
  Row points(1);
  for (int i = 1; i + 1 < count; ++i) points.push_back({i % 2 == 1 ? (i + 1) / 2 : -i / 2, 1});
  return points;
}

// The coefficients of the product of (x - root), lowest first, padded with zeros to `size`.
Row polynomial_with_roots(const Row& roots, int size) {
  Row coefficients(size);
  coefficients[0] = {1, 1};
  for (const Rational& root : roots) {
    for (int i = size - 1; i >= 0; --i) {
      coefficients[i] = (i > 0 ? coefficients[i - 1] : Rational{}) - root * coefficients[i];
    }
  }
  return coefficients;
}

Row powers(Rational first, Rational base, int count) {
  Row row{first};
  while (static_cast<int>(row.size()) < count) row.push_back(row.back() * base);
  return row;
}

// What the point at infinity makes of `powers`.
Row last_only(int count) {
  Row row(count);
  row.back() = {1, 1};
  return row;
}

std::vector<double> values(const Row& row, std::int64_t factor = 1) {
  std::vector<double> result;
  for (const Rational& entry : row) result.push_back((entry * Rational{factor, 1}).value());
  return result;
}

double squared_length(const std::vector<double>& row) {
  return std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
}

void measure_gains(WinogradMatrices& matrices) {
  const std::size_t taps = matrices.kernel[0].size();
  double mean = 0;
  double worst = 0;
  for (std::size_t i = 0; i < matrices.output.size(); ++i) {
    for (std::size_t sample = 0; sample < matrices.input.size(); ++sample) {
      double noise = 0;
      for (std::size_t point = 0; point < matrices.input.size(); ++point) {
        noise += std::pow(matrices.output[i][point] * matrices.input[point][sample], 2) *
                 squared_length(matrices.kernel[point]);
      }
      mean += noise;
      if (sample >= i && sample < i + taps) worst = std::max(worst, noise);
    }
  }
  matrices.mean_gain = std::sqrt(mean / static_cast<double>(matrices.output.size() * taps));
  matrices.worst_gain = std::max(std::sqrt(worst), matrices.mean_gain);
}

double sum_of_magnitudes(const std::vector<double>& row) {
  return std::accumulate(row.begin(), row.end(), 0.0,
                         [](double sum, double entry) { return sum + std::abs(entry); });
}

void measure_growth(WinogradMatrices& matrices) {
  for (const std::vector<double>& output : matrices.output) {
    double sum = 0;
    for (std::size_t point = 0; point < output.size(); ++point) {
      const double input = sum_of_magnitudes(matrices.input[point]);
      const double product = input * sum_of_magnitudes(matrices.kernel[point]);
      sum += product * std::abs(output[point]);
      matrices.growth = std::max({matrices.growth, input, product, sum});
    }
  }
}

// Lagrange interpolation, transposed.
WinogradMatrices derive(int m, int r, Arithmetic arithmetic) {
  const int count = m + r - 1;
  const bool wraps = arithmetic == Arithmetic::S16 && count > kMaxIntegerPoints;
  const Row points = wraps ? whole_points(count) : finite_points(count);
  std::vector<Row> input;
  std::vector<Row> kernel;
  std::vector<Row> output_columns;
  for (int j = 0; j + 1 < count; ++j) {
    Row others = points;
    others.erase(others.begin() + j);
    Rational weight{1, 1};
    for (const Rational& other : others) weight = weight / (points[j] - other);
    input.push_back(polynomial_with_roots(others, count));
    kernel.push_back(powers(weight, points[j], r));
    output_columns.push_back(powers({1, 1}, points[j], m));
  }
  input.push_back(polynomial_with_roots(points, count));
  kernel.push_back(last_only(r));
  output_columns.push_back(last_only(m));

  WinogradMatrices matrices;
  if (arithmetic == Arithmetic::S16) {
    for (const Row& row : kernel) {
      matrices.scale = std::lcm(matrices.scale, static_cast<int>(row[0].bottom));
    }
  }
  // The row of infinity would be the largest, so the output takes a part of its scale.
  if (wraps && matrices.scale % 4 == 0) {
    kernel.back().back() = {1, 4};
    output_columns.back().back() = {4, 1};
  }
  matrices.output.resize(m);
  for (int j = 0; j < count; ++j) {
    matrices.input.push_back(values(input[j]));
    matrices.kernel.push_back(values(kernel[j], matrices.scale));
    for (int i = 0; i < m; ++i) matrices.output[i].push_back(output_columns[j][i].value());
    if (arithmetic != Arithmetic::F16) continue;
    const double gain = sum_of_magnitudes(matrices.input[j]);
    for (double& entry : matrices.input[j]) entry /= gain;
    for (double& entry : matrices.kernel[j]) entry *= gain;
  }
  measure_gains(matrices);
  measure_growth(matrices);
  return matrices;
}

}  // namespace

const WinogradMatrices& winograd_matrices(int m, int r, Arithmetic arithmetic) {
  static std::map<std::tuple<int, int, Arithmetic>, WinogradMatrices> known;
  static std::mutex mutex;
  const std::lock_guard<std::mutex> lock(mutex);
  const auto [entry, is_new] = known.try_emplace({m, r, arithmetic});
  if (is_new) entry->second = derive(m, r, arithmetic);
  return entry->second;
}

WinogradMatrices with_plain_kernel(WinogradMatrices matrices) {
  for (std::size_t point = 0; point + 1 < matrices.kernel.size(); ++point) {
    const double first = matrices.kernel[point][0];
    for (double& entry : matrices.kernel[point]) entry /= first;
    for (double& entry : matrices.input[point]) entry *= first;
  }
  return matrices;
}

Recovery recovery_of(const WinogradMatrices& matrices) {
  const Matrix& kernel = matrices.kernel;
  const std::size_t points = kernel.size(), taps = kernel[0].size();
  // The normal equations, beside their right sides. A point's rounding grows with its row.
  Matrix rows(taps, std::vector<double>(taps + points));
  for (std::size_t i = 0; i < taps; ++i) {
    for (std::size_t point = 0; point < points; ++point) {
      rows[i][taps + point] = kernel[point][i] / squared_length(kernel[point]);
      for (std::size_t j = 0; j < taps; ++j) rows[i][j] += rows[i][taps + point] * kernel[point][j];
    }
  }
  // They are positive definite, so elimination needs no pivots.
  for (std::size_t i = 0; i < taps; ++i) {
    const std::vector<double> pivot = rows[i];
    for (std::size_t other = 0; other < taps; ++other) {
      const double factor = (rows[other][i] - (other == i ? 1 : 0)) / pivot[i];
      for (std::size_t j = 0; j < pivot.size(); ++j) rows[other][j] -= factor * pivot[j];
    }
  }
  Recovery recovery;
  for (const std::vector<double>& row : rows) {
    std::vector<double>& result = recovery.taps.emplace_back();
    double noise = 0;
    for (std::size_t point = 0; point < points; ++point) {
      const double share = std::pow(row[taps + point], 2) * squared_length(kernel[point]);
      noise += share;
      // Rounding gives the points p and -p one magnitude, so that they share a multiplication.
      result.push_back(share < 1e-20 ? 0 : static_cast<float>(row[taps + point]));
    }
    recovery.gain = std::max(recovery.gain, std::sqrt(noise));
  }
  return recovery;
}

double expected_winograd_error(const Problem& problem, const Format& format) {
  const Geometry g(problem, format);
  const auto gain = [&](const Axis& axis, const AxisGeometry& geometry) {
    const WinogradAxis& w = geometry.winograd;
    const WinogradMatrices& matrices = winograd_matrices(w.tile, w.taps, format.arithmetic);
    // Padding and absent taps add to the rounding of a tile but not to its signal.
    const bool sparse = axis.dynamic || axis.size < (w.tile + w.taps / 2) * w.spacing;
    return sparse ? matrices.worst_gain : matrices.mean_gain;
  };
  // Rounding errors of a running sum add up like a random walk.
  const double run = 1.0 * g.run_steps * g.run_width * g.run_height;
  const double runs = 1.0 * g.steps() * g.pieces() / run;
  const bool half = format.arithmetic == Arithmetic::F16;
  const double roundings = half ? run / 2 + 2 : (run + runs) / 2 + (format.packs_taps ? 18 : 12);
  const double rms_rounding = 0.42 * std::ldexp(1.0, half ? -11 : -24);
  double error = rms_rounding * std::sqrt(roundings);
  // Two operands that are rounded, and where they are split the product of their remainders.
  if (format.arithmetic == Arithmetic::TF32) error = 0.42 * std::ldexp(1.0, -11) * std::sqrt(2.0);
  // A step is 2^-15 of the run's norm, and on average 1.47 times that as a power of two. The
  // weights' steps are about half as large.
  if (format.arithmetic == Arithmetic::ScaledS16) error = 1.5e-5 * std::sqrt(g.run_channels() + 8);
  if (format.arithmetic == Arithmetic::BF16x3) error = std::hypot(error, 4.3e-6);
  if (format.arithmetic == Arithmetic::TF32x3) error = std::hypot(error, 1.5e-7);
  return error * gain(problem.height, g.height) * gain(problem.width, g.width);
}

}  // namespace convc
