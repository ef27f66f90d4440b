// A Problem is one convolution as the user asked for it. How it is computed belongs in plan.h.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/layer/dtype.h"

namespace convc {

enum class Op : std::uint8_t { Conv, ConvTranspose };
enum class Layout : std::uint8_t { NHWC, NCHW };
enum class WeightsLayout : std::uint8_t { OHWI, OIHW, HWIO, IOHW };
enum class Algorithm : std::uint8_t { Auto, Direct, Winograd };
enum class Precision : std::uint8_t { Accurate, Fast, Tf32 };
enum class Rounding : std::uint8_t { NearestEven, FixedPoint, Tflite };

// `same` padding of a strided conv depends on the input's size, which may be given at run time.
enum class Padding : std::uint8_t { Explicit, Same, SameLower };

// One spatial axis of the layer.
struct Axis {
  int size = 1;          // of the input; the typical size where `dynamic`
  bool dynamic = false;  // the size is given at run time
  int kernel = 1;
  int stride = 1;
  int dilation = 1;
  // Padding other than Explicit occurs only on a dynamic, strided conv axis. The two pads then
  // hold the values for `size`. A transposed layer's pad_end may be negative, after `same`.
  Padding padding = Padding::Explicit;
  int pad_begin = 0;
  int pad_end = 0;
  int output_padding = 0;

  // Input positions from the first tap to the last.
  [[nodiscard]] int span() const { return dilation * (kernel - 1) + 1; }
};

struct Activation {
  enum class Kind : std::uint8_t { None, Clamp, LeakyRelu, Silu, Hardswish, Tanh };
  Kind kind = Kind::None;
  // Clamp, in real units: relu is [0, infinity] and relu6 is [0, 6].
  float low = 0;
  float high = 0;
  float slope = 0;  // LeakyRelu
};

struct Quantization {
  float input_scale = 1;
  int input_zero_point = 0;
  // Each has one entry, or one per output channel.
  std::vector<float> weight_scales{1};
  std::vector<int> weight_zero_points{0};
  float output_scale = 1;
  int output_zero_point = 0;
  Rounding rounding = Rounding::NearestEven;

  [[nodiscard]] float weight_scale(int channel) const {
    return weight_scales[weight_scales.size() == 1 ? 0 : channel];
  }
  [[nodiscard]] int weight_zero_point(int channel) const {
    return weight_zero_points[weight_zero_points.size() == 1 ? 0 : channel];
  }
};

using Sizes = std::array<std::int64_t, 4>;

struct Problem {
  std::string name;
  Op op = Op::Conv;
  DType dtype = DType::F32;
  DType weights_dtype = DType::F32;  // differs from dtype only for 8-bit
  Layout layout = Layout::NHWC;
  WeightsLayout weights_layout = WeightsLayout::OHWI;
  int batch = 1;  // the typical batch where `dynamic_batch`
  bool dynamic_batch = false;
  Axis height;
  Axis width;
  int in_channels = 1;
  int out_channels = 1;
  int groups = 1;
  bool bias = true;
  bool residual = false;
  Activation activation;
  Algorithm algorithm = Algorithm::Auto;
  Precision precision = Precision::Accurate;
  Quantization quantization;  // 8-bit only
  int repeat = 1;
  float input_zeros = 0;     // the share of the input that is expected to be zero
  float max_error = 0;       // above 0, the most relative L2 error that a plan may have
  bool is_in_model = false;  // whose later layers may magnify its error

  [[nodiscard]] int group_inputs() const { return in_channels / groups; }
  [[nodiscard]] int group_outputs() const { return out_channels / groups; }
  [[nodiscard]] DType bias_dtype() const { return is_quantized(dtype) ? DType::S32 : dtype; }
  [[nodiscard]] bool has_dynamic_size() const {
    return dynamic_batch || height.dynamic || width.dynamic;
  }

  // Below 1 where the input is too small for the kernel.
  [[nodiscard]] std::int64_t output_size(const Axis& axis) const;
  [[nodiscard]] int out_height() const { return static_cast<int>(output_size(height)); }
  [[nodiscard]] int out_width() const { return static_cast<int>(output_size(width)); }

  // Tensor sizes in the order of `layout` or `weights_layout`.
  [[nodiscard]] Sizes input_sizes() const;
  [[nodiscard]] Sizes output_sizes() const;
  [[nodiscard]] Sizes weights_sizes() const;

  // Twice the multiplications of the direct algorithm, padding included, inserted zeros not.
  [[nodiscard]] double operations() const;

  // The same layer at other sizes, with `same` padding worked out again.
  [[nodiscard]] Problem at_size(int new_batch, int new_height, int new_width) const;
};

// Sets the pads that `same` or `same_lower` gives at axis.size. Leaves axis.padding as
// Explicit unless the pads depend on a size that is given at run time.
void apply_same_padding(Op op, Padding padding, Axis& axis);

}  // namespace convc
