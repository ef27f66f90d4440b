#include "core/reference/reference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/reference/requantize.h"
#include "core/support/error.h"

namespace convc {
namespace {

void check_optional(const std::optional<Array>& array, bool wanted, DType dtype,
                    const std::vector<std::int64_t>& sizes, const std::string& what) {
  if (array.has_value() != wanted) {
    throw InputError(fmt::format("the kernel {} {}", wanted ? "needs a" : "takes no", what));
  }
  if (array) check_array(*array, dtype, sizes, what);
}

const float* checked_span(const std::vector<float>& values, std::int64_t first, int count) {
  if (first < 0 || first + count > static_cast<std::int64_t>(values.size())) {
    throw std::out_of_range(
        fmt::format("elements {} to {} of {}", first, first + count - 1, values.size()));
  }
  return &values[first];
}

// The input position that tap k joins to this output position, or -1 if there is none.
std::int64_t input_position(Op op, const Axis& axis, std::int64_t output, std::int64_t k) {
  const std::int64_t shift = k * axis.dilation - axis.pad_begin;
  std::int64_t input = output * axis.stride + shift;
  if (op == Op::ConvTranspose) {
    if ((output - shift) % axis.stride != 0) return -1;
    input = (output - shift) / axis.stride;
  }
  return input >= 0 && input < axis.size ? input : -1;
}

double activate(const Activation& activation, double value) {
  switch (activation.kind) {
    case Activation::Kind::Clamp:
      return std::clamp<double>(value, activation.low, activation.high);
    case Activation::Kind::LeakyRelu:
      return value < 0 ? value * activation.slope : value;
    case Activation::Kind::Silu:
      return value / (1 + std::exp(-value));
    case Activation::Kind::Hardswish:
      return value * std::clamp(value + 3, 0.0, 6.0) / 6;
    case Activation::Kind::Tanh:
      return std::tanh(value);
    case Activation::Kind::None:
      break;
  }
  return value;
}

}  // namespace

std::int64_t weight_index(const Problem& problem, int output, int ky, int kx, int input) {
  const std::int64_t taps = std::int64_t{problem.height.kernel} * problem.width.kernel;
  const std::int64_t tap = std::int64_t{ky} * problem.width.kernel + kx;
  const std::int64_t inputs = problem.group_inputs();
  switch (problem.weights_layout) {
    case WeightsLayout::OHWI:
      return (output * taps + tap) * inputs + input;
    case WeightsLayout::OIHW:
      return (output * inputs + input) * taps + tap;
    case WeightsLayout::HWIO:
      return (tap * inputs + input) * problem.out_channels + output;
    case WeightsLayout::IOHW:
      break;
  }
  const int outputs = problem.group_outputs();
  return ((output / outputs * inputs + input) * outputs + output % outputs) * taps + tap;
}

Reference::Reference(const Problem& problem, const Operands& operands)
    : problem_(problem), bias_(operands.constants.bias), residual_(operands.residual) {
  const Array& weights = operands.constants.weights;
  check_array(operands.input, problem.dtype, as_vector(problem.input_sizes()), "input");
  check_array(weights, problem.weights_dtype, as_vector(problem.weights_sizes()), "weights");
  check_optional(bias_, problem.bias, problem.bias_dtype(), {problem.out_channels}, "bias");
  check_optional(residual_, problem.residual, problem.dtype, as_vector(problem.output_sizes()),
                 "residual");

  const bool quantized = is_quantized(problem.dtype);
  const Array input =
      problem.layout == Layout::NHWC ? operands.input : operands.input.transposed({0, 2, 3, 1});
  const int input_zero = quantized ? problem.quantization.input_zero_point : 0;
  input_.resize(input.count());
  for (std::size_t i = 0; i < input_.size(); ++i) input_[i] = input.get(i) - input_zero;

  weights_.reserve(weights.count());
  for (int o = 0; o < problem.out_channels; ++o) {
    const int zero = quantized ? problem.quantization.weight_zero_point(o) : 0;
    for (int ky = 0; ky < problem.height.kernel; ++ky) {
      for (int kx = 0; kx < problem.width.kernel; ++kx) {
        for (int i = 0; i < problem.group_inputs(); ++i) {
          weights_.push_back(weights.get(weight_index(problem, o, ky, kx, i)) - zero);
        }
      }
    }
  }
  padding_matters_ =
      problem.op == Op::Conv &&
      !std::all_of(weights_.begin(), weights_.end(), [](float w) { return std::isfinite(w); });
}

Reference::Pixel Reference::pixel(int item, int y, int x) const {
  const Problem& p = problem_;
  const std::int64_t height = p.out_height();
  const std::int64_t width = p.out_width();
  if (item < 0 || item >= p.batch || y < 0 || y >= height || x < 0 || x >= width) {
    throw std::out_of_range(fmt::format("output position {}, {}, {}", item, y, x));
  }
  Pixel pixel;
  const bool nhwc = p.layout == Layout::NHWC;
  pixel.channel_stride = nhwc ? 1 : height * width;
  pixel.first_output =
      item * height * width * p.out_channels + (y * width + x) * (nhwc ? p.out_channels : 1);
  pixel.taps.reserve(static_cast<std::size_t>(p.height.kernel) * p.width.kernel);
  for (std::int64_t ky = 0; ky < p.height.kernel; ++ky) {
    const std::int64_t iy = input_position(p.op, p.height, y, ky);
    if (iy < 0 && !padding_matters_) continue;
    for (std::int64_t kx = 0; kx < p.width.kernel; ++kx) {
      const std::int64_t ix = input_position(p.op, p.width, x, kx);
      const std::int64_t weight = (ky * p.width.kernel + kx) * p.group_inputs();
      if (std::min(ix, iy) < 0) {
        if (padding_matters_) pixel.padding.push_back(weight);
        continue;
      }
      const std::int64_t row = std::int64_t{item} * p.height.size + iy;
      pixel.taps.push_back({(row * p.width.size + ix) * p.in_channels, weight});
    }
  }
  return pixel;
}

template <typename Sum, typename Term>
Sum Reference::sum(const Pixel& pixel, int channel, Term term) const {
  const int count = problem_.group_inputs();
  const int first_input = channel / problem_.group_outputs() * count;
  const std::int64_t filter =
      std::int64_t{channel} * problem_.height.kernel * problem_.width.kernel * count;
  // Two sums, so that each addition need not wait for the last.
  Sum even = 0;
  Sum odd = 0;
  for (const Pixel::Tap& tap : pixel.taps) {
    const float* x = checked_span(input_, tap.input + first_input, count);
    const float* w = checked_span(weights_, filter + tap.weight, count);
    for (int i = 1; i < count; i += 2) {
      even += term(x[i - 1], w[i - 1]);
      odd += term(x[i], w[i]);
    }
    if (count % 2 != 0) even += term(x[count - 1], w[count - 1]);
  }
  for (const std::int64_t weight : pixel.padding) {
    const float* w = checked_span(weights_, filter + weight, count);
    for (int i = 0; i < count; ++i) even += term(0.0F, w[i]);
  }
  return even + odd;
}

double Reference::value(const Pixel& pixel, int channel) const {
  const double bias = bias_ ? bias_->get(channel) : 0;
  if (!is_quantized(problem_.dtype)) {
    const auto products = sum<double>(pixel, channel, [](double x, double w) { return x * w; });
    const double residual = residual_ ? residual_->get(pixel.index(channel)) : 0;
    return activate(problem_.activation, products + bias + residual);
  }
  return requantize(problem_, channel, integer_sum(pixel, channel));
}

std::int32_t Reference::integer_sum(const Pixel& pixel, int channel) const {
  const double bias = bias_ ? bias_->get(channel) : 0;
  const auto product = [](float x, float w) { return static_cast<std::int64_t>(x * w); };
  const std::int64_t total =
      static_cast<std::int64_t>(bias) + sum<std::int64_t>(pixel, channel, product);
  if (total < INT32_MIN || total > INT32_MAX) {
    throw InputError(
        fmt::format("output channel {} has the sum {}, which overflows int32", channel, total));
  }
  return static_cast<std::int32_t>(total);
}

double Reference::magnitude(const Pixel& pixel, int channel) const {
  return sum<double>(pixel, channel, [](double x, double w) { return std::abs(x * w); });
}

Array Reference::output() const {
  Array result = Array::zeros(problem_.dtype, as_vector(problem_.output_sizes()));
  for (int item = 0; item < problem_.batch; ++item) {
    for (int y = 0; y < problem_.out_height(); ++y) {
      for (int x = 0; x < problem_.out_width(); ++x) {
        const Pixel at = pixel(item, y, x);
        for (int o = 0; o < problem_.out_channels; ++o) result.set(at.index(o), value(at, o));
      }
    }
  }
  return result;
}

}  // namespace convc
