// Winograd mixes all the samples of a tile, so the rounding of a huge one would swamp outputs whose
// windows lack it, and an infinity or a NaN would reach them all. Such a tile is spoiled:
//
//   inspection.cpp   compares the largest sample of each tile with the largest of each window
//   mending.cpp      sums a spoiled tile directly
//
// Both look only at the tile's own samples, so no result depends on how tiles are shared out.
#pragma once

#include "generators/conv/winograd_tiles.h"

namespace convc {

// The flags of a verdict. A window is blank if all its samples are zero.
constexpr int kSpoiled = 1;
constexpr int kHasBlanks = 2;  // the tile has blank windows beside others
constexpr int kHasNan = 4;
constexpr int kIsBlank = 8;  // this output's window is one of those

Inspection inspect_tiles(const Convolution& conv, const Tiles& tiles);

// Takes and returns a sum in terms of the dims of Stages::result.
Halide::Expr mend_spoiled_tiles(Convolution& conv, const Tiles& tiles, const Halide::Expr& sum);

}  // namespace convc
