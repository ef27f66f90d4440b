#include "tools/harness/comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "tools/harness/random_data.h"

namespace convc {
namespace {

// In multiplications: about a twentieth of a second.
constexpr double kSampleWork = 1e8;
// What the reference spends on finding one tap and on finishing one element, in the same unit.
constexpr double kWorkPerTap = 4;
constexpr double kWorkPerElement = 30;

int channels_per_pixel(const Problem& problem, double elements) {
  const double work = problem.operations() / 2 * (1 + kWorkPerTap / problem.group_inputs()) +
                      elements * kWorkPerElement;
  return static_cast<int>(std::ceil(problem.out_channels * std::min(kSampleWork / work, 1.0)));
}

double ratio(double error, double size) {
  return error == 0 ? 0 : error / size;
}

}  // namespace

ErrorSize error_bound(const Problem& problem, const Format& format) {
  if (is_quantized(problem.dtype)) return {0, 0};
  ErrorSize bound =
      format.algorithm == Algorithm::Winograd ? ErrorSize{2e-5, 1e-4} : ErrorSize{1e-5, 3e-5};
  if (problem.dtype == DType::F16) {
    bound = precision_of(format) == Precision::Fast ? ErrorSize{5e-3, 1e-2} : ErrorSize{5e-4, 1e-3};
  }
  if (precision_of(format) == Precision::Tf32) bound = {1e-3, 2e-3};
  if (problem.max_error > 0) bound.l2 = std::min<double>(bound.l2, problem.max_error);
  return bound;
}

bool ErrorSum::add(double actual, double expected) {
  const double error = std::abs(actual - expected);
  squared_errors_ += error * error;
  squared_outputs_ += expected * expected;
  largest_output_ = std::max(largest_output_, std::abs(expected));
  const bool worst = error > largest_error_;
  if (worst) largest_error_ = error;
  return worst;
}

ErrorSize ErrorSum::relative() const {
  return {std::sqrt(ratio(squared_errors_, squared_outputs_)),
          ratio(largest_error_, largest_output_)};
}

std::string position_text(const Array& array, std::int64_t index) {
  std::vector<std::int64_t> position(array.sizes.size());
  for (std::size_t axis = position.size(); axis-- > 0; index /= array.sizes[axis]) {
    position[axis] = index % array.sizes[axis];
  }
  return fmt::format("[{}]", fmt::join(position, ", "));
}

void Comparison::add(const Problem& problem, const Operands& operands, const Array& output,
                     bool full) {
  const std::int64_t count = output.count();
  elements_ += count;
  for (std::int64_t i = 0; i < count && !is_quantized(output.dtype); ++i) {
    if (std::isfinite(output.get(i))) continue;
    if (non_finite_++ == 0) first_non_finite_ = position_text(output, i);
  }

  const Reference reference(problem, operands);
  const int channels = problem.out_channels;
  const int sampled = full ? channels : channels_per_pixel(problem, static_cast<double>(count));
  const int height = problem.out_height();
  const int width = problem.out_width();
  Random random(elements_);
  const auto compare_pixel = [&](int item, int y, int x) {
    const Reference::Pixel pixel = reference.pixel(item, y, x);
    const bool corner = (y == 0 || y == height - 1) && (x == 0 || x == width - 1);
    const int taken = corner || (y == height / 2 && x == width / 2) ? channels : sampled;
    // Evenly spaced from a random start, so that no tile position keeps to the same lanes.
    const std::int64_t start = random.integer(0, channels - 1);
    for (std::int64_t i = 0; i < taken; ++i) {
      const int channel = static_cast<int>((start + i * channels / taken) % channels);
      const double actual = output.get(pixel.index(channel));
      const double expected = reference.value(pixel, channel);
      if (!sum_.add(actual, expected)) continue;
      worst_ = fmt::format("output {} is {:.9g}, not {:.9g}",
                           position_text(output, pixel.index(channel)), actual, expected);
    }
    compared_ += taken;
  };
  for (int item = 0; item < problem.batch; ++item) {
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) compare_pixel(item, y, x);
    }
  }
}

std::string Comparison::fault(const ErrorSize& bound) const {
  if (non_finite_ > 0) {
    return fmt::format("{} of {} outputs are unwritten or not finite, the first at {}", non_finite_,
                       elements_, first_non_finite_);
  }
  const ErrorSize found = error();
  if (found.l2 <= bound.l2 && found.largest <= bound.largest) return {};
  return fmt::format("L2 error {:.2e} (bound {:.0e}), largest {:.2e} (bound {:.0e}); {}", found.l2,
                     bound.l2, found.largest, bound.largest, worst_);
}

}  // namespace convc
