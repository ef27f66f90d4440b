// Estimates a plan's time on a large GPU. A kernel is limited by the instructions that its busiest
// unit issues, by the latency of one work-group's stages, or by memory.
#include <algorithm>
#include <cmath>

#include "schedules/opencl/opencl_schedule.h"
#include "schedules/opencl/tiling.h"

namespace convc {
namespace {

// The device: an NVIDIA H100.
constexpr double kUnits = 132;
constexpr double kHertz = 1.9e9;
constexpr double kWarp = 32;
constexpr double kWarpsPerCycle = 4;
constexpr double kUnitRegisters = 65536;
constexpr double kBytesPerSecond = 2.6e12;
constexpr double kLaunchSeconds = 3e-6;
constexpr double kLoadCycles = 600;

// Limits overlap, but not perfectly.
double overlapped(double a, double b) {
  return std::cbrt(a * a * a + b * b * b);
}

class GpuCost {
 public:
  GpuCost(const Problem& problem, const Format& format)
      : problem_(problem), format_(format), g_(problem, format) {}

  double operator()(const Knobs& knobs) const {
    const GpuTiling t(problem_, format_, g_, knobs);
    const double rows = product_rows(problem_, format_, g_);
    const double element = 1.0 * problem_.batch * size_of(problem_.dtype);
    const double input =
        element * problem_.height.size * problem_.width.size * problem_.in_channels;
    const double output =
        element * problem_.out_height() * problem_.out_width() * problem_.out_channels;
    if (format_.algorithm != Algorithm::Winograd) {
      const double others = format_.flat_pixels ? 1 : 1.0 * g_.height.window.steps * problem_.batch;
      return product(t, std::ceil(rows / t.block_rows()) * others, input + output);
    }
    const double passes = std::ceil(rows / t.pass_tiles);
    const double operands = 4.0 * rows * g_.points() * g_.source_channels * g_.pieces();
    const double totals = 4.0 * rows * g_.points() * g_.panels * format_.panel_width();
    const double blocks = std::ceil(rows / passes / t.block_rows()) * g_.points();
    return passes * (product(t, blocks, (operands + totals) / passes) + 2 * kLaunchSeconds) +
           (input + operands + totals + output) / kBytesPerSecond;
  }

 private:
  [[nodiscard]] double product(const GpuTiling& t, double blocks, double bytes) const {
    const bool staged = t.staging != Staging::None;
    const bool prefetches = t.staging >= Staging::Prefetched;
    const double depth = 1.0 * t.steps * format_.dot * t.taps;
    const double stages = 1.0 * g_.steps() / t.steps * g_.pieces() / t.taps;
    const double sums = t.rows * t.vectors * format_.lanes;

    // One work-item's instructions per stage.
    const double sharers = staged ? 1.0 * t.work_items / format_.parts : 1;
    double operands = depth * (staged ? t.block_rows() : t.rows) / sharers / t.channel_lanes;
    if (format_.across_groups)
      operands = (t.rows * g_.width.window.stride + t.taps) * t.vectors * t.steps;
    const double weights = depth * (staged ? format_.vectors : t.vectors) / sharers *
                           (g_.step > 1 ? format_.lanes : 1);
    const double local_loads = staged ? depth * (1.0 * t.rows / t.adjacent_rows + t.vectors) : 0;
    const double per_stage =
        depth * sums + 3 * local_loads + 20 * std::ceil(operands) + 8 * std::ceil(weights) + 20;
    const double instructions = stages * per_stage + 40 * t.rows + 6 * sums * format_.parts + 60;

    const double registers = sums * (g_.has_partial_sums ? 2 : 1) + 2 * (t.rows + 4 * t.vectors) +
                             24 + (prefetches ? operands * t.channel_lanes + 4 * weights : 0);
    const double warps = std::ceil(t.work_items / kWarp);
    const double resident =
        std::clamp(std::floor(std::min(kUnitRegisters / (registers * warps * kWarp),
                                       200e3 / (t.local_bytes + 1024))),
                   1.0, std::min(32.0, 64 / warps));
    const double per_unit = std::ceil(blocks * g_.panels / kUnits);
    const double issue = per_unit * warps * instructions / kWarpsPerCycle;
    const double stage_cycles =
        prefetches ? std::max(1.5 * per_stage, kLoadCycles) : 1.5 * per_stage + kLoadCycles;
    const double latency =
        std::ceil(per_unit / resident) * (stages * stage_cycles + 2 * kLoadCycles);
    const double spills = registers > 250 ? 3 : 1;
    return kLaunchSeconds + overlapped(overlapped(issue, latency) * spills / kHertz,
                                       (bytes + 4 * g_.weight_count()) / kBytesPerSecond);
  }

  Problem problem_;
  Format format_;
  Geometry g_;
};

}  // namespace

CostModel OpenclSchedule::cost_model(const Problem& problem, const Format& format) const {
  return GpuCost(problem, format);
}

}  // namespace convc
