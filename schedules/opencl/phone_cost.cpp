// Estimates a plan's time on a phone's GPU. Nothing here was measured: it models a Mali or Adreno
// of about 1 TFLOP/s from its maker's guidance. Local memory is no faster than the cache on Mali,
// so staging only adds work and barriers; registers are few; and memory is slow.
#include <algorithm>
#include <cmath>

#include "schedules/opencl/large_gpu.h"
#include "schedules/opencl/opencl_schedule.h"
#include "schedules/opencl/tiling.h"

namespace convc {
namespace {

constexpr double kCores = 10;
constexpr double kCyclesPerSecond = 800e6;
// For each core and cycle. Half-precision arithmetic has twice the rate.
constexpr double kMultiplications = 64;
constexpr double kLoadedBytes = 64;
constexpr int kWarpItems = 16;
// Work-items that a core needs to hide its latency, and the registers that each may have before
// only half as many fit, and before they spill.
constexpr double kBusyItems = 512;
constexpr double kFewRegisters = 32;
constexpr double kMostRegisters = 64;
constexpr int kUsualGroupItems = 128;
constexpr double kMemoryBytesPerSecond = 25e9;
constexpr double kLaunchSeconds = 20e-6;

double seconds(const Problem& problem, const Format& format, const Geometry& g,
               const GpuTiling& t) {
  const bool is_winograd = format.algorithm == Algorithm::Winograd;
  const double element = operand_bytes(format.arithmetic);
  const double others = is_winograd          ? g.points()
                        : format.flat_pixels ? 1
                                             : 1.0 * g.height.window.steps * problem.batch;
  const double rows = std::ceil(product_rows(problem, format, g) / t.block_rows()) * t.block_rows();
  const double items =
      rows / t.block_rows() * others * g.panels * round_up(t.work_items, kWarpItems);
  const double columns = t.vectors * format.lanes;
  const double terms = 1.0 * g.steps() * format.dot * g.pieces();

  // A warp's work-items share what they load, as far as they have the same rows or columns.
  const double sharing_rows = format.across_groups ? 1 : std::min(t.column_items, kWarpItems);
  const double input_loads = format.across_groups ? t.rows * columns : t.rows;
  const double load_bytes = input_loads * size_of(problem.dtype) / std::sqrt(sharing_rows) *
                                (t.channel_lanes > 1 ? 1 : 2) +
                            columns * element / std::sqrt(kWarpItems / sharing_rows);
  const double staging = t.staging == Staging::None ? 1 : 1.3;
  const double term_cycles =
      std::max((t.rows * columns * element / 4 + 0.5 * (t.rows + t.vectors)) / kMultiplications,
               load_bytes / kLoadedBytes) *
      staging;

  const double sums = t.rows * columns * (element / 4 + (g.has_partial_sums ? 1 : 0));
  const double registers = sums + (t.rows * std::min(t.channels, 4) + columns) * element / 4 + 8;
  const double resident =
      std::min(items / kCores, kBusyItems * (registers > kFewRegisters ? 0.85 : 1));
  const double penalty = std::max(registers / kMostRegisters, 1.0) *
                         std::max(registers / kMostRegisters, 1.0) *
                         (t.work_items > kUsualGroupItems ? 1.2 : 1) * (format.parts > 1 ? 1.1 : 1);
  const double arithmetic = items * (terms + 8) * term_cycles * penalty *
                            std::sqrt(kBusyItems / resident) / kCores / kCyclesPerSecond;

  double bytes = g.weight_count() * g.weight_bytes + image_bytes(problem);
  if (!is_winograd) return kLaunchSeconds + std::hypot(arithmetic, bytes / kMemoryBytesPerSecond);
  bytes += 2 * rows * g.points() *
           (element * g.source_channels * g.pieces() + 4.0 * g.panels * format.panel_width());
  // A transform holds its whole tile in registers.
  const double spills = std::max(g.points() * t.transform_lanes / (kMostRegisters - 16), 1.0);
  return 3 * kLaunchSeconds * std::ceil(rows / t.pass_tiles) + arithmetic +
         spills * spills * bytes / kMemoryBytesPerSecond;
}

}  // namespace

CostModel phone_cost_model(const Problem& problem, const Format& format) {
  return [problem, format, g = Geometry(problem, format)](const Knobs& knobs) {
    return seconds(problem, format, g, GpuTiling(problem, format, g, knobs));
  };
}

}  // namespace convc
