// The Formats and knobs of tensor cores.
#include <algorithm>

#include "schedules/formats.h"
#include "schedules/opencl/matrix/matrix_schedule.h"
#include "schedules/opencl/tiling.h"

namespace convc {
namespace {

constexpr int kMostColumns = 256;
// A work-group's share of local memory: on an H100, and on every other GPU that has mma.
constexpr int kHopperLocalBytes = 226 << 10;
constexpr int kMostStageBytes = 48 << 10;
// For addresses, and for the epilogue.
constexpr int kOtherRegisters = 36;
// Larger transforms magnify the rounding of split operands beyond the bound.
constexpr int kMaxPoints = 6;
// Wider panels are not limited by copying their operand.
constexpr int kMostSharingColumns = 128;
constexpr int kMostHalo = 128;

std::vector<Arithmetic> arithmetics_for(const Problem& problem) {
  if (is_quantized(problem.dtype))
    return {problem.dtype == DType::U8 ? Arithmetic::U8S8 : Arithmetic::S8S8};
  if (problem.dtype == DType::F16) return {Arithmetic::F16F32};
  if (problem.precision == Precision::Tf32) return {Arithmetic::TF32};
  // BF16x3 keeps a layer's bound, but not that of a model which magnifies errors.
  if (problem.is_in_model) return {Arithmetic::TF32x3};
  return {Arithmetic::BF16x3, Arithmetic::TF32x3};
}

Format base_format(const Problem& problem, Arithmetic arithmetic) {
  Format format;
  format.matrix_tile = true;
  format.arithmetic = arithmetic;
  format.dot = kChunkBytes / (packs_halves(format.arithmetic) ? 2 : size_of(problem.dtype));
  return format;
}

bool is_usable(const Problem& problem, const Format& format) {
  return format_fault(problem, format).empty() && (!joins_groups(format) || can_be_thin(format)) &&
         reduction_chunks(format, Geometry(problem, format)) >= instruction_chunks(format);
}

// Each panel width that is not mostly padding, with the longest vector that one store can write.
void add_panel_widths(const Problem& problem, Format format, std::vector<Format>& formats) {
  const int outputs = format.across_groups ? problem.out_channels : problem.group_outputs();
  const int needed = outputs * (format.fold_phases ? Geometry(problem, format).phases : 1);
  // Split operands need two sets of sums.
  const int most = kMostColumns / (splits_operands(format.arithmetic) ? 2 : 1);
  for (const int columns : {8, 16, 32, 48, 64, 96, 128, 160, 192, kMostColumns}) {
    const bool is_power = (columns & (columns - 1)) == 0;
    const int padded = round_up(needed, columns);
    if (columns > most || (columns > 8 && columns >= 3 * needed) ||
        columns < std::min(needed / 4, 16) || (!is_power && padded - needed > 16)) {
      continue;
    }
    format.lanes = kChunkBytes / size_of(problem.dtype);
    while (format.lanes > 2 && (columns % (4 * format.lanes) != 0 || outputs % format.lanes != 0))
      format.lanes /= 2;
    format.vectors = columns / format.lanes;
    if (is_usable(problem, format)) formats.push_back(format);
  }
}

// Whether neighbouring rows of the product read the same input at neighbouring taps.
bool can_share_taps(const Problem& problem, const Format& format, const Geometry& g) {
  const AxisMap& window = g.width.window;
  const int step = 2 * kChunkBytes / size_of(problem.dtype);
  return format.algorithm == Algorithm::Direct && !splits_operands(format.arithmetic) &&
         !joins_groups(format) && format.panel_width() <= kMostSharingColumns &&
         problem.layout == Layout::NHWC && g.inputs % step == 0 && !problem.width.dynamic &&
         window.stride == 1 && window.taps > 1 && window.spacing > 0 &&
         (format.fold_phases || window.has_every_tap()) &&
         (window.taps - 1) * window.spacing <= std::min(window.steps, kMostHalo);
}

}  // namespace

Platform MatrixSchedule::platform() const {
  Platform platform = OpenclSchedule::platform();
  platform.needs_tensor_cores = true;
  return platform;
}

bool MatrixSchedule::applies(const Problem& problem) const {
  // A spec that asks for `direct` is promised exact results on whole numbers.
  if (problem.algorithm == Algorithm::Direct && splits_operands(arithmetics_for(problem)[0]))
    return false;
  return problem.groups == 1 || problem.group_inputs() >= (problem.dtype == DType::F16 ? 2 : 4);
}

bool MatrixSchedule::supports(const Format& format) const {
  return format.matrix_tile && format.panel_width() <= kMostColumns && format.lanes <= 16 &&
         (!joins_groups(format) || can_be_thin(format)) &&
         (format.flat_pixels || format.algorithm == Algorithm::Winograd);
}

Offer MatrixSchedule::offer(const Problem& problem) const {
  Offer offer{{}, why_not_winograd(problem)};
  for (const Arithmetic arithmetic : arithmetics_for(problem)) {
    Format direct = base_format(problem, arithmetic);
    direct.flat_pixels = true;
    add_panel_widths(problem, direct, offer.formats);
    if (problem.groups > 1 && (problem.group_inputs() < 32 || problem.group_inputs() % 8 != 0)) {
      Format joined = direct;
      joined.across_groups = true;
      add_panel_widths(problem, joined, offer.formats);
    }
    direct.fold_phases = true;
    if (Geometry(problem, direct).phases > 1) add_panel_widths(problem, direct, offer.formats);
  }
  if (!offer.no_winograd.empty()) return offer;

  const std::size_t count = offer.formats.size();
  for (const Arithmetic arithmetic : arithmetics_for(problem)) {
    Format base = base_format(problem, arithmetic);
    base.lanes = 2;
    base.vectors = 4;
    for (const Format& format : winograd_formats(problem, base, kMaxPoints))
      add_panel_widths(problem, format, offer.formats);
  }
  if (offer.formats.size() == count)
    offer.no_winograd = "on tensor cores, no transform stays within the error bound";
  return offer;
}

std::vector<Knob> MatrixSchedule::knobs(const Problem& problem, const Format& format) const {
  std::vector<Knob> knobs = {
      {"teams", "sets of 128 work-items that multiply", 1, 4, {2, 1, 3, 4}},
      {"team_tiles", "tiles of 64 rows that one team sums", 1, 4, {1, 2, 4}},
      {"copying_teams", "with wgmma, sets of 128 work-items that only copy", 1, 4, {1, 2}},
      {"stage_chunks", "16-byte chunks of the reduction per stage", 2, 16, {8, 4, 16, 2}},
      {"buffers", "stages that local memory holds", 2, 8, {8}},
      {"resident_groups", "with wgmma, work-groups that share a compute unit", 1, 4, {1, 2, 3, 4}}};
  if (format.algorithm == Algorithm::Winograd)
    knobs.push_back({"pass_megabytes", "the most that intermediates take", 1, 1024, {512}});
  if (can_share_taps(problem, format, Geometry(problem, format))) {
    knobs.push_back(
        {"shares_taps", "with wgmma, copy the input once for a line of taps", 0, 1, {0, 1}});
  }
  if (can_be_thin(format) && !joins_groups(format)) {
    knobs.push_back({"splits",
                     "warps that share a sum and load straight to registers; 0 uses teams instead",
                     0,
                     16,
                     {0, 8, 4, 2, 1, 16}});
  }
  return knobs;
}

ThinTiling::ThinTiling(const Format& format, const Geometry& g, const Knobs& knobs)
    : columns(format.panel_width()),
      chunks(reduction_chunks(format, g)),
      warp_tiles(std::min(knobs.at("team_tiles"), columns > 32 ? 2 : 4)) {
  while (!joins_groups(format) && 2 * splits <= std::min(knobs.at("splits"), chunks / 4))
    splits *= 2;
  const auto is_too_large = [&] { return local_bytes() > kMostStageBytes - 1024; };
  while (warp_tiles > 1 && is_too_large()) --warp_tiles;
  while (is_too_large()) splits /= 2;
  row_warps = std::max(4 / splits, 1);
  // The most steps that the registers hold, of those that waste the fewest.
  const int most = splits > 8 ? 128 : 168;
  int best = 1;
  for (ahead = 2; ahead <= std::min(turns(), 4) && registers() <= most; ++ahead) {
    if (best == 1 || round_up(turns(), ahead) <= round_up(turns(), best)) best = ahead;
  }
  ahead = best;
}

MatrixTiling::MatrixTiling(const Problem& problem, const Format& format, const Geometry& g,
                           const Knobs& knobs)
    : columns(format.panel_width()),
      teams(knobs.at("teams")),
      team_tiles(knobs.at("team_tiles")),
      copying_teams(knobs.at("copying_teams")),
      chunks(reduction_chunks(format, g)),
      weight_chunks(format.arithmetic == Arithmetic::TF32x3 ? 2 : 1),
      resident_groups(knobs.at("resident_groups")) {
  const int least = instruction_chunks(format);
  for (stage_chunks = least; 2 * stage_chunks <= std::min(knobs.at("stage_chunks"), chunks);)
    stage_chunks *= 2;
  const auto registers = [&] {
    const int split = columns + 8 * stage_chunks / least;
    return team_tiles * (splits_operands(format.arithmetic) ? split : columns / 2) +
           kOtherRegisters;
  };
  while (team_tiles > 1 && registers() > 200) --team_tiles;
  const int elements = kChunkBytes / size_of(problem.dtype);
  copies = format.algorithm == Algorithm::Winograd ||
           (problem.layout == Layout::NHWC && problem.group_inputs() % elements == 0);
  if (problem.layout == Layout::NHWC) pixel_chunks = divide_up(g.inputs, elements);
  // With wgmma, as product.cl shares them out.
  const auto spare = [&] {
    const int fair = 512 / (resident_groups * (teams + copying_teams)) / 8 * 8;
    const int copying = copies && item_chunks() <= 8 ? 56 : 88;
    // The assembler wants room for one instruction's sums, whatever the teams give each other.
    if (columns / 2 + kOtherRegisters > fair) return -1;
    return fair + std::max(fair - copying, 0) * copying_teams / teams - registers();
  };
  while (stage_bytes() > kMostStageBytes) (stage_chunks > least ? stage_chunks : team_tiles) /= 2;
  unshared_chunks = stage_chunks;
  unshared_bytes = stage_bytes();
  if (knobs.count("shares_taps") > 0 && knobs.at("shares_taps") > 0) {
    MatrixTiling shared = *this;
    shared.taps = g.width.window.taps;
    shared.halo = (shared.taps - 1) * g.width.window.spacing;
    for (const int count : {2, 4, 6, 8, 16}) {
      shared.stage_chunks = count;
      if (count <= knobs.at("stage_chunks") && chunks / g.pieces() % count == 0 &&
          2 * shared.stage_bytes() + 2048 <= kHopperLocalBytes)
        *this = shared;
    }
  }
  for (int* count : {&resident_groups, &copying_teams, &teams}) {
    while (*count > 1 && spare() < 0) --*count;
  }
  const auto fitting = [&] { return (kHopperLocalBytes / resident_groups - 2048) / stage_bytes(); };
  while (fitting() < 2) --resident_groups;
  spare_registers = spare();
  buffers = std::min(knobs.at("buffers"), fitting());
  if (format.algorithm == Algorithm::Winograd)
    pass_tiles = tiles_per_pass(problem, format, g, knobs.at("pass_megabytes"), rows());
}

}  // namespace convc
