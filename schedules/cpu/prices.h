// The kinds of work that the CPU cost model counts, and what each costs.
#pragma once

namespace convc {

struct Work {
  // Of the product.
  double multiply_cycles = 0;
  double near_latency = 0;
  double spills = 0;
  double crowded_weights = 0;
  double crowded_sums = 0;
  double unrolled_vectors = 0;
  double stacked_rows = 0;
  double broadcast_loads = 0;
  double vector_loads = 0;
  double weight_loads = 0;
  double reloaded_weights = 0;
  double iterations = 0;
  double inner_loops = 0;
  double tiles = 0;
  double partial_sums = 0;
  double part_additions = 0;
  double conversions = 0;
  // Of reading the input in place at the border, or of copying it.
  double border_vectors = 0;
  double border_broadcasts = 0;
  double border_rows = 0;
  double set_conflicts = 0;
  double copied_pixels = 0;
  double masked_copies = 0;
  double copied_vectors = 0;
  double gathered_elements = 0;
  double copies_beyond_level1 = 0;
  double copies_beyond_level2 = 0;
  // Of the epilogue.
  double stores = 0;
  double stored_rows = 0;
  double scattered_stores = 0;
  double masked_stores = 0;
  double slow_masked_stores = 0;
  // Of Winograd's transforms.
  double transform_operations = 0;
  double transformed_inputs = 0;
  double transformed_outputs = 0;
  double transform_tiles = 0;
  double border_samples = 0;
  double transform_spills = 0;
  double tiles_beyond_level1 = 0;
  double inputs_beyond_level2 = 0;
  double sums_beyond_level2 = 0;
  // Of memory, in cache lines.
  double weights_from_level2 = 0;
  double rereads_from_level3 = 0;
  double rereads_from_memory = 0;
  double weights_from_level3 = 0;
  double weights_from_memory = 0;
  double prefetched_from_level3 = 0;
  double prefetched_from_memory = 0;
  double memory_bound_cycles = 0;
  double prefetches = 0;
  double competing_prefetches = 0;
  double halo_lines = 0;
  double operands_from_level2 = 0;
  double operands_from_level3 = 0;
  double prefetched_operands = 0;
  double operands_from_memory = 0;
  double images_from_level3 = 0;
  double images_from_memory = 0;
  double image_lines = 0;
  double strided_lines = 0;
  double strided_level1_lines = 0;
  double plane_lines = 0;
  double plane_starts = 0;
  double stream_starts = 0;
  double tasks = 0;
};

// The prices are a least-squares fit, in log time, to plans timed on a Zen 5 core with AVX2 and
// AVX-512. They are what each kind adds, so work that overlaps with arithmetic is cheap.
inline double cycles(const Work& w) {
  return 1.0 * w.multiply_cycles + //
0.05 * w.near_latency + //
1.0 * w.spills + //
0.5 * w.crowded_weights + //
0.2 * w.crowded_sums + //
0.15 * w.unrolled_vectors + //
0.1 * w.stacked_rows + //
0.02 * w.broadcast_loads + //
0.1 * w.vector_loads + //
0.03 * w.weight_loads + //
1.2 * w.reloaded_weights + //
0.2 * w.iterations + //
2.0 * w.inner_loops + //
6.0 * w.tiles + //
0.7 * w.partial_sums + //
1.5 * w.part_additions + //
0.5 * w.conversions + //
0.2 * w.border_vectors + //
0.5 * w.border_broadcasts + //
0.8 * w.border_rows + //
0.3 * w.set_conflicts + //
3.0 * w.copied_pixels + //
6.0 * w.masked_copies + //
1.0 * w.copied_vectors + //
0.5 * w.gathered_elements + //
1.0 * w.copies_beyond_level1 + //
2.0 * w.copies_beyond_level2 + //
0.7 * w.stores + //
0.3 * w.stored_rows + //
2.5 * w.scattered_stores + //
0.5 * w.masked_stores + //
8.0 * w.slow_masked_stores + //
0.3 * w.transform_operations + //
1.0 * w.transformed_inputs + //
0.7 * w.transformed_outputs + //
10.0 * w.transform_tiles + //
1.5 * w.border_samples + //
0.1 * w.transform_spills + //
1.0 * w.tiles_beyond_level1 + //
2.0 * w.inputs_beyond_level2 + //
1.5 * w.sums_beyond_level2 + //
0.05 * w.weights_from_level2 + //
0.7 * w.rereads_from_level3 + //
4.0 * w.rereads_from_memory + //
1.0 * w.weights_from_level3 + //
5.0 * w.weights_from_memory + //
0.4 * w.prefetched_from_level3 + //
2.0 * w.prefetched_from_memory + //
0.7 * w.memory_bound_cycles + //
0.15 * w.prefetches + //
1.0 * w.competing_prefetches + //
0.5 * w.halo_lines + //
0.3 * w.operands_from_level2 + //
1.5 * w.operands_from_level3 + //
0.5 * w.prefetched_operands + //
4.0 * w.operands_from_memory + //
1.5 * w.images_from_level3 + //
3.0 * w.images_from_memory + //
0.7 * w.image_lines + //
0.5 * w.strided_lines + //
0.2 * w.strided_level1_lines + //
1.5 * w.plane_lines + //
15.0 * w.plane_starts + //
60.0 * w.stream_starts + //
80.0 * w.tasks;
}

}  // namespace convc
