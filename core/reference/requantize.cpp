#include "core/reference/requantize.h"

#include <algorithm>
#include <cmath>

#include "core/graph/dim.h"

namespace convc {
namespace {

constexpr std::int64_t kOne = std::int64_t{1} << 31;

// With multiplier = fraction * 2^exponent: a saturating left shift, a product with the 31-bit
// fraction that rounds ties up, then a right shift that rounds ties away from zero.
std::int64_t scale_fixed_point(std::int64_t sum, double multiplier) {
  int exponent = 0;
  std::int64_t fraction = std::llround(std::frexp(multiplier, &exponent) * kOne);
  if (fraction == kOne) {
    fraction /= 2;
    ++exponent;
  }
  if (exponent < -31) return 0;
  const std::int64_t shifted =
      std::clamp(sum * (std::int64_t{1} << std::clamp(exponent, 0, 31)), -kOne, kOne - 1);
  const std::int64_t product = ir::divide_down(shifted * fraction + kOne / 2, kOne);
  const std::int64_t divisor = std::int64_t{1} << std::max(-exponent, 0);
  const std::int64_t magnitude = (std::abs(product) + divisor / 2) / divisor;
  return product < 0 ? -magnitude : magnitude;
}

}  // namespace

int requantize(const Problem& problem, int channel, std::int32_t sum) {
  const Quantization& q = problem.quantization;
  double steps = 0;
  const bool as_tflite = q.rounding == Rounding::Tflite;
  if (as_tflite && problem.dtype == DType::U8 && q.weight_scales.size() == 1) {
    const float product = q.input_scale * q.weight_scale(channel);
    steps = static_cast<double>(scale_fixed_point(sum, double{product} / q.output_scale));
  } else if (q.rounding != Rounding::NearestEven) {
    const double multiplier = double{q.input_scale} * q.weight_scale(channel) / q.output_scale;
    steps = static_cast<double>(scale_fixed_point(sum, multiplier));
  } else {
    const float multiplier = (q.input_scale * q.weight_scale(channel)) / q.output_scale;
    steps = std::rint(static_cast<float>(sum) * multiplier);
  }
  if (problem.activation.kind == Activation::Kind::Clamp) {
    const auto limit = [&](float real) {
      return as_tflite ? std::round(real / q.output_scale) : std::rint(real / q.output_scale);
    };
    steps =
        std::clamp<double>(steps, limit(problem.activation.low), limit(problem.activation.high));
  }
  return static_cast<int>(std::clamp<double>(q.output_zero_point + steps, lowest_of(problem.dtype),
                                             highest_of(problem.dtype)));
}

}  // namespace convc
