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

bool ErrorSum::add_error(double difference, double expected) {
  const double error = std::abs(difference);
  squared_errors_ += error * error;
  squared_outputs_ += expected * expected;
  largest_output_ = std::max(largest_output_, std::abs(expected));
  const bool worst = error > largest_error_;
  if (worst) largest_error_ = error;
  return worst;
}

double ErrorSum::norm() const {
  return std::sqrt(squared_errors_);
}

ErrorSize ErrorSum::relative(double least_norm) const {
  return {ratio(norm(), std::max(std::sqrt(squared_outputs_), least_norm)),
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
  std::int64_t non_finite = 0, first = 0;
  for (std::int64_t i = 0; i < count && !is_quantized(output.dtype); ++i) {
    if (!std::isfinite(output.get(i)) && non_finite++ == 0) first = i;
  }
  if (non_finite > 0 && mismatch_.empty()) {
    mismatch_ = fmt::format("{} of {} outputs are unwritten or not finite, the first at {}",
                            non_finite, count, position_text(output, first));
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

void Comparison::add(const Array& actual, const Array& expected, const std::vector<float>& slack,
                     bool each_within_slack) {
  if (actual.sizes != expected.sizes) {
    mismatch_ = fmt::format("has shape {}, not {}", actual.sizes, expected.sizes);
    return;
  }
  const std::int64_t count = expected.count();
  elements_ += count;
  compared_ += count;
  for (std::int64_t i = 0; i < count; ++i) {
    const double got = actual.get(i);
    const double wanted = expected.get(i);
    const double allowed = slack.empty() ? 0 : slack[i];
    if (!std::isfinite(allowed) || (std::isnan(got) && std::isnan(wanted)) ||
        (std::isinf(got) && got == wanted))
      continue;
    const bool is_wide = is_wide_integer(expected.dtype);
    const double error =
        is_wide ? static_cast<double>(actual.number(i) - expected.number(i)) : got - wanted;
    if (mismatch_.empty() &&
        (!std::isfinite(error) || (each_within_slack && std::abs(error) > allowed + 0x1p-126)))
      mismatch_ =
          fmt::format("has {:.9g} at {}, not {:.9g}", got, position_text(expected, i), wanted);
    if (!std::isfinite(error)) continue;
    sum_.add_error(error, wanted);
    squared_slack_ += allowed * allowed;
  }
}

double Comparison::share_of_slack() const {
  return sum_.norm() < 0x1p-120 ? 0 : sum_.norm() / std::sqrt(squared_slack_);
}

std::string Comparison::fault(const ErrorSize& bound) const {
  if (!mismatch_.empty()) return mismatch_;
  const ErrorSize found = error();
  if (found.l2 <= bound.l2 && found.largest <= bound.largest) return {};
  return fmt::format("L2 error {:.2e} (bound {:.0e}), largest {:.2e} (bound {:.0e}); {}", found.l2,
                     bound.l2, found.largest, bound.largest, worst_);
}

}  // namespace convc
