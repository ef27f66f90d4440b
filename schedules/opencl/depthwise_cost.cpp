// Estimates the time of a depthwise plan on a large GPU, which is mostly that of its loads.
#include <algorithm>

#include "schedules/opencl/large_gpu.h"
#include "schedules/opencl/tiling.h"

namespace convc {
namespace {

// Fitted to the times of about 400 plans on an H100. A work-item's work, in multiplications:
constexpr double kPerLoad = 19;
constexpr double kPerLoadedLane = 2.17;
constexpr double kPerWeight = 0.244;
constexpr double kPerRow = 6.47;
constexpr double kPerSum = 2.02;
constexpr double kPerItem = 36;
// Cycles:
constexpr double kPerWork = 0.54 / 4;
constexpr double kPerInputByte = 0.00404;
constexpr double kPerWeightByte = 0.00712;
constexpr double kPerGroupByte = 0.0135;
constexpr double kLatency = 723;
constexpr double kLatencyPerLine = 150;
constexpr double kLatencyPerWork = 1.56;
constexpr double kLaunch = 6580;
constexpr double kPerMemoryByte = 0.000496;
constexpr double kPerCachedByte = 0.000248;
// Others:
constexpr double kBytesLostPerRun = 12.7;
constexpr double kOverlap = 1.65;

double cycles(const Problem& problem, const Format& format, const Geometry& g, const GpuTiling& t) {
  const AxisMap& across = g.width.window;
  const AxisMap& down = g.height.window;
  const double lanes = 1.0 * format.lanes * t.vectors, element = size_of(problem.dtype);
  const double lines = 1.0 * down.taps * g.depth(), taps = lines * across.taps;
  const double line_loads =
      t.shared_inputs > 0 ? 1.0 * t.shared_inputs * across.taps / t.taps : t.rows * across.taps;
  // Only the channels of an NHWC image with one input for each output are loaded together.
  const bool in_vectors = problem.layout == Layout::NHWC &&
                          problem.in_channels == problem.out_channels && g.depth() == 1;
  const double loads = lines * line_loads * (in_vectors ? t.vectors : lanes);
  const double work = taps * lanes * (t.rows + kPerWeight) + kPerLoad * loads +
                      kPerLoadedLane * lines * line_loads * lanes +
                      t.rows * (kPerRow + lanes * kPerSum) + kPerItem;

  const double groups =
      std::ceil(1.0 * divide_up(across.steps, t.block_rows()) *
                divide_up(down.steps, t.line_items) * problem.batch * g.panels / kUnits);
  const double warps = divide_up(t.work_items, kWarp);
  const double run = format.panel_width() * element;
  const double waste = std::ceil(run / 32) * 32 / run * (1 + kBytesLostPerRun / run);
  const double item_bytes =
      lanes * (kPerInputByte * lines * line_loads * element * waste + kPerWeightByte * taps * 4);
  const double group_bytes =
      waste * run *
      (1.0 * g.depth() * across.footprint(t.block_rows()) * down.footprint(t.line_items) +
       t.block_rows() * t.line_items);

  const double registers = 16 + lanes * (1.66 * t.rows + 0.85 * line_loads + 0.5 * t.taps);
  const double resident = std::clamp(std::min(2048 / registers, 64.0) / warps, 1.0, 32.0);
  const double latency =
      kLatency + kLatencyPerLine * lines * across.taps / t.taps + kLatencyPerWork * work;
  const double bytes = image_bytes(problem);
  return kLaunch +
         std::max(registers / 200, 1.0) *
             overlapped(
                 kOverlap,
                 {groups * warps * work * kPerWork, groups * warps * kWarp * item_bytes,
                  groups * group_bytes * kPerGroupByte, std::max(groups / resident, 1.0) * latency,
                  bytes * (bytes > kCacheBytes ? kPerMemoryByte : kPerCachedByte)});
}

}  // namespace

CostModel depthwise_cost_model(const Problem& problem, const Format& format) {
  return [problem, format, g = Geometry(problem, format)](const Knobs& knobs) {
    return cycles(problem, format, g, GpuTiling(problem, format, g, knobs)) /
           kLoadedCyclesPerSecond;
  };
}

}  // namespace convc
