// Chooses how a tensor becomes bytes, from the values that calibration saw.
#pragma once

#include "tools/quantizer/numerics/weights.h"

namespace convc::quantizer {

// byte = round(value * factor / scale) + zero_point
struct Grid {
  float scale = 1;
  int zero_point = 0;
  // For each channel and at least 1, or empty. They give a narrow channel more of the 256 steps,
  // and the next layer's weights undo them.
  Floats factors{};
  Floats drift{};  // for each channel, the mean error of rounding, where that is more than chance
  bool is_doubtful = false;  // it rests on few values of each channel, as after a global pool
  bool is_guessed = false;   // calibration saw only zeros

  [[nodiscard]] float factor(std::int64_t channel) const {
    return factors.empty() ? 1 : factors[channel];
  }
};

// Of each channel of a tensor.
class Distribution {
 public:
  // `samples` is how many tensors will be added.
  Distribution(std::int64_t channels, int samples);

  // The tensor is finite F32, with its channels last.
  void add(const Array& tensor);

  // The one that least disturbs these layers' results, counting their own weights' rounding.
  [[nodiscard]] Grid best_grid(const std::vector<const Weights*>& readers, bool equalises,
                               bool is_pooled) const;

 private:
  struct Extremes {
    Floats lowest, highest;
  };

  [[nodiscard]] Extremes expected_extremes(const std::vector<double>& importance,
                                           double evenness) const;
  [[nodiscard]] double input_noise(const Grid& grid, const std::vector<double>& importance,
                                   double growth) const;
  [[nodiscard]] double weight_noise(const Grid& grid, const Weights& weights) const;
  [[nodiscard]] Floats drift(const Grid& grid) const;

  std::int64_t channels_;
  int samples_;
  double pixels_ = 0;
  std::vector<Extremes> of_samples_;
  Extremes seen_;
  // A histogram for each channel and sign, whose bins are the leading bits of a float.
  std::vector<float> counts_;
  int first_bin_ = -1;
  Floats kept_;  // some whole pixels
};

}  // namespace convc::quantizer
