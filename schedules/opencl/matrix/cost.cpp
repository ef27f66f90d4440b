// Estimates a plan's time with wgmma. A stage is limited by the tensor cores, local memory or the
// cache, or by the latency of the teams that copy or multiply. A kernel may be limited by memory.
#include <algorithm>
#include <cmath>

#include "schedules/opencl/large_gpu.h"
#include "schedules/opencl/matrix/matrix_schedule.h"
#include "schedules/opencl/tiling.h"

namespace convc {
namespace {

// In cycles, fitted to the times of about 2,000 plans on an H100.
constexpr double kPerProductCycle = 0.64;
constexpr double kPerLocalByte = 0.00103;
constexpr double kPerOperandByte = 0.0231;
constexpr double kPerWeightByte = 0.00097;
constexpr double kPartialLineFactor = 1.4;
constexpr double kPerCopy = 5.06;
constexpr double kPerCopyingStage = 20.7;
constexpr double kPerGather = 96.6;
constexpr double kPerGatheringStage = 334;
constexpr double kPerGatherIssue = 0.352;
constexpr double kPerStage = 15.3;
constexpr double kLoadLatency = 808;
constexpr double kPerChunk = 0.762;
constexpr double kAwaitedShare = 0.206;
constexpr double kPerAddedSum = 2.71;
constexpr double kPerSplitChunk = 7.34;
constexpr double kStageOverlap = 1.49;
constexpr double kPerTile = 84.9;
constexpr double kPerVector = 4.76;
constexpr double kPerCopiedRow = 6.48;
constexpr double kEpilogueSharing = 1.16;
constexpr double kPerOutputByte = 0.0377;
constexpr double kLaunch = 7630;
constexpr double kPerTeam = 58;
constexpr double kKernelOverlap = 8.63;
constexpr double kFewRegistersFactor = 1.05;
constexpr double kPerMemoryByte = 0.000494;
constexpr double kPerCachedByte = 0.000296;
// Fitted to about 150 more on an H200.
constexpr double kSharingFactor = 1.3;
constexpr double kSharingStart = 900;     // since the first stage is larger
constexpr double kMostSharedCopies = 17;  // beyond which a work-item spills their addresses
constexpr double kPerOddSector = 1.3;
constexpr double kPerLineGathered = 1.25;

double stage_cycles(const Problem& problem, const MatrixTiling& t, bool is_split, double resident) {
  const double rows = t.rows(), columns = t.columns, chunks = t.stage_chunks;
  const double products = is_split ? 1.5 * t.weight_chunks : t.taps;
  const double multiplying = kPerProductCycle * rows * columns * chunks / 256 * products;
  const double local =
      rows / kTeamRows * chunks / 2 * (32 * columns * products + 2048) + t.stage_bytes();
  // Each group reads only a little of a cache line.
  const bool reads_parts = problem.groups > 1 && problem.layout == Layout::NHWC;
  const double sectors =
      reads_parts && t.pixel_chunks % 2 == 1 ? 1 + kPerOddSector / t.pixel_chunks : 1;
  const double gathering = reads_parts ? kPerLineGathered * problem.group_inputs() /
                                             t.pixel_chunks / std::min(t.pixel_chunks, 4)
                                       : 0;
  const double fetched = kPerWeightByte * columns * t.weight_chunks * t.taps +
                         (t.copies ? kPerOperandByte * sectors * (rows + t.halo) *
                                         (chunks < 8 ? kPartialLineFactor : 1)
                                   : 0);
  const double copying = t.copies ? kPerCopy * t.item_chunks() + kPerCopyingStage
                                  : kPerGather * t.item_chunks() + kPerGatheringStage;
  double waiting =
      kPerStage + kLoadLatency / t.buffers + kPerChunk * t.team_tiles * t.taps * chunks;
  if (is_split) {
    waiting += kAwaitedShare * multiplying / t.teams +
               t.team_tiles * (kPerAddedSum * columns + kPerSplitChunk * chunks);
  }
  const double sharing =
      t.taps > 1 ? kSharingFactor * (t.item_chunks() > kMostSharedCopies ? 1.5 : 1) : 1;
  return sharing *
         overlapped(kStageOverlap,
                    {multiplying, kPerLocalByte * local, fetched * chunks * kChunkBytes,
                     copying / resident, waiting / resident,
                     t.copies ? 0 : std::max(kPerGatherIssue, gathering) * rows * chunks});
}

double product_cycles(const Problem& problem, const Format& format, const MatrixTiling& t,
                      double tiles, int output_bytes, double bytes) {
  const double each_unit = std::ceil(tiles / kUnits);
  const double resident = std::min<double>(t.resident_groups, each_unit);
  const double finishing =
      (kPerTile + kPerVector * t.team_tiles * format.vectors + kPerCopiedRow * t.item_chunks()) /
          std::pow(resident, kEpilogueSharing) +
      kPerOutputByte * t.rows() * t.columns * output_bytes;
  const double tile =
      t.stages() * stage_cycles(problem, t, splits_operands(format.arithmetic), resident) +
      finishing;
  return kLaunch + (t.taps > 1 ? kSharingStart : 0) +
         kPerTeam * (t.teams + t.copying_teams) * resident +
         overlapped(kKernelOverlap,
                    {each_unit * tile * (t.spare_registers < 12 ? kFewRegistersFactor : 1),
                     bytes * (bytes > kCacheBytes ? kPerMemoryByte : kPerCachedByte)});
}

double cycles(const Problem& problem, const Format& format, const Geometry& g,
              const MatrixTiling& t) {
  const double rows = product_rows(problem, format, g);
  if (format.algorithm == Algorithm::Direct) {
    const double padded = rows + rows / g.width.window.steps * t.halo;
    return product_cycles(problem, format, t, std::ceil(padded / t.rows()) * g.panels,
                          size_of(problem.dtype), image_bytes(problem));
  }
  const double passes = std::ceil(rows / t.pass_tiles);
  const double blocks = std::ceil(rows / passes / t.rows()) * g.points();
  const double between =
      4 * blocks * t.rows() * (1.0 * g.source_channels * g.pieces() + g.panels * t.columns);
  const double weights = g.weight_count() * g.weight_bytes;
  return passes * (product_cycles(problem, format, t, blocks * g.panels, 4, between + weights) +
                   2 * kLaunch + 1.2 * kPerMemoryByte * (image_bytes(problem) / passes + between));
}

// In cycles, fitted to about 700 plans. The first-level cache limits it, or else its latency.
constexpr double kThinLaunch = 4630;
constexpr double kThinPerOperandLoad = 10.7;
constexpr double kThinPerWeightsLoad = 14.1;
constexpr double kThinPerSum = 3.3;
constexpr double kThinPerGroup = 98;
constexpr double kThinPerRound = 232;
constexpr double kThinLoadLatency = 81;
constexpr double kThinOverlap = 3.5;
constexpr double kThinPerWindowTile = 0.13;
constexpr double kThinGatherFactor = 4;

double thin_cycles(const Problem& problem, const Format& format, const Geometry& g,
                   const ThinTiling& t) {
  const double tiles = std::ceil(product_rows(problem, format, g) / t.rows()) * g.panels;
  const double each_unit = std::ceil(tiles / kUnits), warps = t.splits * t.row_warps;
  const double steps = t.rounds() * t.ahead;
  // A step's four chunks lie in more cache lines where a group has fewer channels than that.
  const bool gathers =
      problem.layout != Layout::NHWC || g.inputs % 8 != 0 || problem.in_channels % 8 != 0;
  const double lines = gathers              ? kThinGatherFactor
                       : problem.groups > 1 ? std::max(32.0 / g.inputs, 1.0)
                                            : 1;
  const double loading = steps * (kThinPerOperandLoad * lines * 2 * t.warp_tiles +
                                  kThinPerWeightsLoad * t.columns / 8) +
                         kThinPerSum * t.sums() * (t.splits > 1 ? 1 : 1.6);
  const double resident = std::max(std::floor(std::min(2048.0 / t.registers(), 64.0) / warps), 1.0);
  const double latency =
      kThinPerGroup + kThinPerRound * t.rounds() + kThinLoadLatency * steps * t.step_loads();
  const double bytes = image_bytes(problem), windows = g.pieces() > 1 && !joins_groups(format)
                                                           ? 1 + kThinPerWindowTile * t.warp_tiles
                                                           : 1;
  return kThinLaunch +
         overlapped(kThinOverlap,
                    {windows * each_unit * warps * loading,
                     windows * std::max(each_unit / resident, 1.0) * latency,
                     bytes * (bytes > kCacheBytes ? kPerMemoryByte : kPerCachedByte)});
}

}  // namespace

CostModel MatrixSchedule::cost_model(const Problem& problem, const Format& format) const {
  return [problem, format, g = Geometry(problem, format)](const Knobs& knobs) {
    return (ThinTiling::is_chosen(format, knobs)
                ? thin_cycles(problem, format, g, ThinTiling(format, g, knobs))
                : cycles(problem, format, g, MatrixTiling(problem, format, g, knobs))) /
           kLoadedCyclesPerSecond;
  };
}

}  // namespace convc
