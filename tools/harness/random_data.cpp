#include "tools/harness/random_data.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace convc {
namespace {

// Leaves ten standard deviations of room below 60,000.
constexpr double kLargeOutput = 5000;
// Leaves F16 weights a few significant bits.
constexpr double kSmallestWeightRange = 0x1p-20;

// The most taps that meet in one output.
int taps_per_output(Op op, const Axis& axis) {
  const int common = std::gcd(axis.stride, axis.dilation);
  const int tap_step = op == Op::Conv ? 1 : axis.stride / common;
  const int input_step = op == Op::Conv ? axis.dilation : axis.dilation / common;
  return std::min((axis.kernel - 1) / tap_step, (axis.size - 1) / input_step) + 1;
}

double terms_per_output(const Problem& problem) {
  return 1.0 * problem.group_inputs() * taps_per_output(problem.op, problem.height) *
         taps_per_output(problem.op, problem.width);
}

// An activation that flattens large sums would hide their errors, so sums stay in its range.
double output_size_for(const Activation& activation, double wanted) {
  if (activation.kind == Activation::Kind::Tanh) return std::min(wanted, 1.0);
  if (activation.kind == Activation::Kind::LeakyRelu) {
    return wanted / std::max(std::abs(activation.slope), 1.0F);
  }
  const double limit = std::max(std::abs(activation.low), std::abs(activation.high));
  if (activation.kind != Activation::Kind::Clamp || limit == 0) return wanted;
  return std::min(wanted, limit / 2);
}

Operands float_operands(const Problem& problem, const DataKind& kind, Random& random) {
  const double terms = terms_per_output(problem);
  const double output = output_size_for(problem.activation, kind.output_size);
  // The mean of a sum of positive terms, or the deviation of a sum with a mean of zero.
  const double gain = kind.input_high * (kind.positive_weights ? terms / 4 : std::sqrt(terms) / 3);
  const double weight = std::max(output / gain, kSmallestWeightRange);
  const auto draw = [&](const std::vector<std::int64_t>& sizes, double high) {
    return uniform_array(problem.dtype, sizes, kind.positive_weights ? 0 : -high, high, random);
  };
  Operands operands;
  operands.input = uniform_array(problem.dtype, as_vector(problem.input_sizes()), kind.input_low,
                                 kind.input_high, random);
  for (std::int64_t i = 0, count = operands.input.count(); problem.input_zeros > 0 && i < count;
       ++i) {
    if (random.real(0, 1) < problem.input_zeros) operands.input.set(i, 0);
  }
  operands.constants.weights = draw(as_vector(problem.weights_sizes()), weight);
  if (problem.bias) operands.constants.bias = draw({problem.out_channels}, output / 2);
  if (problem.residual) operands.residual = draw(as_vector(problem.output_sizes()), output / 2);
  return operands;
}

// The 8-bit values within `radius` of a zero point.
struct ByteRange {
  int zero;
  int low;
  int high;

  ByteRange(DType dtype, int zero_point, int radius)
      : zero(zero_point),
        low(std::max(zero - radius, lowest_of(dtype))),
        high(std::min(zero + radius, highest_of(dtype))) {}

  [[nodiscard]] double mean() const { return (low + high) / 2.0 - zero; }
  [[nodiscard]] double rms() const { return std::hypot(mean(), (high - low + 1) / std::sqrt(12)); }
  int draw(bool extremes, Random& random) const {
    return extremes ? low + (high - low) * random.integer(0, 1) : random.integer(low, high);
  }
};

// Output steps per unit of the sum.
double multiplier(const Quantization& q, int channel) {
  return double{q.input_scale} * q.weight_scale(channel) / q.output_scale;
}

int unsaturated_radius(const Problem& problem, int channel, int largest) {
  const Quantization& q = problem.quantization;
  const double terms = terms_per_output(problem);
  int radius = largest;
  for (; radius > 1; radius = radius * 3 / 4) {
    const ByteRange x(problem.dtype, q.input_zero_point, radius);
    const ByteRange w(problem.weights_dtype, q.weight_zero_point(channel), radius);
    const double sum = terms * std::abs(x.mean() * w.mean()) + std::sqrt(terms) * x.rms() * w.rms();
    if (sum * multiplier(q, channel) <= 64) break;
  }
  return radius;
}

Operands byte_operands(const Problem& problem, DataKind::Bytes kind, Random& random) {
  const Quantization& q = problem.quantization;
  const bool extremes = kind == DataKind::Bytes::Extremes;
  const auto radius = [&](int channel, int largest) {
    return kind == DataKind::Bytes::Unsaturated ? unsaturated_radius(problem, channel, largest)
                                                : largest;
  };
  Operands operands;
  operands.input = Array::zeros(problem.dtype, as_vector(problem.input_sizes()));
  const ByteRange inputs(problem.dtype, q.input_zero_point, radius(0, 255));
  for (std::int64_t i = 0, count = operands.input.count(); i < count; ++i) {
    operands.input.set(i, inputs.draw(extremes, random));
  }

  // Packing refuses weights whose sums could overflow int32. The bias gets a quarter of that range.
  constexpr double kLargestBias = 0x1p29 - 1;
  const double filter = 1.0 * problem.group_inputs() * problem.height.kernel * problem.width.kernel;
  const int safe_radius = static_cast<int>(std::min(3 * kLargestBias / (255 * filter), 255.0));
  Constants& constants = operands.constants;
  constants.weights = Array::zeros(problem.weights_dtype, as_vector(problem.weights_sizes()));
  if (problem.bias) constants.bias = Array::zeros(DType::S32, {problem.out_channels});
  for (int o = 0; o < problem.out_channels; ++o) {
    const ByteRange range(problem.weights_dtype, q.weight_zero_point(o), radius(o, safe_radius));
    for (int tap = 0; tap < problem.height.kernel * problem.width.kernel; ++tap) {
      for (int i = 0; i < problem.group_inputs(); ++i) {
        const std::int64_t index =
            weight_index(problem, o, tap / problem.width.kernel, tap % problem.width.kernel, i);
        constants.weights.set(index, range.draw(extremes, random));
      }
    }
    const double bias = std::min(48 / multiplier(q, o), kLargestBias);
    if (constants.bias) constants.bias->set(o, random.real(-bias, bias));
  }
  return operands;
}

}  // namespace

double Random::real(double low, double high) {
  std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  bits ^= bits >> 31;
  return low + (high - low) * (static_cast<double>(bits >> 12) * 0x1p-52);
}

int Random::integer(int low, int high) {
  return low + static_cast<int>(real(0, high + 1.0 - low));
}

Array uniform_array(DType dtype, const std::vector<std::int64_t>& sizes, double low, double high,
                    Random& random) {
  Array array = Array::zeros(dtype, sizes);
  for (std::int64_t i = 0, count = array.count(); i < count; ++i) {
    array.set(i, random.real(low, high));
  }
  return array;
}

std::vector<DataKind> data_kinds(DType dtype) {
  if (is_quantized(dtype)) {
    std::vector<DataKind> kinds = {{"unsaturated"}, {"full-range"}, {"extreme"}};
    kinds[0].bytes = DataKind::Bytes::Unsaturated;
    kinds[2].bytes = DataKind::Bytes::Extremes;
    return kinds;
  }
  std::vector<DataKind> kinds = {
      {"zero-mean"}, {"all-positive", 0, 1, true}, {"inputs in [0, 2000]", 0, 2000, false, 1000}};
  if (dtype == DType::F16) {
    kinds.push_back({"inputs in [-60000, 60000]", -60000, 60000, false, kLargeOutput});
    kinds.push_back({"all-positive to 60000", 0, 60000, true, kLargeOutput});
    kinds.push_back({"inputs in [-0.01, 0.01]", -0.01, 0.01, false, 0.01});
  }
  return kinds;
}

Operands random_operands(const Problem& problem, const DataKind& kind, Random& random) {
  return is_quantized(problem.dtype) ? byte_operands(problem, kind.bytes, random)
                                     : float_operands(problem, kind, random);
}

}  // namespace convc
