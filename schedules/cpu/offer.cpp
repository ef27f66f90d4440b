// The Formats that a CPU offers.
#include <algorithm>
#include <utility>

#include "generators/conv/geometry.h"
#include "generators/conv/winograd_matrices.h"
#include "schedules/cpu/cpu_schedule.h"
#include "schedules/formats.h"

namespace convc {
namespace {

// A panel's weights for one step must leave most registers to the sums.
constexpr int kMaxVectors = 4;
// Unless the tile is one pixel, whose weights go from memory straight into the multiplications.
constexpr int kMaxVectorsOfOnePixel = 12;
// Where vectors run across pixels, each weight is broadcast and needs a register only briefly.
constexpr int kMaxBroadcastWeights = 14;
// Fewer stay in the second-level cache, so nothing is gained by transforming them at run time.
constexpr double kManyWeightBytes = 1 << 20;
constexpr int kCacheLine = 64;
// With 64 terms, moving sums to F32 costs about a tenth of the time, and errors stay near 1e-3.
constexpr int kHalfInterval = 64;
// An F32 model has a tighter bound.
constexpr int kHalfIntervalOfF32 = 32;
// In pairs. Longer runs would save under 2% of the time, and their errors grow with their root.
constexpr int kScaledInterval = 128;
constexpr int kFewestScaledInputs = 8;

std::vector<Format> float_formats(const Cpu& cpu, const Problem& problem, const Format& plain) {
  if (problem.precision != Precision::Fast) return {plain};
  Format fast = plain;
  if (cpu.has_half_arithmetic) {
    fast.arithmetic = Arithmetic::F16;
    fast.lanes *= 2;
    fast.sum_interval = problem.dtype == DType::F16 ? kHalfInterval : kHalfIntervalOfF32;
    if (problem.dtype == DType::F16) return {fast};
  } else if (cpu.int16_dot > 1) {
    fast.arithmetic = Arithmetic::ScaledS16;
    fast.dot = cpu.int16_dot;
    fast.sum_interval = kScaledInterval;
  }
  if (!scales_inputs(problem, fast) || problem.group_inputs() < kFewestScaledInputs) return {plain};
  return {plain, fast};
}

// One vector of each arithmetic that suits the problem.
std::vector<Format> base_formats(const Cpu& cpu, const Problem& problem) {
  Format format;
  format.lanes = cpu.float_lanes();
  if (!is_quantized(problem.dtype)) return float_formats(cpu, problem, format);

  // F32 holds 8-bit products exactly, and is quickest where there are hardly any pairs of them to
  // sum.
  std::vector<Format> formats;
  if (problem.group_inputs() == 1 || problem.group_inputs() == 3 || problem.groups > 1)
    formats.push_back(format);
  format.arithmetic = Arithmetic::S16;
  format.dot = cpu.int16_dot;
  formats.push_back(format);
  if (cpu.multiplies_by_lane) formats.back().lanes *= 2;  // a whole register of 16-bit weights
  if (cpu.byte_dot && weights_fit_bytes(problem)) {
    format.arithmetic = *cpu.byte_dot;
    format.dot = 4;
    formats.push_back(format);
    format.dot = 8;
    if (cpu.has_byte_matrix && problem.layout == Layout::NHWC) formats.push_back(format);
  }
  return formats;
}

// Each panel width that wastes few columns.
void add_panel_widths(const Problem& problem, Format format, std::vector<Format>& formats) {
  format.vectors = 1;
  if (!format_fault(problem, format).empty()) return;
  const int needed = Geometry(problem, format).panels;
  int widest = format.parts > 1 ? 2 * kMaxVectors - 1 : kMaxVectors;
  // Lanes of different groups share no loads, so a panel need only cover a cache line.
  if (format.across_groups) widest = std::max(kCacheLine / (format.lanes * 4), 1);
  if (format.lanes * format.parts == 1) widest = kMaxBroadcastWeights;
  // Five vectors waste no columns on the many layers that have 40 or 80 of them.
  if (widest == kMaxVectors && needed % 5 == 0 && needed % 4 != 0 &&
      format.arithmetic == Arithmetic::F32 && format.algorithm == Algorithm::Direct &&
      !format.across_groups)
    widest = 5;
  if (format.skips_zeros) std::tie(format.vectors, widest) = std::pair(4, kMaxVectorsOfOnePixel);
  for (; format.vectors <= std::min(widest, needed); ++format.vectors) {
    const Geometry g(problem, format);
    if (g.fits() && g.panels * format.vectors <= needed * 1.15) formats.push_back(format);
  }
}

void add_direct_formats(const Problem& problem, const Format& base, std::vector<Format>& formats) {
  const AxisMap rows = map_axis(problem, problem.height, false);
  const int phases = rows.phases * map_axis(problem, problem.width, false).phases;
  const bool fills_lanes = problem.group_outputs() % base.lanes == 0;
  // Each part of an F16 sum is widened on its own, which costs more than a few idle lanes.
  const bool needs_no_parts =
      fills_lanes || (base.arithmetic == Arithmetic::F16 && problem.group_outputs() > base.lanes);
  std::vector<Format> kinds;
  if (problem.groups > 1 && !fills_lanes) {
    Format format = base;
    format.across_groups = true;
    if (base.dot == 1) kinds.push_back(format);
  }
  for (Format format = base; format.lanes >= 1; format.lanes /= 2, format.parts *= 2) {
    if (format.parts > 1 &&
        (needs_no_parts || base.dot > 4 || format.parts * base.dot > problem.group_inputs()))
      break;
    kinds.push_back(format);
    if (phases > 1 && (!fills_lanes || rows.taps == 1 || format.parts == 1)) {
      kinds.push_back(format);
      kinds.back().fold_phases = true;
    }
  }
  if (problem.layout == Layout::NCHW && base.dot == 1) {
    Format format = base;
    format.lanes = 1;
    kinds.push_back(format);
    format.fold_phases = true;
    if (phases > 1) kinds.push_back(format);
  }
  for (Format& format : kinds) {
    // Shorter sums round less.
    for (const int interval : {256, 64, 16}) {
      if (problem.max_error > 0 && format_fault(problem, format).empty() &&
          likely_error(problem, format) > problem.max_error)
        format.sum_interval = interval;
    }
    add_panel_widths(problem, format, formats);
  }
}

void add_formats_that_skip_zeros(const Problem& problem, Format base,
                                 std::vector<Format>& formats) {
  base.skips_zeros = true;
  int last = 0;
  for (const int interval : {64, 48, 32}) {
    base.sum_interval = std::min(interval, problem.group_inputs());
    const int steps = Geometry(problem, base).run_steps;
    if (std::exchange(last, steps) != steps) add_panel_widths(problem, base, formats);
  }
}

// One partial sum's weights are transformed at a time, and must fit the first-level cache.
void add_formats_that_pack_taps(const Problem& problem, Format base, int max_points,
                                std::vector<Format>& formats) {
  base.packs_taps = true;
  for (const int interval : {8, 16, 32}) {
    base.sum_interval = interval;
    for (const Format& format : winograd_formats(problem, base, max_points)) {
      const Geometry g(problem, format);
      const double transformed_bytes =
          4 * g.weight_count() * g.points() / format.taps_width / format.taps_height;
      if (format.tile_width > 2 && transformed_bytes >= kManyWeightBytes)
        add_panel_widths(problem, format, formats);
    }
  }
}

// Integer sums are exact, so only the runs must stay as they are.
Format without_pairs(const Cpu& cpu, const Problem& problem, const Format& paired) {
  const Geometry wanted(problem, paired);
  Format single = paired;
  single.dot = 1;
  single.sum_interval = wanted.run_channels();
  if (cpu.multiplies_by_lane) single.lanes *= 2;
  const Geometry g(problem, single);
  return g.runs == wanted.runs && g.run_channels() == wanted.run_channels() ? single : paired;
}

}  // namespace

CpuSchedule::CpuSchedule(Cpu cpu) : cpu_(std::move(cpu)) {
  cpu_.platform.merges_pixels = true;
}

bool CpuSchedule::applies(const Problem& problem) const {
  if (!cpu_.only_for_integers) return true;
  // A depthwise layer has no neighbouring inputs to sum.
  if (problem.group_inputs() == 1 && problem.groups > 1) return false;
  return is_quantized(problem.dtype) ||
         (problem.precision == Precision::Fast && cpu_.int16_dot > 1);
}

bool CpuSchedule::supports(const Format& format) const {
  return !format.flat_pixels && !(cpu_.is_source && sums_may_wrap(format)) &&
         (!format.skips_zeros || cpu_.can_skip_zeros) &&
         (format.arithmetic != Arithmetic::F16 || cpu_.has_half_arithmetic) &&
         (format.arithmetic != Arithmetic::ScaledS16 || cpu_.int16_dot > 1 ||
          format.fixed_rounding) &&
         format.lanes * format.parts <= 64 && format.vectors <= 16 &&
         format.dot <= (cpu_.has_byte_matrix ? 8 : 4);
}

Offer CpuSchedule::offer(const Problem& problem) const {
  Offer offer{{}, why_not_winograd(problem)};
  std::vector<Format> winograd;
  for (const Format& base : base_formats(cpu_, problem)) {
    add_direct_formats(problem, base, offer.formats);
    if (cpu_.can_skip_zeros && problem.input_zeros > 0)
      add_formats_that_skip_zeros(problem, base, offer.formats);
    if (!offer.no_winograd.empty()) continue;
    // A transform's inputs and outputs should fit the registers together, which matters less where
    // there is only one transform.
    const bool is_line = problem.height.kernel == 1 || problem.width.kernel == 1;
    int max_points = cpu_.registers < 32 && !is_line ? 10 : kMaxWinogradPoints;
    if (cpu_.is_source) max_points = 8;
    for (const Format& format : winograd_formats(problem, base, max_points, !cpu_.is_source)) {
      add_panel_widths(problem, format, winograd);
    }
    add_formats_that_pack_taps(problem, base, max_points, winograd);
    if (problem.layout != Layout::NCHW || map_axis(problem, problem.width, true).stride > 1)
      continue;
    Format across_pixels = base;
    across_pixels.lanes = 1;
    for (const Format& format : winograd_formats(problem, across_pixels, max_points)) {
      if (spans_pixels(problem, format)) add_panel_widths(problem, format, winograd);
    }
  }
  if (winograd.empty() && offer.no_winograd.empty()) {
    offer.no_winograd = is_quantized(problem.dtype)
                            ? "its integer sums could overflow int32"
                            : "no transform stays within the error bound and the size limit";
  }
  offer.formats.insert(offer.formats.end(), winograd.begin(), winograd.end());
  return offer;
}

// What fills a vector changes no sum, unless it is the sum's own parts.
std::vector<Format> CpuSchedule::offer_alike(const Problem& problem, const Format& other) const {
  Format plain = other;
  plain.fixed_rounding = true;
  plain.across_groups = plain.skips_zeros = false;
  plain.lanes = std::max(cpu_.float_lanes() / plain.parts, 1);
  if (plain.dot > cpu_.int16_dot) plain = without_pairs(cpu_, problem, plain);
  std::vector<Format> formats;
  add_panel_widths(problem, plain, formats);
  if (plain.parts > 1 || plain.arithmetic != Arithmetic::F32) return formats;
  const auto add_changed = [&](const auto& change) {
    Format format = plain;
    change(format);
    add_panel_widths(problem, format, formats);
  };
  const bool is_direct = plain.algorithm == Algorithm::Direct;
  if (is_direct && problem.groups > 1 && problem.group_outputs() % plain.lanes != 0)
    add_changed([](Format& format) { format.across_groups = true; });
  if (other.skips_zeros && cpu_.can_skip_zeros)
    add_changed([](Format& format) { format.skips_zeros = true; });
  if (problem.layout == Layout::NCHW && (is_direct || spans_pixels(problem, other)))
    add_changed([](Format& format) { format.lanes = 1; });
  return formats;
}

}  // namespace convc
