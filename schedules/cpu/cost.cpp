// A plan's cost is a sum over kinds of work: how much of each it does, times that kind's price.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "schedules/cpu/cpu_schedule.h"
#include "schedules/cpu/prices.h"
#include "schedules/cpu/tiling.h"

namespace convc {
namespace {

constexpr int kWayBytes = 4096;

// The share of a working set that misses a cache. Conflicts begin well before the cache is full.
double miss_rate(double bytes, double capacity) {
  return std::clamp(bytes / capacity - 0.5, 0.0, 1.0);
}

// Pieces that one sum visits along an axis, on average.
double visited_pieces(const Format& format, const AxisGeometry& g) {
  double visits = 0;
  if (format.algorithm == Algorithm::Winograd) {
    for (int piece = 0; piece < g.pieces(); ++piece) {
      visits += g.contributes(piece, g.points() - 1) ? 1 : 1 - 1.0 / g.points();
    }
    return visits;
  }
  if (format.fold_phases) return g.pieces();
  for (int phase = 0; phase < g.window.phases; ++phase) visits += g.window.taps_of(phase);
  return visits / g.window.phases;
}

// Of all pairs of a tile and a tap along an axis, the shares that meet the image and that lie
// wholly in it.
struct Coverage {
  double meets = 1;
  double inside = 1;
};

Coverage tap_coverage(const Axis& axis, const AxisMap& window, int tile) {
  if (!window.reads_padding) return {};
  const double tiles = divide_up(window.steps, tile);
  const int sampled = std::min(window.taps, 16);
  Coverage sum{1e-3, 0};
  for (int i = 0; i < sampled; ++i) {
    // The steps at which this tap is in the image.
    const double first = window.origin[0] + 1.0 * window.spacing * window.taps * i / sampled;
    const double begin = std::max(std::ceil(-first / window.stride), 0.0);
    const double end = std::min(std::ceil((axis.size - first) / window.stride), tiles * tile);
    if (end <= begin) continue;
    sum.meets += std::ceil(end / tile) - std::floor(begin / tile);
    sum.inside += std::max(std::floor(end / tile) - std::ceil(begin / tile), 0.0);
  }
  return {sum.meets / (tiles * sampled), sum.inside / (tiles * sampled)};
}

// The share of an axis's tiles that touch no padding.
double interior_share(const Axis& axis, const AxisGeometry& g, int tile) {
  if (!g.window.reads_padding) return 1;
  const double reach = (g.window.footprint(1) - 1.0) / 2 / g.window.stride;
  const double tiles = divide_up(g.window.steps, tile);
  const double border = std::max(2 * std::ceil(reach / tile),
                                 tiles * (1 - 1.0 * axis.size / g.window.stride / g.window.steps));
  return std::max(1 - border / tiles, 0.0);
}

// Vector operations in a transform from `inputs` values to `outputs`, whose rows share work in
// pairs.
double transform_operations(int inputs, int outputs) {
  return inputs == 1 ? 0 : inputs * (outputs / 2.0 + 0.5);
}

struct Model {
  Model(const Cpu& cpu, const Problem& problem, const Format& format)
      : cpu(cpu),
        problem(problem),
        format(format),
        g(problem, format),
        pieces(visited_pieces(format, g.height) * visited_pieces(format, g.width)) {}

  Cpu cpu;
  Problem problem;
  Format format;
  Geometry g;
  double pieces;
};

class Estimate {
 public:
  Estimate(const Model& model, const Knobs& knobs)
      : m_(model),
        cpu_(model.cpu),
        format_(model.format),
        g_(model.g),
        t_(cpu_, model.problem, format_, g_, knobs),
        winograd_(format_.algorithm == Algorithm::Winograd),
        rows_(t_.register_width / t_.pixel_lanes * t_.register_height),
        operand_bytes_(operand_bytes(format_.arithmetic)),
        tiles_(1.0 * divide_up(t_.rows_x, t_.register_width) *
               divide_up(t_.rows_y, t_.register_height) *
               (winograd_ ? g_.points() : model.problem.batch) * g_.panels),
        block_tiles_(1.0 * t_.block_width * t_.block_height / rows_ / t_.pixel_lanes) {
    const Problem& p = model.problem;
    count_borders();
    steps_ = tiles_ * g_.steps() * pieces_;
    const double element = size_of(p.dtype) * p.batch;
    image_bytes_ = element * p.in_channels * p.height.size * p.width.size +
                   element * p.out_channels * p.out_height() * p.out_width();
    weight_bytes_ = g_.weight_count() * operand_bytes_;
    count_product();
    if (winograd_) {
      count_transforms();
    } else {
      count_direct();
    }
    count_weights();
    count_images();
  }

  [[nodiscard]] const Work& work() const { return work_; }

  [[nodiscard]] double seconds() const {
    // Prefers plans that also split evenly over a few threads.
    const double tasks = t_.blocks >= 8 ? t_.blocks : t_.blocks * std::min(g_.panels, 4);
    const double idle = (std::ceil(tasks / 2) * 2 + std::ceil(tasks / 8) * 8) / (2 * tasks) - 1;
    return cycles(work_) * (1 + 0.04 * idle) / cpu_.gigahertz * 1e-9;
  }

 private:
  void count_borders() {
    pieces_ = m_.pieces;
    double interior = 1;
    const auto count_axis = [&](const Axis& axis, const AxisGeometry& g, int rows, bool by_tap) {
      // With one tile across a fixed axis, what is padding is known when compiling.
      if (!winograd_ && !by_tap && !axis.dynamic && rows >= g.window.steps) return;
      if (winograd_ || !by_tap) {
        interior *=
            interior_share(axis, g, winograd_ ? g.winograd.tile * g.winograd.interleave : rows);
        return;
      }
      const Coverage taps = tap_coverage(axis, g.window, rows);
      const double visited = t_.skips_padding ? taps.meets : 1;
      pieces_ *= visited;
      interior *= taps.inside / visited;
    };
    count_axis(m_.problem.width, g_.width, t_.register_width, t_.undivided_axes < 1);
    count_axis(m_.problem.height, g_.height, t_.register_height, t_.undivided_axes < 2);
    border_ = t_.has_interior || interior == 1 ? 1 - interior : 1;
  }

  void count_product() {
    const int sum_bytes = format_.arithmetic == Arithmetic::F16 ? 2 : 4;
    const double vectors = format_.vectors * std::ceil(1.0 * format_.lanes * format_.parts *
                                                       sum_bytes / cpu_.vector_bytes);
    const double sums = rows_ * vectors;
    const bool adds_apart = format_.arithmetic == Arithmetic::S16 && !cpu_.accumulates_int16;
    const bool by_lane = t_.multiplies_by_lane;
    const bool across_pixels = t_.pixel_lanes > 1;

    // Unrolled taps let neighbouring outputs share their loads.
    double input_loads = by_lane ? 1.0 * rows_ / t_.unroll_steps : rows_;
    const auto shared = [](const AxisMap& window, int outputs) {
      return std::min(1.0 * window.footprint(outputs) / (outputs * window.taps), 1.0);
    };
    // Shifted or strided vectors of pixels take two loads.
    if (across_pixels && g_.width.window.footprint(2) > 2) input_loads *= 2;
    if (t_.unroll_pieces > 0 && !across_pixels)
      input_loads *= shared(g_.width.window, t_.register_width);
    if (t_.unroll_pieces > 1) input_loads *= shared(g_.height.window, t_.register_height);
    if (format_.across_groups) input_loads *= format_.vectors;
    const double loads = input_loads + format_.vectors;
    double live = sums + format_.vectors + (by_lane ? rows_ + 2 + std::max(rows_ - 8, 0) : 1) +
                  (adds_apart ? 1 : 0);
    // Two versions of the loop must agree on where the sums are, which takes some slack.
    if (!winograd_ && t_.has_interior && border_ > 0) live += 2;
    if (across_pixels) live = sums + std::min(rows_, format_.vectors) + 1;
    if (t_.unroll_pieces > 0 && !across_pixels)
      live += format_.across_groups ? std::min(g_.run_width, rows_)
                                    : (g_.run_width - 1) * format_.vectors;

    // Two multiplications start each cycle, and each sum takes four to come back.
    work_.multiply_cycles =
        steps_ * std::max({sums * (adds_apart ? 0.6 : 0.5), loads / cpu_.loads_per_cycle,
                           adds_apart ? 2.0 : 4.0});
    work_.near_latency = steps_ * std::max(12 - sums, 0.0);
    work_.spills = steps_ * std::max(live - cpu_.registers, 0.0);
    (format_.across_groups || format_.parts > 1 ? work_.vector_loads : work_.broadcast_loads) =
        steps_ * input_loads;
    // With every tap unrolled, a depthwise panel's weights stay in registers from tile to tile.
    const bool resident = format_.across_groups && t_.unroll_pieces > 1 && !t_.panels_inside;
    (format_.across_groups && !resident ? work_.reloaded_weights : work_.weight_loads) =
        steps_ * format_.vectors;
    const double unrolled =
        (t_.unroll_pieces > 0 ? g_.run_width : 1) * (t_.unroll_pieces > 1 ? g_.run_height : 1);
    // LLVM loads an unrolled body's weights early, and interleaves its rows.
    if (t_.unroll_pieces > 0) {
      // A long row of taps slides over its inputs instead, and keeps only those.
      const double kept = format_.across_groups && t_.unroll_pieces == 1
                              ? std::min<double>(unrolled, rows_)
                              : unrolled;
      work_.crowded_weights =
          steps_ * std::max(sums + kept * format_.vectors - cpu_.registers, 0.0) / unrolled;
      work_.crowded_sums = steps_ * std::max(sums - cpu_.registers * 0.45, 0.0);
      work_.unrolled_vectors =
          steps_ * sums * (t_.unroll_pieces - 1) * (format_.vectors > 1 ? 1 : 0);
    }
    work_.stacked_rows = t_.register_height > 1 && !t_.staged ? steps_ * std::max(rows_ - 8, 0) : 0;
    work_.iterations = steps_ / t_.unroll_steps / unrolled;
    work_.inner_loops = tiles_ * pieces_ / unrolled * g_.runs;
    work_.tiles = tiles_;
    if (g_.has_partial_sums || format_.arithmetic == Arithmetic::F16)
      work_.partial_sums = sums * steps_ / (g_.run_steps * g_.run_width * g_.run_height);
    // Widening F16 sums shares the pipes with the multiplications.
    if (format_.arithmetic == Arithmetic::F16) work_.multiply_cycles += 5 * work_.partial_sums;
    if (format_.parts > 1) work_.part_additions = tiles_ * sums;
    if (t_.staged || winograd_) return;
    // Rows that lie a multiple of the cache's way size apart compete for one set.
    const int pitch = m_.problem.in_channels * size_of(m_.problem.dtype) * g_.width.window.stride;
    const double per_set = rows_ * std::gcd(pitch, kWayBytes) / double{kWayBytes};
    work_.set_conflicts =
        steps_ * rows_ * std::clamp(per_set / (cpu_.level1_bytes / kWayBytes) * 3 - 1.4, 0.0, 2.0);
    const double converts = size_of(m_.problem.dtype) != operand_bytes_ ? 1 : 0;
    work_.conversions = steps_ * input_loads * converts;
    (format_.across_groups || format_.parts > 1 ? work_.border_vectors : work_.border_broadcasts) =
        steps_ * input_loads * border_;
    work_.border_rows = work_.inner_loops * rows_ * border_ * std::sqrt(unrolled);
  }

  void count_stores(double vectors) {
    const bool scattered = g_.phase_pitch % format_.lanes != 0;
    work_.stores = vectors;
    if (m_.problem.layout == Layout::NCHW) {
      if (t_.pixel_lanes == 1 || g_.width.window.phases > 1)
        work_.scattered_stores = vectors * format_.lanes * t_.pixel_lanes;
      return;
    }
    if (scattered)
      work_.scattered_stores = vectors * std::min(format_.lanes, g_.phases * g_.channels);
    if (!scattered && g_.channels % format_.lanes != 0) {
      (cpu_.has_masks ? work_.masked_stores : work_.slow_masked_stores) =
          vectors / divide_up(g_.channels, format_.lanes);
    }
  }

  void count_direct() {
    count_stores(tiles_ * rows_ * format_.vectors);
    work_.stored_rows = tiles_ * rows_;
    const double pixels = 1.0 * g_.width.window.footprint(t_.block_width) *
                          g_.height.window.footprint(t_.block_height);
    const double stride_gaps =
        t_.staged ? 1
                  : std::min(1.0 * g_.pieces() * t_.block_width * t_.block_height / pixels, 1.0);
    block_bytes_ = pixels * stride_gaps * t_.staged_channels * operand_bytes_;
    if (t_.panels_inside && g_.panels > t_.panels_per_source) {
      // By the time a group's turn comes again, the pixels that neighbouring tiles share are gone.
      const double window = 1.0 * g_.width.window.footprint(t_.register_width) *
                            g_.height.window.footprint(t_.register_height);
      const double bytes = window * g_.source_channels * size_of(m_.problem.dtype);
      work_.halo_lines = tiles_ / g_.panels * bytes / 64 * miss_rate(2 * bytes, cpu_.level1_bytes);
    }
    if (!t_.staged) return;
    const double copies = t_.blocks * pixels * g_.source_channels / t_.staged_channels;
    const bool gathers =
        format_.across_groups && m_.problem.group_inputs() * m_.problem.group_outputs() > 1;
    if (t_.pixel_lanes > 1) {
      const double edges = g_.width.window.reads_padding ? 2 : 0.5;
      work_.copied_vectors = copies * t_.staged_channels / t_.pixel_lanes;
      work_.gathered_elements =
          copies * t_.staged_channels * std::min(edges * t_.pixel_lanes / t_.rows_x, 1.0);
    } else {
      work_.copied_pixels = copies;
      if (g_.depth() != m_.problem.group_inputs()) work_.masked_copies = copies;
      work_.copied_vectors =
          copies * divide_up(t_.staged_channels * operand_bytes_, cpu_.vector_bytes);
      if (gathers || m_.problem.layout == Layout::NCHW)
        work_.gathered_elements = copies * t_.staged_channels;
    }
    work_.copies_beyond_level1 = work_.copied_vectors * miss_rate(block_bytes_, cpu_.level1_bytes);
    work_.copies_beyond_level2 = work_.copied_vectors * miss_rate(block_bytes_, cpu_.level2_bytes);
  }

  void count_transforms() {
    const int across = g_.width.points();
    const int down = g_.height.points();
    const int transform_bytes = format_.arithmetic == Arithmetic::S16 ? 2 : 4;
    const double inputs = 1.0 * t_.rows_x * g_.pieces() * m_.problem.groups *
                          divide_up(g_.depth() * transform_bytes, cpu_.vector_bytes);
    const double outputs = 1.0 * t_.rows_x * g_.panels * format_.vectors *
                           divide_up(format_.lanes * 4, cpu_.vector_bytes);
    work_.transform_operations =
        inputs * (down * transform_operations(across, across) +
                  across * transform_operations(down, down)) +
        outputs * (down * transform_operations(across, format_.tile_width) +
                   format_.tile_width * transform_operations(down, format_.tile_height));
    work_.transformed_inputs = inputs * g_.points();
    if (m_.problem.layout == Layout::NCHW)
      work_.gathered_elements = work_.transformed_inputs * std::min(cpu_.float_lanes(), g_.depth());
    work_.transformed_outputs = outputs * g_.points();
    work_.transform_tiles = inputs + outputs;
    work_.border_samples = work_.transformed_inputs * border_;
    work_.transform_spills = (inputs + outputs) * g_.points() *
                             std::max(2.5 * std::max(across, down) - cpu_.registers, 0.0);
    count_stores(outputs * format_.tile_width * format_.tile_height);

    block_bytes_ =
        1.0 * t_.block_width * g_.points() * g_.pieces() * t_.channel_pitch * operand_bytes_;
    const double sums_bytes = 4.0 * t_.block_width * g_.points() * format_.panel_width();
    const double intermediates = work_.transformed_inputs + work_.transformed_outputs;
    work_.tiles_beyond_level1 =
        intermediates * miss_rate(block_bytes_ + sums_bytes, cpu_.level1_bytes);
    // Every panel's weights pass through the cache between writing a value and reading it back.
    const double passing = weight_bytes_ / g_.panels;
    work_.inputs_beyond_level2 =
        work_.transformed_inputs * miss_rate(block_bytes_ + sums_bytes, cpu_.level2_bytes);
    work_.sums_beyond_level2 = work_.transformed_outputs *
                               miss_rate(block_bytes_ + sums_bytes + passing, cpu_.level2_bytes);
  }

  // Traffic is counted in cache lines.
  void count_weights() {
    const double step_lines = 1.0 * format_.panel_width() * g_.step * operand_bytes_ / 64;
    const double span = 64 * step_lines * g_.steps() * g_.pieces();
    const double tile_input = 1.0 * rows_ * g_.depth() * pieces_ * operand_bytes_;
    const double reused = t_.panels_inside ? weight_bytes_ : span;
    const double lines = steps_ * step_lines;
    work_.weights_from_level2 = lines * miss_rate(reused + tile_input, cpu_.level1_bytes);
    work_.rereads_from_level3 = lines * miss_rate(reused + tile_input, cpu_.level2_bytes);
    work_.rereads_from_memory = lines * miss_rate(reused, cpu_.level3_bytes);

    const double first_reads = t_.blocks * weight_bytes_ / 64;
    const double beyond_level2 =
        first_reads * miss_rate(weight_bytes_ + block_bytes_, cpu_.level2_bytes);
    const double other_bytes = t_.blocks > 1
                                   ? std::min(image_bytes_ / t_.blocks, image_bytes_) + block_bytes_
                                   : image_bytes_;
    const double beyond_level3 =
        first_reads * miss_rate(weight_bytes_ + other_bytes, cpu_.level3_bytes);
    const bool hidden = t_.prefetch_weights && !t_.panels_inside;
    (hidden ? work_.prefetched_from_level3 : work_.weights_from_level3) = beyond_level2;
    (hidden ? work_.prefetched_from_memory : work_.weights_from_memory) = beyond_level3;
    // Memory delivers a line in about eight cycles, and no prefetch can hide more than that.
    work_.memory_bound_cycles = std::max(
        8 * beyond_level3 + 2.5 * (beyond_level2 - beyond_level3) - work_.multiply_cycles, 0.0);
    if (hidden)
      work_.prefetches += work_.iterations * std::ceil(lines / work_.iterations / block_tiles_);

    if (t_.panels_inside || format_.across_groups) return;
    const double operand_lines = t_.blocks * g_.panels * block_bytes_ / 64;
    work_.operands_from_level2 = operand_lines * miss_rate(block_bytes_ + span, cpu_.level1_bytes);
    if (t_.panels_per_source > 1 || t_.prefetch_operands) {
      const double passing = winograd_ ? weight_bytes_ / g_.panels : span;
      (t_.prefetch_operands ? work_.prefetched_operands : work_.operands_from_level3) =
          operand_lines * miss_rate(block_bytes_ + passing, cpu_.level2_bytes);
      work_.operands_from_memory =
          operand_lines * miss_rate(block_bytes_ + passing, cpu_.level3_bytes / 2);
    }
  }

  void count_images() {
    const double lines = image_bytes_ / 64;
    const double beyond_level2 = lines * miss_rate(image_bytes_ + weight_bytes_, cpu_.level2_bytes);
    const double beyond_level3 = lines * miss_rate(image_bytes_ + weight_bytes_, cpu_.level3_bytes);
    // A prefetched block must survive in the cache until its turn.
    double hidden =
        t_.prefetch_images && t_.blocks > 2
            ? 1 - miss_rate(2 * image_bytes_ / t_.blocks + block_bytes_, cpu_.level2_bytes) / 2
            : 0;
    // And there must be arithmetic to hide it behind.
    hidden *= std::min(work_.multiply_cycles / (10 * lines), 1.0);
    work_.images_from_level3 = beyond_level2 * (1 - hidden);
    work_.images_from_memory = beyond_level3 * (1 - hidden);
    work_.image_lines = beyond_level2 + 2 * beyond_level3;
    if (t_.prefetch_images) work_.prefetches += std::max(lines, 2 * work_.iterations);
    // Depthwise layers stream whole vectors already, and prefetches only compete with those loads.
    if (t_.prefetch_images && format_.across_groups) work_.competing_prefetches = lines;
    // One panel at a time touches only a part of each pixel, which hardware prefetch handles badly.
    if (m_.problem.layout == Layout::NCHW) {
      // Each plane is a stream of its own, and the hardware follows only so many.
      const double planes = t_.panels_inside ? m_.problem.out_channels : format_.panel_width();
      const double run_lines =
          t_.block_width * (t_.block_width < t_.rows_x ? 1 : t_.block_height) / 16.0;
      work_.plane_lines = (beyond_level2 + 2 * beyond_level3) *
                          std::clamp(planes / 12 - 1, 0.0, 3.0) * (1 - hidden / 2);
      work_.plane_starts =
          (beyond_level2 + 2 * beyond_level3) / std::max(run_lines, 1.0) * (1 - hidden / 2);
    } else if (!winograd_ && !t_.panels_inside && g_.panels > 1) {
      const double strided =
          1.0 / (format_.vectors * cpu_.vector_bytes / 64.0) * (m_.problem.groups > 1 ? 2 : 1);
      work_.strided_lines = (beyond_level2 + beyond_level3) * strided * (1 - hidden / 2);
      work_.strided_level1_lines =
          lines * strided * miss_rate(image_bytes_ / t_.blocks, cpu_.level1_bytes);
    }
    work_.tasks = t_.blocks;
    // Hardware prefetch starts again at each row of a block.
    if (!winograd_ && t_.block_width < t_.rows_x && t_.rows_y > 1) {
      work_.stream_starts = t_.blocks *
                            (t_.block_height + g_.height.window.footprint(t_.block_height)) *
                            (beyond_level2 + beyond_level3) / lines * (1 - hidden / 2);
    }
  }

  const Model& m_;
  const Cpu& cpu_;
  const Format& format_;
  const Geometry& g_;
  const Tiling t_;
  const bool winograd_;
  const int rows_;  // of a register tile
  const int operand_bytes_;
  const double tiles_;  // register tiles over the whole layer
  const double block_tiles_;
  double pieces_ = 1;  // that a tile visits
  double steps_ = 0;   // of all tiles
  double border_ = 1;  // the share of tiles that run the code with padding
  double image_bytes_ = 0;
  double weight_bytes_ = 0;
  double block_bytes_ = 0;  // of the product's left side, for one panel
  Work work_;
};

}  // namespace

CostModel CpuSchedule::cost_model(const Problem& problem, const Format& format) const {
  return [model = Model(cpu_, problem, format)](const Knobs& knobs) {
    return Estimate(model, knobs).seconds();
  };
}

}  // namespace convc
