// The cache lines that a plan moves.
#include <cmath>

#include "schedules/cpu/estimate.h"

namespace convc {

void CpuEstimate::count_weights() {
  const double step_lines = 1.0 * format_.panel_width() * g_.step * operand_bytes_ / 64;
  const double span = 64 * step_lines * g_.steps() * g_.pieces();
  const double tile_input = 1.0 * rows_ * t_.pixel_lanes * g_.depth() * pieces_ * operand_bytes_;
  const double reused = t_.panels_inside ? weight_bytes_ : span;
  const double lines = steps_ * step_lines;
  if (!format_.packs_taps && !format_.skips_zeros) {
    add(price::weights_from_level2, lines * miss_rate(reused + tile_input, cpu_.level1_bytes));
    add(price::rereads_from_level3, lines * miss_rate(reused + tile_input, cpu_.level2_bytes));
    add(price::rereads_from_memory, lines * miss_rate(reused, cpu_.level3_bytes));
  }

  const double first_reads = t_.blocks * weight_bytes_ / 64;
  const double block_images = image_bytes_ / t_.blocks;
  const double beyond_level2 =
      first_reads * miss_rate(weight_bytes_ + block_bytes_, cpu_.level2_bytes);
  const double other_bytes = t_.blocks > 1 ? block_images + block_bytes_ : image_bytes_;
  const double beyond_level3 =
      first_reads * miss_rate(weight_bytes_ + other_bytes, cpu_.level3_bytes);
  const bool prefetched = t_.prefetch_weights && !t_.panels_inside;
  // A prefetch needs arithmetic to hide behind, and without it only competes with the loads.
  const double hidden =
      prefetched ? std::clamp(multiply_cycles_ / first_reads / 3 - 0.5, 0.0, 1.0) : 0;
  const auto add_misses = [&](double level2, double level3) {
    add(price::weights_from_level3, level2 * (1 - hidden));
    add(price::weights_from_memory, level3 * (1 - hidden));
    add(price::prefetched_from_level3, level2 * hidden);
    add(price::prefetched_from_memory, level3 * hidden);
  };
  add_misses(beyond_level2, beyond_level3);
  // Memory delivers a line in about eight cycles, and no prefetch can hide more than that.
  add(price::memory_bound_cycles,
      std::max(8 * beyond_level3 + 2.5 * (beyond_level2 - beyond_level3) - multiply_cycles_, 0.0));

  // In a model, the first block finds no weights in the cache, however few they are.
  const double all_bytes = weight_bytes_ + surroundings_.other_bytes;
  const double cold = surroundings_.other_bytes == 0 ? 0 : weight_bytes_ / 64;
  const double cold_level2 =
      std::max(cold * miss_rate(all_bytes, cpu_.level2_bytes) - beyond_level2 / t_.blocks, 0.0);
  const double cold_level3 =
      std::max(cold * miss_rate(all_bytes, cpu_.level3_bytes) - beyond_level3 / t_.blocks, 0.0);
  add_misses(cold_level2, cold_level3);
  add(price::memory_bound_cycles,
      std::max(5.5 * cold_level3 + 2.5 * cold_level2 - multiply_cycles_ / t_.blocks, 0.0));
  if (prefetched) {
    const double block_tiles = 1.0 * t_.block_width * t_.block_height / rows_ / t_.pixel_lanes;
    add(price::prefetches, iterations_ * std::ceil(lines / iterations_ / block_tiles));
  }
  if (!t_.panels_inside && !format_.across_groups) count_operands(span);
}

// Each panel reads the block's operands again. `span` is the bytes of its weights.
void CpuEstimate::count_operands(double span) {
  const double lines = t_.blocks * g_.panels * block_bytes_ / 64;
  add(price::operands_from_level2, lines * miss_rate(block_bytes_ + span, cpu_.level1_bytes));
  if (t_.panels_per_source == 1 && !t_.prefetch_operands) return;
  const double held = block_bytes_ + (winograd_ ? weight_bytes_ / g_.panels : span);
  add(t_.prefetch_operands ? price::prefetched_operands : price::operands_from_level3,
      lines * miss_rate(held, cpu_.level2_bytes));
  add(price::operands_from_memory, lines * miss_rate(held, cpu_.level3_bytes / 2));
}

void CpuEstimate::count_images() {
  const double lines = image_bytes_ / 64;
  // A band of a tensor that is not near has left the cache as the whole tensor would have.
  const Surroundings& s = surroundings_;
  const double far_input = s.input_is_near ? 0 : input_bytes_;
  const double far_outputs = image_bytes_ - input_bytes_ - (s.output_is_near ? output_bytes_ : 0);
  const double far = far_input + far_outputs;
  const double passing = image_bytes_ + weight_bytes_ + far * (s.bands - 1);
  const double beyond_level2 =
      (far * miss_rate(passing, cpu_.level2_bytes) +
       (image_bytes_ - far) * miss_rate(image_bytes_ + weight_bytes_, cpu_.level2_bytes)) /
      64;
  const double beyond_level3 = far / 64 * miss_rate(passing, cpu_.level3_bytes);
  const double streamed = beyond_level2 + 2 * beyond_level3;
  const double busy = std::min(multiply_cycles_ / (10 * lines), 1.0);
  if (!winograd_ && !t_.staged && !format_.across_groups) {
    // A long tile visits its pixels' lines out of order, which hardware prefetch cannot follow.
    const double pixel_bytes = problem_.in_channels * size_of(problem_.dtype);
    const double disorder = std::clamp(rows_ * (pixel_bytes - 64) / 768 - 1, 0.0, 3.0);
    add(price::unordered_lines, streamed * disorder * std::max(1 - 2 * busy, 0.0));
  }
  double hidden = 0;
  const double fetched = (t_.prefetch_input ? input_bytes_ : 0) +
                         (t_.prefetch_outputs ? image_bytes_ - input_bytes_ : 0);
  if (fetched > 0) {
    add(price::prefetches,
        std::max(fetched / 64, iterations_ * (t_.prefetch_input && t_.prefetch_outputs ? 2 : 1)));
    // Depthwise layers stream whole vectors already, and prefetches only compete with those loads.
    if (format_.across_groups) add(price::competing_prefetches, fetched / 64);
  }
  if (fetched > 0 && far > 0 && t_.blocks * s.bands > 2) {
    // A prefetched block must survive in the cache until its turn, and needs arithmetic to hide it.
    const double held = (image_bytes_ + fetched) / t_.blocks + block_bytes_;
    hidden = (1 - miss_rate(held, cpu_.level2_bytes) / 2) * busy *
             ((t_.prefetch_input ? far_input : 0) + (t_.prefetch_outputs ? far_outputs : 0)) / far;
  }
  add(price::images_from_level3, beyond_level2 * (1 - hidden));
  add(price::images_from_memory, beyond_level3 * (1 - hidden));
  add(price::image_lines, streamed);

  const double stalled = 1 - hidden / 2;
  if (problem_.layout == Layout::NCHW) {
    // Each plane is a stream of its own, and the hardware follows only so many.
    const double planes = t_.panels_inside ? problem_.out_channels : format_.panel_width();
    const double run = winograd_
                           ? t_.block_width * format_.tile_width
                           : t_.block_width * (t_.block_width < t_.rows_x ? 1 : t_.block_height);
    add(price::plane_lines, streamed * std::clamp(planes / 12 - 1, 0.0, 3.0) * stalled);
    add(price::plane_starts, streamed / std::max(run / 16, 1.0) * stalled);
  } else if (!winograd_ && !t_.panels_inside && g_.panels > 1) {
    // One panel at a time touches only a part of each pixel, which hardware prefetch handles badly.
    const double strided =
        1.0 / (format_.vectors * cpu_.vector_bytes / 64.0) * (problem_.groups > 1 ? 2 : 1);
    add(price::strided_lines, (beyond_level2 + beyond_level3) * strided * stalled);
    add(price::strided_level1_lines,
        lines * strided * miss_rate(image_bytes_ / t_.blocks, cpu_.level1_bytes));
  }
  // Hardware prefetch starts again at each row of a block.
  if (!winograd_ && t_.block_width < t_.rows_x && t_.rows_y > 1) {
    add(price::stream_starts, t_.blocks *
                                  (t_.block_height + g_.height.window.footprint(t_.block_height)) *
                                  (beyond_level2 + beyond_level3) / lines * stalled);
  }
}

}  // namespace convc
