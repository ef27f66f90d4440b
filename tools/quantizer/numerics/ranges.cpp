#include "tools/quantizer/numerics/ranges.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <utility>

namespace convc::quantizer {
namespace {

// Eight bins to an octave, from 2^-16 to 2^8 times the first tensor's largest magnitude.
constexpr int kBinShift = 20, kBins = 192, kBinsBelow = 128;
constexpr std::int64_t kKeptPixels = 768;
constexpr float kLeastScale = 1e-18F, kLargestFactor = 1024;

// What is clipped is a tensor's strongest signal. So it harms more than noise of the same power,
// and a range keeps at least this share of what was seen.
constexpr double kClippingWorth = 2, kLeastShare = 0.7;
// Where no pool follows, a peak that only some samples have may be all of the answer, as a
// detector's find is. The range then keeps this many of its spreads more.
constexpr double kPeakSpreads = 3;
// The share of new data that is taken to reach the expected extremes.
constexpr double kShareOfLarger = 0.1;
// Factors cost other runtimes a step, so they must leave at most this share of the noise.
constexpr double kWorthEqualising = 0.8;

// A channel's range grows by the spread of its own extremes, and by this many typical spreads. With
// fewer, pictures of new kinds of things were clipped, and did worse than without factors.
constexpr double kTypicalSpreads = 2.5;
// One that matters little gets a range with at least this share of a typical channel's effect.
constexpr double kLeastEffect = 0.3;
// A tensor's range grows by its spread, and by more where it has about as few pixels as this.
constexpr double kFewPixels = 400, kMostGrowth = 3;

int bin_of(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return static_cast<int>((bits & 0x7fffffff) >> kBinShift);
}

float middle_of(int bin) {
  const std::uint32_t bits = (2 * static_cast<std::uint32_t>(bin) + 1) << (kBinShift - 1);
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

float width_of(const Floats& lowest, const Floats& highest) {
  return std::max(*std::max_element(highest.begin(), highest.end()) -
                      *std::min_element(lowest.begin(), lowest.end()),
                  kLeastScale);
}

// How much of each input's noise reaches the results.
std::vector<double> importance_for(const std::vector<const Weights*>& readers) {
  std::vector<double> importance(readers[0]->inputs());
  for (const Weights* w : readers) {
    std::vector<double> columns(w->groups * w->columns);
    for (std::int64_t row = 0; row < w->groups * w->rows; ++row) {
      const float* values = &w->values[row * w->columns];
      double* sums = &columns[row / w->rows * w->columns];
      for (std::int64_t i = 0; i < w->columns; ++i) sums[i] += double{values[i]} * values[i];
    }
    for (std::size_t i = 0; i < columns.size(); ++i) importance[i / w->column_taps] += columns[i];
  }
  return importance;
}

// Each channel's step is between the widest channel's and its own, as `evenness` goes from 0 to 1.
Grid covering_grid(const Floats& lowest, const Floats& highest, int zero_point, double evenness,
                   float share) {
  Floats steps(lowest.size());
  for (std::size_t c = 0; c < steps.size(); ++c) {
    steps[c] =
        std::max({highest[c] / std::max(255.0F - static_cast<float>(zero_point), 1e-3F),
                  -lowest[c] / std::max(static_cast<float>(zero_point), 1e-3F), kLeastScale});
  }
  const float widest = *std::max_element(steps.begin(), steps.end());
  Grid grid{widest * share, zero_point};
  for (std::size_t c = 0; evenness > 0 && c < steps.size(); ++c) {
    const float factor = share * std::pow(widest / steps[c], static_cast<float>(evenness));
    grid.factors.push_back(std::clamp(factor, 1.0F, kLargestFactor));
  }
  return grid;
}

int best_zero_point(const Floats& lowest, const Floats& highest, double evenness,
                    const std::vector<double>& importance) {
  if (*std::min_element(lowest.begin(), lowest.end()) == 0) return 0;
  std::pair<double, int> best{HUGE_VAL, 128};
  for (int zero_point = 1; zero_point <= 255; ++zero_point) {
    const Grid grid = covering_grid(lowest, highest, zero_point, evenness, 1);
    double noise = 0;
    for (std::size_t c = 0; c < importance.size(); ++c) {
      const double step = grid.scale / grid.factor(static_cast<std::int64_t>(c));
      noise += (importance[c] + 1e-30) * step * step;
    }
    best = std::min(best, {noise, zero_point});
  }
  return best.second;
}

}  // namespace

Distribution::Distribution(std::int64_t channels, int samples)
    : channels_(channels),
      samples_(samples),
      seen_{Floats(channels), Floats(channels)},
      counts_(channels * 2 * kBins) {}

void Distribution::add(const Array& tensor) {
  const auto* values = reinterpret_cast<const float*>(tensor.bytes.data());
  const std::int64_t pixels = tensor.count() / channels_;
  Extremes& own = of_samples_.emplace_back(Extremes{Floats(channels_), Floats(channels_)});
  for (const float* pixel = values; pixel != values + pixels * channels_; pixel += channels_) {
    for (std::int64_t c = 0; c < channels_; ++c) {
      own.lowest[c] = std::min(own.lowest[c], pixel[c]);
      own.highest[c] = std::max(own.highest[c], pixel[c]);
    }
  }
  float largest = 0;
  for (std::int64_t c = 0; c < channels_; ++c) {
    seen_.lowest[c] = std::min(seen_.lowest[c], own.lowest[c]);
    seen_.highest[c] = std::max(seen_.highest[c], own.highest[c]);
    largest = std::max({largest, -own.lowest[c], own.highest[c]});
  }
  // After faint samples the bins move up, and the lowest of them merge.
  if (const int needed = std::max(bin_of(largest) - kBinsBelow, 0);
      first_bin_ < 0 || needed - first_bin_ >= kBins - kBinsBelow) {
    for (std::size_t i = 0; i < counts_.size(); ++i) {
      const int bin = static_cast<int>(i % kBins);
      counts_[i - std::min(bin, needed - first_bin_)] += std::exchange(counts_[i], 0.0F);
    }
    first_bin_ = needed;
  }
  // Whole numbers of one tensor are counted exactly.
  std::vector<std::uint32_t> counts(counts_.size());
  for (const float* pixel = values; pixel != values + pixels * channels_; pixel += channels_) {
    for (std::int64_t c = 0; c < channels_; ++c) {
      const int bin = std::max(bin_of(pixel[c]) - first_bin_, 0);
      ++counts[(2 * c + (pixel[c] < 0 ? 1 : 0)) * kBins + bin];
    }
  }
  for (std::size_t i = 0; i < counts.size(); ++i) counts_[i] += static_cast<float>(counts[i]);
  pixels_ += static_cast<double>(pixels);

  std::minstd_rand random(of_samples_.size());
  const std::int64_t wanted = (kKeptPixels + samples_ - 1) / samples_;
  for (std::int64_t i = 0; i < std::min(wanted, pixels); ++i) {
    const float* pixel = values + (pixels <= wanted ? i : random() % pixels) * channels_;
    kept_.insert(kept_.end(), pixel, pixel + channels_);
  }
}

// With room for data that calibration has not seen. That grows with how much the samples differ: a
// channel's own extremes, and those of all channels, since the next sample may rouse any of them.
Distribution::Extremes Distribution::expected_extremes(const std::vector<double>& importance,
                                                       double evenness) const {
  Extremes all = seen_;
  for (Floats Extremes::*side : {&Extremes::lowest, &Extremes::highest}) {
    // How far the farthest of some extremes is beyond their upper quartile.
    const auto spread = [](Floats magnitudes) {
      std::sort(magnitudes.begin(), magnitudes.end(), std::greater<>());
      return magnitudes[0] - magnitudes[(magnitudes.size() + 2) / 4];
    };
    Floats widest(of_samples_.size()), own(of_samples_.size()), spreads;
    double pooled = 0, effect = 0;
    for (std::int64_t c = 0; c < channels_; ++c) {
      for (std::size_t i = 0; i < own.size(); ++i) {
        own[i] = std::abs((of_samples_[i].*side)[c]);
        widest[i] = std::max(widest[i], own[i]);
      }
      pooled += std::pow(spreads.emplace_back(spread(own)), 2) / static_cast<double>(channels_);
      effect += importance[c] * std::pow((seen_.*side)[c], 2) / static_cast<double>(channels_);
    }
    const double seen = *std::max_element(widest.begin(), widest.end());
    const double margin = 1 + kFewPixels / std::max(pixels_, 1.0);
    const double limit = std::min(seen + margin * spread(widest), kMostGrowth * seen);
    for (std::int64_t c = 0; c < channels_; ++c) {
      const double wanted =
          std::abs((seen_.*side)[c]) + spreads[c] + kTypicalSpreads * std::sqrt(pooled);
      const double cheap = evenness * kLeastEffect * std::sqrt(effect / (importance[c] + 1e-30));
      const auto magnitude = static_cast<float>(std::min(std::hypot(wanted, cheap), limit));
      (all.*side)[c] = side == &Extremes::lowest ? -magnitude : magnitude;
    }
  }
  return all;
}

double Distribution::input_noise(const Grid& grid, const std::vector<double>& importance,
                                 double growth) const {
  Floats middles(kBins);
  for (int bin = 1; bin < kBins; ++bin) middles[bin] = middle_of(first_bin_ + bin);
  double noise = 0;
  for (std::int64_t c = 0; c < channels_; ++c) {
    const double step = grid.scale / grid.factor(c);
    for (const int sign : {0, 1}) {
      const double limit = step * (sign == 0 ? 255 - grid.zero_point : grid.zero_point);
      const float extreme = sign == 0 ? seen_.highest[c] : -seen_.lowest[c];
      const float* counts = &counts_[(2 * c + sign) * kBins];
      double sum = 0;
      for (int bin = 1; bin < kBins && middles[bin - 1] < extreme; ++bin) {
        const double value = std::min(middles[bin], extreme), excess = std::max(value - limit, 0.0);
        const double rounding = value < step / 2 ? value * value : step * step / 12;
        const double grown = std::max(value * growth - limit, 0.0);
        sum += counts[bin] *
               (rounding + kClippingWorth * (excess * excess + kShareOfLarger * grown * grown));
      }
      noise += importance[c] * sum;
    }
  }
  return noise / std::max(pixels_, 1.0);
}

double Distribution::weight_noise(const Grid& grid, const Weights& w) const {
  const double pixels = std::max(static_cast<double>(kept_.size()) / channels_, 1.0);
  std::vector<double> sums(channels_), squares(channels_), power(w.groups);
  for (std::size_t first = 0; first < kept_.size(); first += channels_) {
    for (std::int64_t c = 0; c < channels_; ++c) {
      sums[c] += kept_[first + c];
      squares[c] += double{kept_[first + c]} * kept_[first + c];
    }
  }
  Floats inverses(w.groups * w.columns);
  for (std::int64_t i = 0; i < w.groups * w.columns; ++i) {
    const std::int64_t c = i / w.column_taps;
    const double variance = squares[c] / pixels - std::pow(sums[c] / pixels, 2);
    power[i / w.columns] += variance * grid.factor(c) * grid.factor(c);
    inverses[i] = 1 / grid.factor(c);
  }
  double noise = 0;
  for (std::int64_t row = 0; row < w.groups * w.rows; ++row) {
    const float *values = &w.values[row * w.columns], *by = &inverses[row / w.rows * w.columns];
    float largest = 0;
    for (std::int64_t i = 0; i < w.columns; ++i)
      largest = std::max(largest, std::abs(values[i] * by[i]));
    noise += std::pow(largest / 127.0, 2) / 12 * power[row / w.rows];
  }
  return noise;
}

Floats Distribution::drift(const Grid& grid) const {
  constexpr double kLeastPixels = 32, kDeviations = 4;
  const double pixels = static_cast<double>(kept_.size()) / channels_;
  Floats drift(channels_);
  for (std::int64_t c = 0; pixels >= kLeastPixels && c < channels_; ++c) {
    const double step = grid.scale / grid.factor(c);
    double sum = 0, squares = 0;
    for (std::size_t i = c; i < kept_.size(); i += channels_) {
      const double steps =
          std::clamp<double>(std::rint(kept_[i] / step), -grid.zero_point, 255 - grid.zero_point);
      sum += steps * step - kept_[i];
      squares += std::pow(steps * step - kept_[i], 2);
    }
    if (sum * sum > kDeviations * kDeviations * (squares - sum * sum / pixels))
      drift[c] = static_cast<float>(sum / pixels);
  }
  return drift;
}

Grid Distribution::best_grid(const std::vector<const Weights*>& readers, bool equalises,
                             bool is_pooled) const {
  if (width_of(seen_.lowest, seen_.highest) <= kLeastScale)
    return {1, 128, {}, Floats(channels_), true, true};
  const std::vector<double> importance = importance_for(readers);
  Grid best;
  double least = HUGE_VAL;
  for (const double evenness : {0.0, 0.5, 0.75, 1.0}) {
    if (evenness > 0 && !equalises) break;
    const auto [lowest, highest] = expected_extremes(importance, evenness);
    const double growth = width_of(lowest, highest) / width_of(seen_.lowest, seen_.highest);
    const int covering = best_zero_point(lowest, highest, evenness, importance);
    Grid own = covering_grid(lowest, highest, covering, evenness, 1);
    double noise = input_noise(own, importance, growth);
    // Narrows the range while that lessens the error: at both ends, or only at the upper one.
    const bool has_peaks = !is_pooled && pixels_ > samples_;
    const double least_share = kLeastShare + (has_peaks ? kPeakSpreads * (growth - 1) : 0);
    bool has_gained = true;
    for (float share = 0.9F; has_gained && share * growth >= least_share; share *= 0.9F) {
      has_gained = false;
      Grid narrower = covering_grid(lowest, highest, covering, evenness, share);
      const auto raised = static_cast<int>(std::ceil(static_cast<float>(covering) / share));
      for (const int zero_point : {covering, std::min(raised, 255)}) {
        narrower.zero_point = zero_point;
        const double other = input_noise(narrower, importance, growth);
        if (other >= noise) continue;
        own = narrower;
        noise = other;
        has_gained = true;
      }
    }
    for (const Weights* weights : readers) noise += weight_noise(own, *weights);
    if (evenness == 0) noise *= kWorthEqualising;
    if (evenness > 0 && !(noise < least)) continue;
    best = own;
    least = noise;
  }
  best.drift = drift(best);
  best.is_doubtful = pixels_ < kFewPixels;
  return best;
}

}  // namespace convc::quantizer
