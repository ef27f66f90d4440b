#include "schedules/cpu/tiling.h"

#include <algorithm>
#include <climits>
#include <numeric>

#include "schedules/cpu/cpu_schedule.h"

namespace convc {
namespace {

constexpr int kMaxRegisterRows = 28;
constexpr int kMaxBlock = 4096;
// Each has a word on the stack.
constexpr int kMaxMaskedPixels = 256;
constexpr int kStepsWorthDividing = 12;
// Keeps a block's copy of the input within 32-bit indices.
constexpr double kMaxStagedElements = 1 << 29;

// Equal blocks of at most about `limit`, each a whole number of register tiles.
int balanced_block(int extent, int tile, int limit, bool dynamic) {
  const int tiles = divide_up(extent, tile);
  const int most = divide_up(limit, tile);
  if (dynamic && tiles == 1) return tile;
  return tile * divide_up(tiles, divide_up(tiles, most));
}

int winograd_rows(const Problem& problem, const Geometry& g) {
  const double tiles = 1.0 * g.width.winograd.tiles * g.height.winograd.tiles * problem.batch;
  return static_cast<int>(std::min<double>(tiles, INT_MAX / 2));
}

std::vector<int> up_to(const std::vector<int>& values, int limit) {
  std::vector<int> distinct;
  for (const int value : values) {
    const int within = std::min(value, limit);
    if (std::count(distinct.begin(), distinct.end(), within) == 0) distinct.push_back(within);
  }
  return distinct;
}

}  // namespace

int pixel_lanes_of(const Cpu& cpu, const Problem& problem, const Format& format) {
  if (!spans_pixels(problem, format)) return 1;
  return cpu.vector_bytes / (format.arithmetic == Arithmetic::F16 ? 2 : 4);
}

bool can_read_in_place(const Problem& problem, const Format& format, const Geometry& g) {
  if (format.algorithm == Algorithm::Winograd || problem.layout == Layout::NCHW ||
      format.dot == 8 || scales_inputs(problem, format))
    return false;
  if (format.across_groups)
    return problem.groups == problem.out_channels && problem.group_inputs() == 1;
  const bool same_type = size_of(problem.dtype) == operand_bytes(format.arithmetic) &&
                         (format.arithmetic != Arithmetic::U8S8 || problem.dtype == DType::U8) &&
                         (format.arithmetic != Arithmetic::S8S8 || problem.dtype == DType::S8);
  return same_type && g.depth() == problem.group_inputs();
}

Tiling::Tiling(const Cpu& cpu, const Problem& problem, const Format& format, const Geometry& g,
               const Knobs& knobs) {
  if (format.skips_zeros) {
    tile_pixel_by_pixel(problem, format, g, knobs);
  } else {
    tile_densely(cpu, problem, format, g, knobs);
  }
  blocks = 1.0 * divide_up(rows_x, block_width) * divide_up(rows_y, block_height) *
           (format.algorithm == Algorithm::Winograd ? 1 : problem.batch);
}

void Tiling::tile_pixel_by_pixel(const Problem& problem, const Format& format, const Geometry& g,
                                 const Knobs& knobs) {
  rows_x = g.width.window.steps;
  rows_y = g.height.window.steps;
  block_width = balanced_block(rows_x, 1, knobs.at("block_width"), problem.width.dynamic);
  block_height = balanced_block(rows_y, 1, knobs.at("block_height"), problem.height.dynamic);
  prefetch_weights = knobs.at("prefetch_weights") != 0;
  // A copy has the padding as zeros, which are skipped like any others.
  staged = g.width.window.reads_padding || g.height.window.reads_padding ||
           !can_read_in_place(problem, format, g);
  panels_per_source = g.group_panels();
  staged_channels = channel_pitch = g.depth();
}

void Tiling::tile_densely(const Cpu& cpu, const Problem& problem, const Format& format,
                          const Geometry& g, const Knobs& knobs) {
  const bool winograd = format.algorithm == Algorithm::Winograd;
  is_scaled = scales_inputs(problem, format);
  pairs_rows = cpu.has_byte_matrix && format.dot == 8;
  rows_x = winograd ? winograd_rows(problem, g) : g.width.window.steps;
  pixel_lanes = pixel_lanes_of(cpu, problem, format);
  register_width = knobs.at("register_width") * pixel_lanes;
  block_width = balanced_block(rows_x, std::lcm(register_width, g.width.winograd.run),
                               knobs.at("block_width"), problem.width.dynamic);
  // Outside any loop, LLVM would round a sum by its place in the tile, which bands shift.
  const int most_unrolled = is_pointwise(problem) ? std::max(g.run_steps / 2, 1) : g.run_steps;
  unroll_steps = largest_divisor(g.run_steps, std::min(knobs.at("unroll_steps"), most_unrolled));
  prefetch_weights = cpu.has_prefetch && knobs.at("prefetch_weights") != 0;
  if (cpu.has_prefetch && (problem.layout == Layout::NHWC || problem.batch == 1)) {
    const int images = knobs.at("prefetch_images");
    prefetch_input = images == 1 || images == 2;
    prefetch_outputs = images == 1 || images == 3;
  }
  if (!winograd) {
    rows_y = g.height.window.steps;
    register_height =
        std::min(knobs.at("register_height"), 2 * kMaxRegisterRows * pixel_lanes / register_width);
    block_height =
        balanced_block(rows_y, register_height, knobs.at("block_height"), problem.height.dynamic);
    unroll_pieces = knobs.at("unroll_taps");
    if (g.run_width * g.run_height * unroll_steps > 64) unroll_pieces = std::min(unroll_pieces, 1);
    if (g.run_width * unroll_steps > 64) unroll_pieces = 0;
    // Unrolled taps go inside the loop over steps, which would reorder the sum.
    if (format.fixed_rounding && !is_quantized(problem.dtype) && unroll_steps < g.run_steps)
      unroll_pieces = 0;
    // A choice between versions costs about as much as a few steps.
    undivided_axes = g.steps() < kStepsWorthDividing ? 2 : unroll_pieces;
    staged = knobs.at("copy_input") != 0 || !can_read_in_place(problem, format, g);
    panels_inside = knobs.at("panels_inside") != 0;
  }

  if (problem.layout == Layout::NCHW) {
    const WinogradAxis& across = g.width.winograd;
    const bool dense_samples = !winograd || (across.spacing == 1 && across.points() > 1);
    const bool dense_outputs = g.width.window.phases == 1 && across.interleave == 1 &&
                               (winograd ? across.tile : register_width) > 1;
    const int source_channels = g.depth() * (format.across_groups ? format.panel_width() : 1);
    const bool transposes = !cpu.is_source;
    reads_planes = pixel_lanes > 1 || (transposes && source_channels > 1 && dense_samples);
    writes_planes = pixel_lanes > 1 || (transposes && format.lanes > 1 && dense_outputs);
  }

  narrows_together = is_quantized(problem.dtype) && !winograd && !cpu.is_source &&
                     problem.layout == Layout::NHWC && format.lanes == cpu.float_lanes() &&
                     format.parts == 1 && g.phases == 1 &&
                     (format.vectors == 2 || format.vectors == 4) &&
                     g.channels % format.panel_width() == 0;

  const auto can_be_inside = [&](const Axis& axis, const AxisGeometry& a, int rows) {
    if (axis.dynamic) return true;
    if (!winograd && undivided_axes == 0) return a.window.steps >= rows;
    if (winograd) return a.winograd.tiles > 2 * a.winograd.interleave || !a.window.reads_padding;
    return a.window.steps > 4 * rows || !a.window.reads_padding;
  };
  has_interior = (winograd ? !reads_planes : !staged) &&
                 can_be_inside(problem.width, g.width, register_width) &&
                 can_be_inside(problem.height, g.height, register_height);

  // Bytes are padded with their zero point, which the bias counts on.
  skips_padding = !winograd && !is_scaled && !multiplies_bytes(format.arithmetic) &&
                  undivided_axes < 2 && g.pieces() > 1 &&
                  (g.width.window.reads_padding || g.height.window.reads_padding);

  multiplies_by_lane = cpu.multiplies_by_lane && !format.across_groups && format.parts == 1 &&
                       pixel_lanes == 1 && !pairs_rows;

  panels_per_source = format.across_groups ? g.phases : g.group_panels();
  staged_channels = g.depth() * (format.across_groups ? format.panel_width() : 1);
  if (panels_inside) staged_channels = g.source_channels;
  // Pixels a large power of two apart would compete for a few sets of the cache.
  const int line = 64 / operand_bytes(format.arithmetic);
  channel_pitch = staged_channels + (staged_channels % (4 * line) == 0 ? line : 0);
  if (winograd) channel_pitch = std::max(channel_pitch, format.lanes);
  const auto staged_elements = [&] {
    if (winograd) return 1.0 * channel_pitch * block_width * g.points() * g.pieces();
    return 1.0 * channel_pitch * g.width.window.footprint(block_width) *
           g.height.window.footprint(block_height);
  };
  if (staged_elements() > kMaxStagedElements) {
    block_width = std::lcm(register_width, g.width.winograd.run);
    block_height = register_height;
  }
  prefetch_operands = winograd && !is_scaled && pixel_lanes == 1 && prefetch_weights &&
                      !format.packs_taps &&
                      staged_elements() * operand_bytes(format.arithmetic) > 0.7 * cpu.level2_bytes;
}

std::vector<Knob> CpuSchedule::knobs(const Problem& problem, const Format& format) const {
  const Geometry g(problem, format);
  const bool winograd = format.algorithm == Algorithm::Winograd;
  const int rows_x = winograd ? winograd_rows(problem, g) : g.width.window.steps;
  const int rows_y = g.height.window.steps;
  const Knob prefetch_weights = {
      "prefetch_weights", "1 fetches the next weights while these are used", 0, 1, {0, 1}};
  if (format.skips_zeros) {
    return {{"block_width", "most columns in one task", 1, kMaxMaskedPixels,
             up_to({64, 16, 32, 128, 256}, rows_x)},
            {"block_height", "most rows in one task", 1, 64, up_to({1, 2, 4, 8, 16}, rows_y)},
            prefetch_weights};
  }
  const int fitting = std::clamp((cpu_.registers - 1) / format.vectors, 1, kMaxRegisterRows);
  const int pixel_lanes = pixel_lanes_of(cpu_, problem, format);
  const int lane_steps = cpu_.vector_bytes / operand_bytes(format.arithmetic) / g.step;

  // LLVM regroups unrolled sums that are not fused with their products, which spills them.
  int most_steps = multiplies_shorts(format.arithmetic) && !cpu_.accumulates_int16 ? 1 : 4;
  if (format.dot == 8) most_steps = 1;
  if (format.parts > 1 && g.pieces() > 1) most_steps = std::min(most_steps, 2);

  std::vector<Knob> knobs = {
      {"register_width",
       winograd ? "tiles summed at once in registers"
                : "columns, or vectors of them, summed at once in registers",
       1, kMaxRegisterRows,
       up_to({6, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 16, 20},
             std::min(fitting, divide_up(rows_x, pixel_lanes)))},
      {"block_width", winograd ? "most tiles in one task" : "most columns in one task", 1,
       kMaxBlock,
       up_to(winograd && pixel_lanes == 1
                 ? std::vector{24, 4, 6, 8, 12, 16, 32, 48, 64, 96, 128, 200}
                 : std::vector{128, 16, 32, 64, 256, 512, 1024},
             rows_x)},
      {"unroll_steps", "most steps of the reduction in one loop iteration", 1, 16,
       cpu_.multiplies_by_lane && format.dot < 8
           ? up_to({std::max(lane_steps, 1)}, 16)
           : up_to({4, 1, 2}, std::min(most_steps, g.run_steps))},
      prefetch_weights,
      {"prefetch_images",
       "fetches the next blocks meanwhile: 2 of the input, 3 of the output, 1 of both",
       0,
       3,
       {0, 1, 2, 3}}};
  if (winograd) return knobs;
  knobs.push_back(
      {"register_height", "rows summed at once in registers", 1, kMaxRegisterRows,
       up_to({1, 2, 3, 4, 6, 8}, std::min({fitting, rows_y, format.across_groups ? 2 : 8}))});
  knobs.push_back({"block_height", "most rows in one task", 1, kMaxBlock,
                   up_to({8, 1, 2, 4, 16, 32, 64}, rows_y)});
  // Unrolled taps share vector loads. Broadcasts they would only keep alive for too long.
  std::vector<int> unrolled = {0};
  if (g.pieces() > 1 && (format.parts > 1 || pixel_lanes > 1)) unrolled = {1, 0, 2};
  if (g.pieces() > 1 && format.across_groups) unrolled = {g.pieces() * g.steps() <= 9 ? 2 : 1};
  knobs.push_back({"unroll_taps", "1 unrolls a row of taps, and 2 all of them", 0, 2, unrolled});
  knobs.push_back({"copy_input", "0 reads the input in place where that is possible", 0, 1,
                   can_read_in_place(problem, format, g) ? std::vector{0, 1} : std::vector{1}});
  knobs.push_back({"panels_inside", "1 finishes all channels of a register tile before the next", 0,
                   1, g.panels > 1 ? std::vector{0, 1} : std::vector{0}});
  return knobs;
}

std::array<int, 2> CpuSchedule::steps_together(const Problem& problem, const Plan& plan) const {
  if (plan.format.algorithm == Algorithm::Winograd) return {1, 1};
  const Tiling tiling(cpu_, problem, plan.format, Geometry(problem, plan.format), plan.knobs);
  return {tiling.register_width, tiling.register_height};
}

}  // namespace convc
