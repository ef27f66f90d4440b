// Rounds weights to bytes so that the layer's results change least, and not the weights themselves.
//
// A row's error e changes its result by e·x, whose mean the bias takes back, and whose variance is
// eᵀCe for the covariance C of the inputs. With C = (I + A) D (I + A)ᵀ and A strictly upper
// triangular, adding A's share of the earlier errors to each weight before rounding it leaves only
// Σ D·(rounding)². Neighbouring pixels are alike, so that is far less.
#pragma once

#include "tools/quantizer/numerics/ranges.h"

namespace convc::quantizer {

// Along one axis. A product has none.
struct Window {
  std::int64_t taps = 1, stride = 1, dilation = 1, before = 0, after = 0;
};

struct ByteWeights {
  std::vector<std::int8_t> steps{};  // in the order of Weights::values
  Floats scales{};
  Floats bias{};     // corrected for the mean error, and empty only for a table
  double noise = 0;  // the variance that it adds to the results

  // The error of each weight, as the input without its factors meets it.
  [[nodiscard]] Floats errors(const Weights& weights, const Grid& grid) const;
};

// Of the inputs that one row of a layer meets.
class Moments {
 public:
  // `samples` is how many tensors will be added. A transposed layer has no windows, and a pixel of
  // its result meets this share of its taps.
  Moments(const Weights& weights, std::vector<Window> windows, double share_of_taps, int samples);

  // The layer's input in F32, with its channels last.
  void add(const Array& tensor);
  // Once all have been added.
  void finish();

  // For an input on this grid.
  [[nodiscard]] ByteWeights rounded(const Grid& grid, bool feeds_errors_on) const;

 private:
  // Columns whose covariance is kept. Whole matrices would take minutes for a large model.
  struct Block {
    std::int64_t first = 0, size = 0;  // among the columns of all groups
    Floats products{};                 // and after finish(), A with D on its diagonal
  };

  [[nodiscard]] Floats patches_of(const Array& tensor);

  const Weights& weights_;
  std::vector<Window> windows_;
  double share_of_taps_;
  int samples_, added_ = 0;
  double patches_ = 0;
  Floats pivot_;  // near the mean, and subtracted so that F32 keeps the variance's digits
  std::vector<double> means_;
  std::vector<Block> blocks_;
};

// For weights whose inputs are not known.
ByteWeights nearest_bytes(const Weights& weights);

// The bias that also takes back the mean error of the input's own rounding.
Floats without_drift(const Weights& weights, Floats bias, const Grid& grid, double share_of_taps);

}  // namespace convc::quantizer
