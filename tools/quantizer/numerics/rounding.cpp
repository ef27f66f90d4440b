#include "tools/quantizer/numerics/rounding.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace convc::quantizer {
namespace {

constexpr std::int64_t kLargestBlock = 256, kPatches = 2048;
constexpr float kLeastWeightScale = 1e-18F;
// A bias is stored in steps of the sum, and must leave that room in int32.
constexpr float kMostBiasSteps = 0x1p29F;

float nearest_step(float steps) {
  constexpr float kDropsFraction = 0x1.8p23F;
  return std::clamp(steps, -127.0F, 127.0F) + kDropsFraction - kDropsFraction;
}

// For each column of all groups.
Floats column_factors(const Weights& w, const Grid& grid) {
  Floats factors(w.groups * w.columns);
  for (std::int64_t i = 0; i < w.groups * w.columns; ++i)
    factors[i] = grid.factor(i / w.column_taps);
  return factors;
}

Floats scales_for(const Weights& w, const Floats& factors) {
  Floats scales(w.scales(), kLeastWeightScale);
  for (std::int64_t row = 0; row < w.groups * w.rows; ++row) {
    const float *values = &w.values[row * w.columns], *by = &factors[row / w.rows * w.columns];
    float largest = 0;
    for (std::int64_t i = 0; i < w.columns; ++i)
      largest = std::max(largest, std::abs(values[i] / by[i]));
    scales[w.scale_of(row)] = std::max(scales[w.scale_of(row)], largest / 127);
  }
  return scales;
}

// Only the lower triangle. Four patches at a time, so that the sums are stored less often.
void add_products(const float* patches, std::int64_t count, std::int64_t stride, std::int64_t size,
                  float* sums) {
  for (std::int64_t i = 0; i < size; ++i) {
    float* __restrict row = sums + i * size;
    for (const float* a = patches; a < patches + count * stride; a += 4 * stride) {
      const float *b = a + stride, *c = b + stride, *d = c + stride;
      const float ai = a[i], bi = b[i], ci = c[i], di = d[i];
      for (std::int64_t j = 0; j <= i; ++j) row[j] += ai * a[j] + bi * b[j] + ci * c[j] + di * d[j];
    }
  }
}

// From a covariance's lower triangle to A above the diagonal and D on it.
Floats factored(std::vector<double> lower, std::int64_t size) {
  Floats result(size * size);
  for (std::int64_t j = size; j-- > 0;) {
    const double* __restrict last = &lower[j * size];
    if (!(last[j] > 0)) continue;
    result[j * size + j] = static_cast<float>(last[j]);
    for (std::int64_t k = 0; k < j; ++k) {
      const double share = last[k] / last[j];
      result[k * size + j] = static_cast<float>(share);
      double* __restrict row = &lower[k * size];
      for (std::int64_t l = 0; l <= k; ++l) row[l] -= share * last[l];
    }
  }
  const bool is_sound =
      std::all_of(result.begin(), result.end(), [](float each) { return std::isfinite(each); });
  return is_sound ? result : Floats(size * size);
}

}  // namespace

Floats ByteWeights::errors(const Weights& w, const Grid& grid) const {
  const Floats factors = column_factors(w, grid);
  Floats errors(w.values.size());
  for (std::int64_t row = 0; row < w.groups * w.rows; ++row) {
    const float scale = scales[w.scale_of(row)], *by = &factors[row / w.rows * w.columns];
    for (std::int64_t i = 0, at = row * w.columns; i < w.columns; ++i, ++at)
      errors[at] = static_cast<float>(steps[at]) * scale * by[i] - w.values[at];
  }
  return errors;
}

Moments::Moments(const Weights& weights, std::vector<Window> windows, double share_of_taps,
                 int samples)
    : weights_(weights),
      windows_(std::move(windows)),
      share_of_taps_(share_of_taps),
      samples_(samples),
      means_(weights.groups * weights.columns) {
  const std::int64_t columns = weights.columns, taps = weights.column_taps;
  const std::int64_t most = taps > kLargestBlock ? kLargestBlock : kLargestBlock / taps * taps;
  for (std::int64_t group = 0; group < weights.groups; ++group) {
    for (std::int64_t first = 0; first < columns; first += most) {
      const std::int64_t size = std::min(most, columns - first);
      blocks_.push_back({group * columns + first, size, Floats(size * size)});
    }
  }
}

// At random places, or at all of them if they are few.
Floats Moments::patches_of(const Array& tensor) {
  const std::int64_t channels = weights_.inputs(), taps = weights_.column_taps;
  const auto* values = reinterpret_cast<const float*>(tensor.bytes.data());
  const auto axes = static_cast<std::int64_t>(windows_.size());
  const std::int64_t* sizes = tensor.sizes.data() + tensor.sizes.size() - 1 - axes;
  if (tensor.count() == 0) return {};
  Sizes results(axes);
  std::int64_t places = tensor.count() / channels;
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const Window& w = windows_[axis];
    const std::int64_t slack = sizes[axis] + w.before + w.after - (w.taps - 1) * w.dilation - 1;
    results[axis] = std::max<std::int64_t>(slack, 0) / w.stride + 1;
    places = places / sizes[axis] * results[axis];
  }
  const std::int64_t count = std::min((kPatches + samples_ - 1) / samples_, places);
  Floats patches(count * channels * taps);
  std::minstd_rand random(++added_);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t place = count == places ? i : static_cast<std::int64_t>(random()) % places;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      std::int64_t offset = 0, stride = channels, outer_place = place, outer_tap = tap;
      bool is_inside = true;
      for (std::int64_t axis = axes; axis-- > 0;) {
        const Window& w = windows_[axis];
        const std::int64_t position =
            outer_place % results[axis] * w.stride + outer_tap % w.taps * w.dilation - w.before;
        is_inside = is_inside && position >= 0 && position < sizes[axis];
        offset += position * stride;
        stride *= sizes[axis];
        outer_place /= results[axis];
        outer_tap /= w.taps;
      }
      for (std::int64_t c = 0; is_inside && c < channels; ++c)
        patches[(i * channels + c) * taps + tap] = values[outer_place * stride + offset + c];
    }
  }
  return patches;
}

void Moments::add(const Array& tensor) {
  Floats patches = patches_of(tensor);
  const auto columns = static_cast<std::int64_t>(means_.size());
  const auto count = static_cast<std::int64_t>(patches.size()) / columns;
  if (count == 0) return;
  if (pivot_.empty()) {
    pivot_.resize(columns);
    for (std::size_t i = 0; i < patches.size(); ++i)
      pivot_[i % columns] += patches[i] / static_cast<float>(count);
  }
  for (std::int64_t first = 0; first < count * columns; first += columns) {
    for (std::int64_t i = 0; i < columns; ++i) means_[i] += patches[first + i] -= pivot_[i];
  }
  patches_ += static_cast<double>(count);
  patches.resize((count + 3) / 4 * 4 * columns);
  for (Block& block : blocks_) {
    Floats own(patches.size() / columns * block.size);
    for (std::int64_t i = 0; i < count; ++i)
      std::copy_n(&patches[i * columns + block.first], block.size, &own[i * block.size]);
    add_products(own.data(), count, block.size, block.size, block.products.data());
  }
}

void Moments::finish() {
  const double patches = std::max(patches_, 1.0);
  pivot_.resize(means_.size());
  for (double& mean : means_) mean /= patches;
  // One bias cannot take back the mean error of each phase of a transposed layer.
  const double counts_mean = share_of_taps_ < 1 ? 1 : 0;
  for (Block& block : blocks_) {
    const std::int64_t size = block.size;
    const double* means = &means_[block.first];
    const float* pivots = &pivot_[block.first];
    std::vector<double> lower(size * size);
    double typical = 0;
    for (std::int64_t i = 0; i < size; ++i) {
      for (std::int64_t j = 0; j <= i; ++j) {
        lower[i * size + j] = block.products[i * size + j] / patches - means[i] * means[j] +
                              counts_mean * (means[i] + pivots[i]) * (means[j] + pivots[j]);
      }
      typical += std::abs(lower[i * size + i]) / static_cast<double>(size);
    }
    // Few patches show correlations that are only chance.
    const double doubt = 0.03 + 0.5 * std::min(static_cast<double>(size) / patches, 2.0);
    for (std::int64_t i = 0; i < size; ++i)
      lower[i * size + i] = std::abs(lower[i * size + i]) * (1 + doubt) + 0.1 * doubt * typical;
    block.products = factored(std::move(lower), size);
  }
  for (std::size_t i = 0; i < means_.size(); ++i) means_[i] += pivot_[i];
}

ByteWeights Moments::rounded(const Grid& grid, bool feeds_errors_on) const {
  const Weights& w = weights_;
  const Floats factors = column_factors(w, grid);
  ByteWeights result{std::vector<std::int8_t>(w.values.size()), scales_for(w, factors), w.bias};
  result.bias.resize(w.outputs());
  for (std::int64_t i = 0; feeds_errors_on && i < w.outputs(); ++i) {
    float& scale = result.scales[i % w.scales()];
    scale = std::max(scale, std::abs(result.bias[i]) / (grid.scale * kMostBiasSteps));
  }
  Floats wanted;
  for (const Block& block : blocks_) {
    const std::int64_t size = block.size, first_row = block.first / w.columns * w.rows;
    for (std::int64_t row = first_row; row < first_row + w.rows; ++row) {
      const std::int64_t first = row * w.columns + block.first % w.columns;
      const float scale = result.scales[w.scale_of(row)];
      wanted.assign(&w.values[first], &w.values[first] + size);
      double shift = 0;
      for (std::int64_t j = 0; j < size; ++j) {
        const float step = scale * factors[block.first + j], steps = nearest_step(wanted[j] / step);
        const float error = w.values[first + j] - steps * step, left = wanted[j] - steps * step;
        const float* __restrict shares = &block.products[j * size];
        result.steps[first + j] = static_cast<std::int8_t>(steps);
        result.noise += double{shares[j]} * left * left;
        shift += error * means_[block.first + j];
        if (!feeds_errors_on) continue;
        float* __restrict later = wanted.data();
        for (std::int64_t k = j + 1; k < size; ++k) later[k] += error * shares[k];
      }
      result.bias[w.output_of(row)] += static_cast<float>(shift * share_of_taps_);
    }
  }
  return result;
}

ByteWeights nearest_bytes(const Weights& w) {
  ByteWeights result{std::vector<std::int8_t>(w.values.size()),
                     scales_for(w, column_factors(w, {}))};
  for (std::int64_t row = 0; row < w.groups * w.rows; ++row) {
    const float scale = result.scales[w.scale_of(row)];
    for (std::int64_t i = row * w.columns; i < (row + 1) * w.columns; ++i)
      result.steps[i] = static_cast<std::int8_t>(nearest_step(w.values[i] / scale));
  }
  return result;
}

Floats without_drift(const Weights& w, Floats bias, const Grid& grid, double share_of_taps) {
  Floats drift(w.groups * w.columns);
  for (std::size_t i = 0; i < drift.size(); ++i) drift[i] = grid.drift[i / w.column_taps];
  for (std::int64_t row = 0; row < w.groups * w.rows; ++row) {
    const float *values = &w.values[row * w.columns], *by = &drift[row / w.rows * w.columns];
    double shift = 0;
    for (std::int64_t i = 0; i < w.columns; ++i) shift += values[i] * by[i];
    bias[w.output_of(row)] -= static_cast<float>(shift * share_of_taps);
  }
  return bias;
}

}  // namespace convc::quantizer
