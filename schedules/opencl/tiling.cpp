#include "schedules/opencl/tiling.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>

#include "schedules/opencl/opencl_schedule.h"

namespace convc {
namespace {

constexpr int kMaxSums = 128;  // per work-item; GPUs give one at most 255 registers

void arrange_work_items(const Format& format, const Knobs& knobs, GpuTiling& t) {
  t.vectors = largest_divisor(format.vectors, knobs.at("item_vectors"));
  t.column_items = format.vectors / t.vectors;
  t.rows = std::clamp(kMaxSums / (t.vectors * format.lanes), 1, knobs.at("item_rows"));
  t.row_items =
      std::clamp(kMaxWorkItems / (t.column_items * format.parts), 1, knobs.at("row_items"));
  if (knobs.count("line_items") > 0)
    t.line_items = std::min(kMaxWorkItems / (t.column_items * t.row_items), knobs.at("line_items"));
}

// Shrinks the stage, and then the block, until local memory holds it.
void fit_local_memory(const Format& format, const Geometry& g, GpuTiling& t) {
  for (;;) {
    t.channels = t.steps * g.step;
    // The padding spreads a row's channels over the banks.
    t.row_pitch = round_up(t.block_rows(), kWideLoad) + kWideLoad;
    const int buffers = t.staging == Staging::None ? 0 : t.staging == Staging::TwoBuffers ? 2 : 1;
    const int stage = t.channels * t.taps * (t.row_pitch + format.panel_width());
    const int part_sums =
        t.part_items > 1 ? t.part_items * t.block_rows() * format.panel_width() : 0;
    t.local_bytes = buffers * stage * operand_bytes(format.arithmetic) + part_sums * 4;
    // Each buffer is rounded up a little.
    if (t.local_bytes <= kLocalBytes - 256) return;
    if (part_sums * 4 > kLocalBytes / 2 && t.block_rows() > 1) {
      (t.rows > 1 ? t.rows : t.row_items) /= 2;
    } else if (t.steps > 1) {
      t.steps = largest_divisor(g.run_steps, t.steps - 1);
    } else if (t.taps > 1) {
      t.taps = largest_divisor(g.run_width, t.taps - 1);
    } else {
      t.staging = Staging::None;
    }
  }
}

void share_copies(const Format& format, GpuTiling& t) {
  const auto share = [&](auto& loops) {
    int spare = t.work_items;
    for (CopyLoop& loop : loops) spare /= loop.items = largest_divisor(loop.extent, spare);
  };
  t.operand_copy = {{{t.channels / t.channel_lanes}, {t.block_rows()}, {t.taps}}};
  // Rows come first where channels are not read together.
  if (t.channel_lanes == 1) std::swap(t.operand_copy[0], t.operand_copy[1]);
  share(t.operand_copy);
  if (t.channel_lanes == 1) std::swap(t.operand_copy[0], t.operand_copy[1]);

  t.weights_copy = {
      {{format.dot}, {format.parts}, {format.lanes}, {format.vectors}, {t.steps}, {t.taps}}};
  int& adjacent = t.weights_copy[adjacent_weights_axis(format)].extent;
  t.weight_lanes = largest_divisor(adjacent, kWideLoad);
  adjacent /= t.weight_lanes;
  share(t.weights_copy);
}

}  // namespace

double product_rows(const Problem& problem, const Format& format, const Geometry& g) {
  if (format.algorithm == Algorithm::Winograd) {
    return 1.0 * g.width.winograd.tiles * g.height.winograd.tiles * problem.batch;
  }
  return g.width.window.steps *
         (format.flat_pixels ? 1.0 * g.height.window.steps * problem.batch : 1);
}

int tiles_per_pass(const Problem& problem, const Format& format, const Geometry& g, int megabytes,
                   int block_rows) {
  const double columns = 1.0 * g.panels * format.panel_width();
  const double tile_bytes = 4.0 * g.points() * (1.0 * g.source_channels * g.pieces() + columns);
  const double most = std::max(megabytes * 1048576.0 / tile_bytes, 1.0);
  const double tiles = product_rows(problem, format, g);
  // Passes of equal size. An image of run-time size may be far larger than the typical one.
  double per_pass = std::ceil(tiles / std::ceil(tiles / most));
  if (problem.has_dynamic_size()) per_pass = std::max(per_pass, most / 8);
  return round_up(static_cast<int>(per_pass), problem.layout == Layout::NHWC
                                                  ? block_rows
                                                  : std::lcm(block_rows, kTransposedTiles));
}

GpuTiling::GpuTiling(const Problem& problem, const Format& format, const Geometry& g,
                     const Knobs& knobs, bool is_fallback) {
  arrange_work_items(format, knobs, *this);
  part_items = format.parts;
  if (is_fallback) {
    vectors = part_items = 1;
    column_items = format.vectors;
    rows = std::min(rows, format.parts > 1 ? 1 : 4);
  }
  if (!format.across_groups && !is_fallback) staging = static_cast<Staging>(knobs.at("staging"));
  steps = largest_divisor(g.run_steps, knobs.at("stage_steps"));
  taps = largest_divisor(g.run_width, knobs.at("stage_taps"));
  fit_local_memory(format, g, *this);
  work_items = column_items * row_items * line_items * part_items;

  const bool winograd = format.algorithm == Algorithm::Winograd;
  const bool channels_adjacent = winograd || problem.layout == Layout::NHWC;
  if (channels_adjacent && channels % kWideLoad == 0) channel_lanes = kWideLoad;
  share_copies(format, *this);
  adjacent_rows = rows;
  if (staging != Staging::None) {
    adjacent_rows = channels_adjacent ? std::gcd(rows, kWideLoad) : 1;
  }
  const int footprint =
      (rows - 1) * g.width.window.stride + (taps - 1) * g.width.window.spacing + 1;
  // Halide may take a window to cover every phase's, where those begin at different inputs.
  const auto has_one_origin = [](const AxisMap& axis) {
    return std::equal(axis.origin.begin() + 1, axis.origin.end(), axis.origin.begin());
  };
  if (format.across_groups && vectors * g.depth() == 1 && footprint < rows * taps &&
      has_one_origin(g.width.window) && has_one_origin(g.height.window))
    shared_inputs = footprint;
  if (!winograd) return;
  transform_lanes = knobs.at("transform_lanes");
  pass_tiles = tiles_per_pass(
      problem, format, g,
      std::min(knobs.at("pass_megabytes"), is_fallback ? kFallbackMegabytes : INT_MAX),
      block_rows());
}

std::vector<Knob> OpenclSchedule::knobs(const Problem& /*problem*/, const Format& format) const {
  std::vector<Knob> knobs = {
      {"item_rows", "rows of the product that one work-item sums", 1, 16, {4, 8, 2, 1, 6, 12, 7}},
      {"item_vectors", "vectors of columns that one work-item sums", 1, 4, {2, 1, 3}},
      {"row_items", "work-items along the rows", 1, kMaxWorkItems, {16, 8, 32, 4, 64, 128, 2, 1}},
      {"stage_steps", "steps of the reduction per stage", 1, 64, {16, 8, 32, 4}},
      {"stage_taps", "taps along a row per stage", 1, 16, {1, 16}},
      {"staging",
       "0 reads global memory, 1 local memory, 2 also prefetches, 3 also has two buffers",
       0,
       3,
       {2, 3, 1, 0}}};
  if (format.across_groups)
    knobs.push_back({"line_items", "work-items down the image", 1, 16, {1, 2, 4, 7, 8, 14}});
  if (format.algorithm != Algorithm::Winograd) return knobs;
  knobs.push_back({"transform_lanes", "channels that one work-item transforms", 1, 4, {1, 2, 4}});
  knobs.push_back({"pass_megabytes",
                   "the most that intermediates take",
                   1,
                   1024,
                   {gpu_ == Gpu::Phone ? kFallbackMegabytes : 512}});
  return knobs;
}

}  // namespace convc
