#include "schedules/formats.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>
#include <set>
#include <tuple>

#include "generators/conv/geometry.h"
#include "generators/conv/requantization.h"
#include "generators/conv/winograd_matrices.h"

namespace convc {
namespace {

// About two thirds of each bound, which leaves room for the scatter of small outputs.
constexpr double kF32ErrorBudget = 1.1e-5;
constexpr double kF16ErrorBudget = 3.4e-3;
// A model's outputs are up to about five times as far out as its Winograd layers.
constexpr double kFastF32ErrorBudget = 1.5e-3;
constexpr int kMaxHalfInterval = 128;
constexpr int kMaxVectorSize = 1024;

using Transform = std::pair<int, int>;  // F(tile, taps)

// Taps that lie one input sample apart once the stride and dilation are taken out.
int dense_taps(const Problem& problem, const Axis& axis) {
  const AxisMap window = map_axis(problem, axis, true);
  return divide_up(window.taps, window.stride / std::gcd(window.stride, window.spacing));
}

std::set<Transform> transforms(const Problem& problem, const Axis& axis, int max_points) {
  std::set<Transform> result{{1, 1}};
  const int length = dense_taps(problem, axis);
  const int steps = map_axis(problem, axis, true).steps;
  // From the fewest pieces that could fit, since more of them save fewer multiplications.
  const int fewest = divide_up(length, max_points - 1);
  for (int pieces = fewest; pieces <= 2 * fewest + 1; ++pieces) {
    const int taps = divide_up(length, pieces);
    for (int tile = 2; taps > 1 && tile + taps - 1 <= max_points; ++tile) {
      if (tile == 2 || axis.dynamic || tile <= steps) result.insert({tile, taps});
    }
  }
  return result;
}

double largest_gain(const Matrix& matrix) {
  double largest = 0;
  for (const std::vector<double>& row : matrix) {
    double gain = 0;
    for (const double entry : row) gain += std::abs(entry);
    largest = std::max(largest, gain);
  }
  return largest;
}

// Both operands must fit 16 bits, and the result 32; see divided_exactly() in winograd.cpp.
bool wrapping_sums_fit(const Problem& problem, const Format& format, const Geometry& g) {
  double input = reach_of(problem.dtype, problem.quantization.input_zero_point);
  double weight = largest_product(problem) / input;
  double result = largest_product(problem) * problem.group_inputs() * problem.height.kernel *
                  problem.width.kernel;
  for (const WinogradAxis* axis : {&g.height.winograd, &g.width.winograd}) {
    if (axis->points() > kMaxWrappingPoints) return false;
    const WinogradMatrices& matrices = winograd_matrices(axis->tile, axis->taps, format.arithmetic);
    input *= largest_gain(matrices.input);
    weight *= largest_gain(matrices.kernel);
    result *= matrices.scale & -matrices.scale;
  }
  return std::max(input, weight) <= INT16_MAX && result <= INT_MAX;
}

bool integer_sums_fit(const Problem& problem, const Format& format) {
  const Geometry g(problem, format);
  if (sums_may_wrap(format)) return wrapping_sums_fit(problem, format, g);
  double largest = largest_product(problem) * problem.group_inputs() * g.pieces();
  for (const WinogradAxis* axis : {&g.height.winograd, &g.width.winograd}) {
    // Bounds both a transformed product and the scaled result.
    largest *= axis->taps * winograd_matrices(axis->tile, axis->taps, format.arithmetic).scale;
  }
  return largest <= INT_MAX;
}

// Such an activation shrinks the largest output, which errors are measured by, but not the errors.
bool saturates(const Activation& activation) {
  return activation.kind == Activation::Kind::Tanh ||
         (activation.kind == Activation::Kind::Clamp && std::isfinite(activation.high));
}

std::string direct_fault(const Format& format) {
  if (std::max({format.tile_height, format.tile_width, format.taps_height, format.taps_width}) > 1)
    return "only Winograd has tiles";
  return format.packs_taps ? "only Winograd has packs_taps" : "";
}

std::string winograd_fault(const Problem& problem, const Format& format) {
  if (format.across_groups || format.parts > 1 || format.flat_pixels) {
    return "Winograd takes no across_groups, parts or flat_pixels";
  }
  if (problem.op == Op::ConvTranspose && !format.fold_phases) return "Winograd needs fold_phases";
  if (std::max(format.tile_height + format.taps_height, format.tile_width + format.taps_width) >
      kMaxWinogradPoints + 1) {
    return "its transform has too many points";
  }
  if (format.packs_taps && (format.arithmetic != Arithmetic::F32 || format.dot > 1 ||
                            spans_pixels(problem, format) || Geometry(problem, format).runs == 1)) {
    return "packs_taps needs f32 arithmetic, vectors of channels and several partial sums";
  }
  if (is_quantized(problem.dtype)) {
    const bool exact = format.arithmetic == Arithmetic::S16 && integer_sums_fit(problem, format);
    return exact ? "" : "its integer sums could overflow";
  }
  double budget = format.arithmetic == Arithmetic::F16 ? kF16ErrorBudget : kF32ErrorBudget;
  if (scales_inputs(problem, format)) budget = kFastF32ErrorBudget;
  if (saturates(problem.activation)) budget /= 2;
  if (expected_winograd_error(problem, format) <= budget) return "";
  return "its rounding error could exceed the bound";
}

// One word has a bit for each input of a partial sum.
std::string zero_skipping_fault(const Problem& problem, const Format& format) {
  if (problem.op != Op::Conv || is_quantized(problem.dtype) ||
      format.arithmetic != Arithmetic::F32 || problem.layout != Layout::NHWC ||
      format.algorithm != Algorithm::Direct || format.across_groups ||
      format.parts * format.dot > 1) {
    return "skips_zeros needs a direct convolution of floats in NHWC, with plain f32 vectors";
  }
  const Geometry g(problem, format);
  const bool fits = g.run_steps % 8 == 0 && g.run_steps <= 64 && g.run_width * g.run_height == 1;
  return fits ? ""
              : "skips_zeros needs partial sums over 8, 16 and so on to 64 channels of one tap";
}

std::string matrix_fault(const Problem& problem, const Format& format) {
  const Arithmetic arithmetic = format.arithmetic;
  if (format.packs_taps || format.parts > 1 || format.sum_interval > 0 || format.lanes % 2 != 0 ||
      format.vectors % 4 != 0 || format.dot * Geometry(problem, format).weight_bytes != 16) {
    return "a matrix tile needs pairs of lanes, vectors in fours, and steps of 16 bytes";
  }
  if (format.across_groups && arithmetic != Arithmetic::F16F32)
    return "a matrix tile across groups needs f16f32 arithmetic";
  if (arithmetic == Arithmetic::F16F32) {
    const bool fits = problem.dtype == DType::F16 && format.algorithm == Algorithm::Direct;
    return fits ? "" : "f16f32 arithmetic needs dtype f16 and the direct algorithm";
  }
  if (arithmetic == Arithmetic::TF32 || splits_operands(arithmetic)) {
    const bool fits = problem.dtype == DType::F32 &&
                      (splits_operands(arithmetic) || problem.precision == Precision::Tf32);
    return fits ? "" : "its arithmetic needs dtype f32, and tf32 needs that precision";
  }
  const bool fits =
      multiplies_bytes(arithmetic) && is_quantized(problem.dtype) && weights_fit_bytes(problem);
  return fits ? "" : "tensor cores do not have its arithmetic";
}

std::string arithmetic_fault(const Problem& problem, const Format& format) {
  if (format.matrix_tile) return matrix_fault(problem, format);
  if (format.arithmetic >= Arithmetic::F16F32) return "its arithmetic needs a matrix tile";
  if (precision_of(format) == Precision::Fast &&
      (is_quantized(problem.dtype) || problem.precision != Precision::Fast))
    return "its arithmetic needs floats and precision fast";
  if (scales_inputs(problem, format)) {
    if (problem.layout != Layout::NHWC || format.across_groups || format.parts > 1 ||
        Geometry(problem, format).run_channels() > kLongestScaledRun)
      return "scaled inputs need NHWC, plain vectors and partial sums of at most 512 channels";
    if (format.arithmetic == Arithmetic::ScaledS16) return "";
  }
  if (format.arithmetic == Arithmetic::F16) {
    const bool bounded = format.sum_interval > 0 && format.sum_interval <= kMaxHalfInterval;
    return bounded && format.dot == 1 ? "" : "its f16 partial sums are too long";
  }
  if (!is_quantized(problem.dtype)) {
    return format.arithmetic == Arithmetic::F32 ? "" : "integer arithmetic needs an 8-bit dtype";
  }
  if (format.arithmetic == Arithmetic::F32) {
    const Geometry g(problem, format);
    const double terms = 1.0 * g.run_steps * g.run_width * g.run_height * format.dot;
    return terms <= exact_float_terms(problem) ? "" : "its f32 partial sums would not be exact";
  }
  if (!multiplies_bytes(format.arithmetic)) return "";
  return weights_fit_bytes(problem) ? "" : "byte arithmetic needs symmetric weights";
}

}  // namespace

std::string format_fault(const Problem& problem, const Format& format) {
  for (const int size : {format.lanes, format.vectors, format.parts, format.dot, format.tile_height,
                         format.tile_width, format.taps_height, format.taps_width}) {
    if (size < 1 || size > kMaxVectorSize) return "one of its sizes is out of range";
  }
  if (format.sum_interval < 0) return "its sum_interval is negative";
  if (format.across_groups && (format.parts > 1 || format.fold_phases)) {
    return "across_groups takes no parts or fold_phases";
  }
  if (format.algorithm == Algorithm::Auto) return "it names no algorithm";
  std::string fault = arithmetic_fault(problem, format);
  if (fault.empty()) {
    fault = format.algorithm == Algorithm::Winograd ? winograd_fault(problem, format)
                                                    : direct_fault(format);
  }
  if (fault.empty() && format.skips_zeros) fault = zero_skipping_fault(problem, format);
  if (fault.empty() && !Geometry(problem, format).fits()) {
    fault = "its packed weights would be over the limit of 2^31 - 1 elements";
  }
  return fault;
}

bool multiplies_absent_taps(const Problem& problem, const Format& format) {
  if (!format.matrix_tile || !format.fold_phases || format.algorithm != Algorithm::Direct ||
      is_quantized(problem.dtype)) {
    return false;
  }
  const Geometry g(problem, format);
  return !g.width.window.has_every_tap() || !g.height.window.has_every_tap();
}

std::string why_not_winograd(const Problem& problem) {
  if (dense_taps(problem, problem.height) > 1 || dense_taps(problem, problem.width) > 1) return "";
  return "no two outputs share an input along either axis, so Winograd has nothing to save";
}

std::vector<Format> winograd_formats(const Problem& problem, Format base, int max_points,
                                     bool may_wrap) {
  base.algorithm = Algorithm::Winograd;
  base.fold_phases = problem.op == Op::ConvTranspose;
  std::vector<int> intervals = {0, 256, 128, 64};
  if (base.arithmetic == Arithmetic::F16) intervals = {base.sum_interval, base.sum_interval / 2};
  if (base.arithmetic == Arithmetic::ScaledS16) intervals = {128, 64, 32};
  if (base.packs_taps || base.matrix_tile) intervals = {base.sum_interval};
  if (is_quantized(problem.dtype))
    max_points = std::min(max_points, may_wrap ? kMaxWrappingPoints : kMaxIntegerPoints);

  std::vector<Format> formats;
  const std::set<Transform> across = transforms(problem, problem.width, max_points);
  for (const Transform& down : transforms(problem, problem.height, max_points)) {
    std::tie(base.tile_height, base.taps_height) = down;
    for (const Transform& transform : across) {
      std::tie(base.tile_width, base.taps_width) = transform;
      if (base.tile_height * base.tile_width == 1) continue;
      for (const int interval : intervals) {
        base.sum_interval = interval;
        if (!format_fault(problem, base).empty()) continue;
        if (problem.max_error > 0 && likely_error(problem, base) > problem.max_error) continue;
        formats.push_back(base);
        break;
      }
    }
  }
  return formats;
}

bool sums_may_wrap(const Format& format) {
  const int points =
      std::max(format.tile_height + format.taps_height, format.tile_width + format.taps_width) - 1;
  return format.arithmetic == Arithmetic::S16 && points > kMaxIntegerPoints;
}

bool weights_fit_bytes(const Problem& problem) {
  const std::vector<int>& zero_points = problem.quantization.weight_zero_points;
  const int middle = lowest_of(problem.weights_dtype) + 128;
  return std::all_of(zero_points.begin(), zero_points.end(), [&](int z) { return z == middle; });
}

int exact_float_terms(const Problem& problem) {
  return static_cast<int>((1 << 24) / largest_product(problem));
}

double likely_error(const Problem& problem, const Format& format) {
  // Errors scatter about their expected size, and more where all terms have one sign.
  constexpr double kScatter = 1.5;
  constexpr double kHalfRounding = 3e-4;
  if (is_quantized(problem.dtype)) return 0;
  const double sums = kScatter * expected_winograd_error(problem, format);
  return problem.dtype == DType::F16 ? std::hypot(sums, kHalfRounding) : sums;
}

}  // namespace convc
