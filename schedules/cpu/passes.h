// Rewrites of a lowered CPU pipeline that Halide's directives cannot express.
#pragma once

#include "schedules/lowering.h"

namespace convc {

// A masked store makes Halide mask every load that feeds it, which forces sums out of registers.
// Only the caller's tensors need that; scratch and packed weights cover whole vectors.
Halide::Internal::Stmt unmask_padded_loads(const Halide::Internal::Stmt& body);

// Where several register tiles in turn read the same `span` packed weights, has each of them
// fetch its share of the next span, so that memory stays busy all the time.
struct WeightPrefetch {
  std::string step_loop;  // suffixes of loop names
  std::vector<std::string> tile_loops;
  int span = 0;
  int tiles = 1;
  int per_iteration = 0;  // weights that one iteration of the step loop reads
};
Lowering::Pass prefetch_weights(const WeightPrefetch& prefetch);

}  // namespace convc
