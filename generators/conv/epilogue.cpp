// Floats:  y = finish(sum + bias)
// 8-bit:   y = finish(sum + bias), or else clamp(output zero point + rescale(sum + bias))
#include <algorithm>
#include <cmath>

#include "generators/conv/convolution.h"
#include "generators/conv/requantization.h"

namespace convc {
namespace {

using Halide::cast;
using Halide::Expr;
using Halide::Internal::Call;

// For a small value. Halide's own round takes several instructions on some targets.
Expr nearest_integer(const Expr& value) {
  return Halide::reinterpret<int>(ieee(Call::strict_add, value, kRounder)) - kRounderBits;
}

// Rounds twice: the 64-bit product's upper half with ties up, then the shift with ties away from 0.
Expr rescale_fixed_point(const Problem& problem, Expr sum, const Expr& multiplier,
                         const Expr& shift) {
  if (has_left_shift(problem)) {
    sum =
        Halide::saturating_cast<int>(cast<std::int64_t>(sum) << cast<std::uint64_t>(max(shift, 0)));
  }
  const Expr high = rounding_mul_shift_right(sum, multiplier, 31);
  const Expr right = cast<std::uint32_t>(max(-shift, 0));
  const Expr mask = cast<int>((cast<std::uint32_t>(1) << right) - 1);
  const Expr threshold = (mask >> 1) + select(high < 0, 1, 0);
  return (high >> right) + select((high & mask) > threshold, 1, 0);
}

}  // namespace

Expr with_float_bias(const Convolution& conv, const Expr& sum) {
  if (is_quantized(conv.problem.dtype)) return sum;
  const Expr bias = conv.problem.bias ? Halide::reinterpret<float>(conv.term(kBiasRow)) : 0.0F;
  // The sign of a zero would show which products with zeros a schedule has left out.
  if (conv.format.fixed_rounding)
    return ieee(Call::strict_add, sum, ieee(Call::strict_add, bias, 0.0F));
  if (!conv.problem.bias) return sum;
  // A product with scales is exact, so it may be fused.
  if (conv.format.arithmetic == Arithmetic::ScaledS16 && conv.format.algorithm == Algorithm::Direct)
    return sum + bias;
  // In a model, a pixel's place in its tile depends on the bands. LLVM would fuse the bias with the
  // product in some places only.
  return ieee(Call::strict_add, sum, bias);
}

Expr epilogue(const Convolution& conv, const Expr& sum, const ReadBeside& read) {
  const Problem& problem = conv.problem;
  const Inputs& inputs = conv.inputs;
  if (!is_quantized(problem.dtype)) return inputs.finish(sum, read);

  // With byte arithmetic the two may wrap, and only their sum is known to fit. Elsewhere unsigned
  // arithmetic would be wrong, since Halide merges it with a conversion from F32.
  const Expr bias = conv.term(kBiasRow);
  const Expr biased = multiplies_bytes(conv.format.arithmetic)
                          ? cast<int>(cast<std::uint32_t>(sum) + cast<std::uint32_t>(bias))
                          : sum + bias;
  if (inputs.finish) return inputs.finish(biased, read);
  const int zero_point = problem.quantization.output_zero_point;
  const auto [low, high] = output_range(problem);
  Expr scaled;
  if (problem.quantization.rounding == Rounding::NearestEven) {
    const Expr real = cast<float>(biased) * Halide::reinterpret<float>(conv.term(kScaleRow));
    scaled = nearest_integer(
        clamp(real, static_cast<float>(low - zero_point), static_cast<float>(high - zero_point)));
  } else {
    scaled = clamp(rescale_fixed_point(problem, biased, conv.term(kScaleRow), conv.term(kShiftRow)),
                   low - zero_point, high - zero_point);
  }
  return cast(stored_type(problem.dtype), scaled + zero_point);
}

}  // namespace convc
