// The scalar interpreter that defines what every kernel must compute.
//
//   y[n, oy, ox, o] = activation(bias[o] + residual[n, oy, ox, o]
//                                + Σ x[n, iy, ix, first input of o's group + i] * w[o, ky, kx, i])
//
// On each axis, conv has  in = out * stride + k * dilation - pad_begin,  and conv_transpose has
// out = in * stride + k * dilation - pad_begin.  Terms outside the input are left out.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/layer/array.h"
#include "core/layer/problem.h"
#include "core/layer/spec.h"

namespace convc {

// What one run reads, in the problem's layouts and types.
struct Operands {
  Array input;
  Constants constants;
  std::optional<Array> residual;
};

// The flat index, in weights_layout, of a weight. `input` counts within the group.
std::int64_t weight_index(const Problem& problem, int output, int ky, int kx, int input);

class Reference {
 public:
  // Throws InputError if the operands do not fit the problem.
  Reference(const Problem& problem, const Operands& operands);

  // One output position, with the taps that reach the input from there.
  struct Pixel {
    struct Tap {
      std::int64_t input;
      std::int64_t weight;
    };
    std::vector<Tap> taps;
    // The weights of the other taps, where these meet zero padding and that is not lost on a sum.
    std::vector<std::int64_t> padding;
    std::int64_t first_output = 0;
    std::int64_t channel_stride = 1;

    // The flat index in the output.
    [[nodiscard]] std::int64_t index(int channel) const {
      return first_output + channel * channel_stride;
    }
  };
  [[nodiscard]] Pixel pixel(int item, int y, int x) const;

  // Floats are not rounded to the output's type.
  [[nodiscard]] double value(const Pixel& pixel, int channel) const;
  // Of an 8-bit layer, with its bias. Throws InputError if that overflows.
  [[nodiscard]] std::int32_t integer_sum(const Pixel& pixel, int channel) const;
  // Σ|x·w|
  [[nodiscard]] double magnitude(const Pixel& pixel, int channel) const;

  [[nodiscard]] Array output() const;

 private:
  template <typename Sum, typename Term>
  Sum sum(const Pixel& pixel, int channel, Term term) const;

  Problem problem_;
  // Less their zero points. A float holds every value of every type exactly.
  std::vector<float> input_;      // nhwc
  std::vector<float> weights_;    // ohwi
  bool padding_matters_ = false;  // a Conv has a weight that is not finite
  std::optional<Array> bias_;
  std::optional<Array> residual_;
};

}  // namespace convc
