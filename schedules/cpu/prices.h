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
  return 1.0 * w.multiply_cycles +           //
         0.0186 * w.near_latency +           //
         1.19 * w.spills +                   //
         1.06 * w.crowded_weights +          //
         0.489 * w.crowded_sums +            //
         0.148 * w.unrolled_vectors +        //
         0.142 * w.stacked_rows +            //
         0.0466 * w.broadcast_loads +        //
         0.317 * w.vector_loads +            //
         0.0228 * w.weight_loads +           //
         0.31 * w.reloaded_weights +         //
         0.0833 * w.iterations +             //
         0.484 * w.inner_loops +             //
         1.91 * w.tiles +                    //
         0.834 * w.partial_sums +            //
         1.48 * w.part_additions +           //
         0.846 * w.conversions +             //
         0.274 * w.border_vectors +          //
         0.369 * w.border_broadcasts +       //
         0.106 * w.border_rows +             //
         0.0979 * w.set_conflicts +          //
         2.11 * w.copied_pixels +            //
         2.0 * w.masked_copies +             //
         1.31 * w.copied_vectors +           //
         0.293 * w.gathered_elements +       //
         1.07 * w.copies_beyond_level1 +     //
         23.9 * w.copies_beyond_level2 +     //
         0.665 * w.stores +                  //
         0.823 * w.stored_rows +             //
         2.36 * w.scattered_stores +         //
         0.386 * w.masked_stores +           //
         8.82 * w.slow_masked_stores +       //
         0.416 * w.transform_operations +    //
         1.68 * w.transformed_inputs +       //
         1.09 * w.transformed_outputs +      //
         6.61 * w.transform_tiles +          //
         1.01 * w.border_samples +           //
         0.0611 * w.transform_spills +       //
         1.26 * w.tiles_beyond_level1 +      //
         1.54 * w.inputs_beyond_level2 +     //
         1.39 * w.sums_beyond_level2 +       //
         0.116 * w.weights_from_level2 +     //
         0.26 * w.rereads_from_level3 +      //
         1.06 * w.rereads_from_memory +      //
         0.797 * w.weights_from_level3 +     //
         6.43 * w.weights_from_memory +      //
         0.606 * w.prefetched_from_level3 +  //
         2.31 * w.prefetched_from_memory +   //
         0.526 * w.memory_bound_cycles +     //
         0.12 * w.prefetches +               //
         1.07 * w.competing_prefetches +     //
         0.3 * w.halo_lines +                //
         0.178 * w.operands_from_level2 +    //
         0.68 * w.operands_from_level3 +     //
         0.479 * w.prefetched_operands +     //
         1.73 * w.operands_from_memory +     //
         0.674 * w.images_from_level3 +      //
         9.26 * w.images_from_memory +       //
         0.371 * w.image_lines +             //
         0.389 * w.strided_lines +           //
         0.0814 * w.strided_level1_lines +   //
         15.6 * w.plane_lines +              //
         17.2 * w.plane_starts +             //
         23.7 * w.stream_starts +            //
         81.3 * w.tasks;
}

}  // namespace convc
