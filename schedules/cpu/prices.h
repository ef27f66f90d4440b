// The kinds of work that the CPU cost model counts, and the cycles that each unit adds.
//
// They are a least-squares fit, in log time, to plans timed on Zen 4 and Zen 5 cores with AVX2 and
// AVX-512. Work that overlaps with arithmetic is therefore cheap.
#pragma once

namespace convc::price {

// Of the product.
constexpr double multiply_cycles = 1;
constexpr double near_latency = 0.05;
constexpr double spills = 1.2;
constexpr double crowded_weights = 1.4;
constexpr double crowded_sums = 0.29;
constexpr double unrolled_vectors = 0.18;
constexpr double stacked_rows = 0.1;
constexpr double broadcast_loads = 0.06;
constexpr double vector_loads = 0.18;
constexpr double weight_loads = 0.037;
constexpr double reloaded_weights = 0.14;
constexpr double iterations = 0.07;
constexpr double inner_loops = 0.33;
constexpr double tiles = 1.4;
constexpr double partial_sums = 2.2;
constexpr double part_additions = 1.9;
constexpr double conversions = 0.81;

// Of reading the input in place at the border, or of copying it.
constexpr double border_vectors = 0.26;
constexpr double border_broadcasts = 0.27;
constexpr double border_rows = 0.09;
constexpr double set_conflicts = 0.098;
constexpr double copied_pixels = 1.5;
constexpr double masked_copies = 2;
constexpr double copied_vectors = 2.9;
constexpr double gathered_elements = 0.28;
constexpr double plane_loads = 0.75;
constexpr double shuffles = 2.7;
constexpr double copies_beyond_level1 = 1.4;
constexpr double copies_beyond_level2 = 21;

// Of the epilogue.
constexpr double stores = 0.48;
constexpr double stored_rows = 1.4;
constexpr double plane_stores = 2.5;
constexpr double scattered_stores = 1.2;
constexpr double masked_stores = 0.3;
constexpr double slow_masked_stores = 12;

// Of Winograd's transforms.
constexpr double transform_operations = 0.41;
constexpr double transformed_inputs = 1.5;
constexpr double transformed_outputs = 0.69;
constexpr double transform_tiles = 6.2;
constexpr double border_samples = 0.84;
constexpr double transform_spills = 0.068;
constexpr double tiles_beyond_level1 = 1;
constexpr double inputs_beyond_level2 = 2.4;
constexpr double sums_beyond_level2 = 1.8;

// Of memory, in cache lines.
constexpr double weights_from_level2 = 0.16;
constexpr double rereads_from_level3 = 0.14;
constexpr double rereads_from_memory = 0.75;
constexpr double weights_from_level3 = 0.77;
constexpr double weights_from_memory = 3.4;
constexpr double prefetched_from_level3 = 0.54;
constexpr double prefetched_from_memory = 2;
constexpr double memory_bound_cycles = 0.58;
constexpr double prefetches = 0.18;
constexpr double competing_prefetches = 1.5;
constexpr double halo_lines = 0.35;
constexpr double operands_from_level2 = 0.12;
constexpr double operands_from_level3 = 0.46;
constexpr double prefetched_operands = 0.35;
constexpr double operands_from_memory = 1.4;
constexpr double images_from_level3 = 0.57;
constexpr double images_from_memory = 7.1;
constexpr double image_lines = 0.31;
constexpr double unordered_lines = 1;
constexpr double strided_lines = 0.72;
constexpr double strided_level1_lines = 0.14;
constexpr double plane_lines = 2.6;
constexpr double plane_starts = 9.4;
constexpr double stream_starts = 16;
constexpr double tasks = 54;

}  // namespace convc::price
