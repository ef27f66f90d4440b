// The kinds of work that the CPU cost model counts, and the cycles that each unit adds.
//
// They are a least-squares fit, in log time, to plans timed on Zen 4 and Zen 5 cores with AVX2 and
// AVX-512. Work that overlaps with arithmetic is therefore cheap.
#pragma once

namespace convc::price {

// Of the product.
constexpr double multiply_cycles = 1;
constexpr double near_latency = 0.019;
constexpr double spills = 1.2;
constexpr double crowded_weights = 1.1;
constexpr double crowded_sums = 0.49;
constexpr double unrolled_vectors = 0.15;
constexpr double stacked_rows = 0.14;
constexpr double broadcast_loads = 0.047;
constexpr double vector_loads = 0.32;
constexpr double weight_loads = 0.023;
constexpr double reloaded_weights = 0.31;
constexpr double iterations = 0.083;
constexpr double inner_loops = 0.48;
constexpr double tiles = 1.9;
constexpr double partial_sums = 0.83;
constexpr double part_additions = 1.5;
constexpr double conversions = 0.85;

// Of reading the input in place at the border, or of copying it.
constexpr double border_vectors = 0.27;
constexpr double border_broadcasts = 0.37;
constexpr double border_rows = 0.11;
constexpr double set_conflicts = 0.098;
constexpr double copied_pixels = 2.1;
constexpr double masked_copies = 2;
constexpr double copied_vectors = 1.3;
constexpr double gathered_elements = 0.29;
constexpr double plane_loads = 1.2;
constexpr double shuffles = 0.6;
constexpr double copies_beyond_level1 = 1.1;
constexpr double copies_beyond_level2 = 24;

// Of the epilogue.
constexpr double stores = 0.67;
constexpr double stored_rows = 0.82;
constexpr double plane_stores = 2.5;
constexpr double scattered_stores = 2.4;
constexpr double masked_stores = 0.39;
constexpr double slow_masked_stores = 8.8;

// Of Winograd's transforms.
constexpr double transform_operations = 0.42;
constexpr double transformed_inputs = 1.7;
constexpr double transformed_outputs = 1.1;
constexpr double transform_tiles = 6.6;
constexpr double border_samples = 1;
constexpr double transform_spills = 0.061;
constexpr double tiles_beyond_level1 = 1.3;
constexpr double inputs_beyond_level2 = 1.5;
constexpr double sums_beyond_level2 = 1.4;

// Of memory, in cache lines.
constexpr double weights_from_level2 = 0.12;
constexpr double rereads_from_level3 = 0.26;
constexpr double rereads_from_memory = 1.1;
constexpr double weights_from_level3 = 0.8;
constexpr double weights_from_memory = 6.4;
constexpr double prefetched_from_level3 = 0.61;
constexpr double prefetched_from_memory = 2.3;
constexpr double memory_bound_cycles = 0.53;
constexpr double prefetches = 0.12;
constexpr double competing_prefetches = 1.1;
constexpr double halo_lines = 0.3;
constexpr double operands_from_level2 = 0.18;
constexpr double operands_from_level3 = 0.68;
constexpr double prefetched_operands = 0.48;
constexpr double operands_from_memory = 1.7;
constexpr double images_from_level3 = 0.67;
constexpr double images_from_memory = 9.3;
constexpr double image_lines = 0.37;
constexpr double strided_lines = 0.39;
constexpr double strided_level1_lines = 0.081;
constexpr double plane_lines = 3;
constexpr double plane_starts = 17;
constexpr double stream_starts = 24;
constexpr double tasks = 81;

}  // namespace convc::price
