// Estimates a plan's time on a large GPU. A kernel is limited by what its busiest compute unit must
// issue, read from local memory or read from the cache, by the latency of one work-group's stages,
// or by memory.
#include <algorithm>
#include <cmath>

#include "schedules/opencl/large_gpu.h"
#include "schedules/opencl/opencl_schedule.h"
#include "schedules/opencl/tiling.h"

namespace convc {
namespace {

constexpr int kCyclesPerMicrosecond = 1980;
constexpr int kSchedulers = 4;
constexpr int kUnitRegisters = 65536;
constexpr int kUnitLocalBytes = 220 << 10;
constexpr int kLaunchCycles = 6000;

// Fitted to the times of random plans on an H200. Instructions per work-item:
constexpr double kPerLocalLoad = 0.341;
constexpr double kPerInputLoad = 2.93;
constexpr double kPerTapLoad = 2.17;  // more where it may meet padding
constexpr double kPerWeightLoad = 5.82;
constexpr double kPerStage = 4.44;
constexpr double kPerBarrier = 16.6;
constexpr double kPerRow = 8.34;
constexpr double kPerSum = 1.57;
constexpr double kPerLoneSum = 6.22;  // where sums are stored one by one
// Cycles:
constexpr double kLocalWideCycles = 1.61;
constexpr double kLocalUnsharedCycles = 2.91;
constexpr double kLocalNarrowCycles = 0.645;
constexpr double kPartSumCycles = 50.6;
constexpr double kLineCycles = 0.236;
constexpr double kStoreLineCycles = 2.85;
constexpr double kLoadLatency = 510;
constexpr double kHiddenLatency = 371;
constexpr double kGroupLatency = 1480;
constexpr double kInstructionLatency = 1.34;
constexpr double kTransformLatency = 36.4;
// Bytes per cycle:
constexpr double kUnitCacheBytes = 33.9;
constexpr double kMemoryBytes = 2190;
constexpr double kTransformBytes = 2040;
// Others:
constexpr double kSpareRegisters = 14.1;
constexpr double kOperandRegisters = 0.901;
constexpr double kPrefetchedRegisters = 0.884;
constexpr double kStagedRegisters = 0.4;
constexpr double kLoneGroupStall =
    0.2;  // the share of time lost at barriers with one group per unit
constexpr double kUnstagedRegisters = 0.415;
constexpr double kTwoBufferRegisters = 0.762;
constexpr double kOverlap = 1.72;

template <typename Loops>
double loads_per_item(const Loops& loops) {
  int loads = 1;
  for (const CopyLoop& loop : loops) loads *= loop.extent / loop.items;
  return loads;
}

// What one work-item does in one stage.
struct StageWork {
  double sums = 0;
  double input_loads = 0;
  double weight_loads = 0;
  double instructions = 0;
  double local_cycles = 0;  // of its warp, in local memory and the first-level cache
  double group_bytes = 0;   // that its work-group reads
};

class GpuCost {
 public:
  GpuCost(const Problem& problem, const Format& format)
      : problem_(problem), format_(format), g_(problem, format) {}

  double operator()(const Knobs& knobs) const {
    return cycles(GpuTiling(problem_, format_, g_, knobs)) / kCyclesPerMicrosecond / 1e6;
  }

 private:
  [[nodiscard]] bool is_winograd() const { return format_.algorithm == Algorithm::Winograd; }

  [[nodiscard]] double cycles(const GpuTiling& t) const {
    const double rows = product_rows(problem_, format_, g_);
    const double images = image_bytes(problem_);
    if (!is_winograd()) {
      const double others = format_.flat_pixels ? 1 : 1.0 * g_.height.window.steps * problem_.batch;
      return product_cycles(t, std::ceil(rows / t.block_rows()) * others, images);
    }
    const double passes = std::ceil(rows / t.pass_tiles);
    const double blocks = std::ceil(rows / passes / t.block_rows()) * g_.points();
    const double channels =
        1.0 * g_.source_channels * g_.pieces() + g_.panels * format_.panel_width();
    const double intermediates = 4 * blocks * t.block_rows() * channels;
    const double transforms =
        2 * kLaunchCycles +
        overlapped(kOverlap, {kTransformLatency * g_.points() * t.transform_lanes,
                              (images / passes + intermediates) / kTransformBytes});
    return passes * (product_cycles(t, blocks, intermediates) + transforms);
  }

  [[nodiscard]] StageWork stage_work(const GpuTiling& t) const {
    const bool staged = t.staging != Staging::None;
    const double depth = 1.0 * t.steps * format_.dot * t.taps;
    StageWork work;
    work.sums = t.rows * t.vectors * format_.lanes;
    work.input_loads = staged ? loads_per_item(t.operand_copy) : depth * t.rows / t.channel_lanes;
    work.group_bytes = 4 * depth * format_.parts * (t.block_rows() + format_.panel_width());
    work.weight_loads = staged ? loads_per_item(t.weights_copy)
                               : depth * t.vectors * (g_.step > 1 ? format_.lanes : 1);

    const double row_loads = staged ? depth * t.rows / t.adjacent_rows : 0;
    const double column_loads = staged ? depth * t.vectors : 0;
    const int barriers = t.staging == Staging::TwoBuffers ? 1 : staged ? 2 : 0;
    const bool meets_padding = !is_winograd() && g_.pieces() > 1;
    work.instructions = depth * work.sums + kPerLocalLoad * (row_loads + column_loads) +
                        (kPerInputLoad + (meets_padding ? kPerTapLoad : 0)) * work.input_loads +
                        kPerWeightLoad * work.weight_loads + kPerStage + kPerBarrier * barriers;
    // A warp's load takes a cycle for each cache line that it touches.
    const double neighbours = staged ? (t.channel_lanes > 1 ? t.channels / t.channel_lanes
                                        : problem_.layout == Layout::NCHW ? kWarp
                                                                          : 4)
                                     : t.column_items;
    work.local_cycles = row_loads * (t.adjacent_rows > 2 ? kLocalWideCycles : kLocalNarrowCycles) +
                        column_loads * kLocalUnsharedCycles +
                        kLineCycles * (work.input_loads * std::max(kWarp / neighbours, 4.0) +
                                       4 * work.weight_loads);
    return work;
  }

  // How many work-groups one unit holds at a time.
  [[nodiscard]] double resident_groups(const GpuTiling& t, const StageWork& work) const {
    const double fetched = work.input_loads * t.channel_lanes + work.weight_loads * t.weight_lanes;
    const double per_fetched[] = {kUnstagedRegisters, kStagedRegisters, kPrefetchedRegisters,
                                  kTwoBufferRegisters};
    const double registers = work.sums * (g_.has_partial_sums ? 2 : 1) + kSpareRegisters +
                             kOperandRegisters * (t.rows + format_.lanes * t.vectors) +
                             per_fetched[static_cast<int>(t.staging)] * fetched;
    if (registers > 250) return 0.5;
    const int items = round_up(t.work_items, kWarp);
    const double fitting = std::min({kUnitRegisters / (registers * items), 2048.0 / items,
                                     kUnitLocalBytes / (t.local_bytes + 1024.0)});
    return std::clamp(std::floor(fitting), 1.0, 32.0);
  }

  [[nodiscard]] double product_cycles(const GpuTiling& t, double blocks, double bytes) const {
    const StageWork work = stage_work(t);
    const double stages = 1.0 * g_.steps() / t.steps * g_.pieces() / t.taps;
    const double instructions =
        stages * work.instructions + kPerRow * t.rows +
        (problem_.layout == Layout::NHWC || is_winograd() ? kPerSum : kPerLoneSum) * work.sums;
    const double local =
        stages * work.local_cycles + (format_.parts > 1 ? kPartSumCycles * work.sums : 0) +
        kStoreLineCycles * t.rows * t.vectors * kWarp / std::min(t.column_items, 8);
    const double wait = t.staging >= Staging::Prefetched ? kHiddenLatency : kLoadLatency;
    const double latency = kInstructionLatency * instructions + stages * wait + kGroupLatency;

    const double groups = std::ceil(blocks * g_.panels / kUnits);
    const double warps = groups * divide_up(t.work_items, kWarp);
    const double resident = resident_groups(t, work);
    const double waves = std::ceil(groups / resident);
    const double stalls = 1 + kLoneGroupStall / std::min(groups, resident);
    return kLaunchCycles +
           overlapped(kOverlap,
                      {std::ceil(warps / kSchedulers) * instructions * stalls, warps * local,
                       groups * stages * work.group_bytes / kUnitCacheBytes, waves * latency,
                       (bytes + 4 * g_.weight_count()) / kMemoryBytes});
  }

  Problem problem_;
  Format format_;
  Geometry g_;
};

}  // namespace

CostModel OpenclSchedule::cost_model(const Problem& problem, const Format& format) const {
  if (gpu_ == Gpu::Phone) return phone_cost_model(problem, format);
  return format.across_groups ? depthwise_cost_model(problem, format) : GpuCost(problem, format);
}

}  // namespace convc
