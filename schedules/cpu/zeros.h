// Skips the steps of a product whose input is zero, as about half are after a ReLU.
//
// Pixels have their zeros in different channels, so a register tile is one pixel, and each of its
// multiplications loads a vector of weights. Those must come from the first-level cache, so all
// pixels of a block take their turn on one partial sum's weights before the next.
#pragma once

#include "schedules/lowering.h"

namespace convc {

struct ZeroSkipping {
  // Suffixes of loop names. The loops over a block may be absent.
  std::string step_loop, pixel_loop, row_loop;
  int block_width = 1;
  int step_elements = 1;     // of the weights
  int prefetched_lines = 0;  // of the next partial sum's weights, by each pixel
};

// Nothing is skipped where `zeros_matter`, which may depend on the panel.
void skip_zeros(const ZeroSkipping& skipping, const Halide::Expr& zeros_matter, Lowering& lowering);

}  // namespace convc
