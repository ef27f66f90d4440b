#include "generators/conv/requantization.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace convc {

Rescale rescale_of(const Problem& problem, int channel) {
  const Quantization& q = problem.quantization;
  Rescale rescale;
  if (q.rounding == Rounding::NearestEven) {
    const float product = q.input_scale * q.weight_scale(channel);
    // Any multiplier from 512 up saturates every sum but 0; this one keeps products finite.
    const float multiplier = std::min(product / q.output_scale, 512.0F);
    std::memcpy(&rescale.multiplier, &multiplier, sizeof multiplier);
    return rescale;
  }
  double product = double{q.input_scale} * q.weight_scale(channel);
  if (q.rounding == Rounding::Tflite && problem.dtype == DType::U8 && q.weight_scales.size() == 1)
    product = static_cast<float>(product);
  const double multiplier = product / q.output_scale;
  int exponent = 0;
  std::int64_t fraction = std::llround(std::ldexp(std::frexp(multiplier, &exponent), 31));
  if (fraction == std::int64_t{1} << 31) {
    fraction /= 2;
    ++exponent;
  }
  if (exponent < -31) return rescale;
  return {static_cast<std::int32_t>(fraction), std::min(exponent, 30)};
}

bool has_left_shift(const Problem& problem) {
  const int channels = static_cast<int>(problem.quantization.weight_scales.size());
  for (int channel = 0; channel < channels; ++channel) {
    if (rescale_of(problem, channel).shift > 0) return true;
  }
  return false;
}

std::pair<int, int> output_range(const Problem& problem) {
  const int lowest = lowest_of(problem.dtype);
  const int highest = highest_of(problem.dtype);
  if (problem.activation.kind != Activation::Kind::Clamp) return {lowest, highest};
  const Quantization& q = problem.quantization;
  const auto quantize = [&](float real) {
    const float steps = real / q.output_scale;
    const double value =
        q.output_zero_point +
        double{q.rounding == Rounding::Tflite ? std::round(steps) : std::nearbyint(steps)};
    return static_cast<int>(std::clamp<double>(value, lowest, highest));
  };
  return {quantize(problem.activation.low), quantize(problem.activation.high)};
}

}  // namespace convc
