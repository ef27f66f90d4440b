// Versions of the code that reads the input, chosen by where a tile lies.
#pragma once

#include <map>

#include "schedules/lowering.h"

namespace convc {

// For each dim of a stage that varies within one tile, its range in terms of the stage's dims.
using TileRanges = std::map<std::string, Halide::Internal::Interval>;

// Tiles wholly inside the image get code with no clamps or padding, and with constant offsets
// between pixels. `reader` is the stage that calls `source`.
void add_interior_version(const Problem& problem, const Halide::Func& reader,
                          const TileRanges& tile, Lowering& lowering);

// Where few tiles are interior, one version with constant offsets serves them all.
void add_dense_version(const Problem& problem, const Halide::Func& reader, Lowering& lowering);

// Leaves out the taps at which a tile of `operand` reads nothing but zero padding. `tap_loops`
// are the ends of the names of loops whose bodies only add to sums. Where `zeros_matter`, nothing
// is left out.
void skip_padding(const TileRanges& tile, const std::vector<std::string>& tap_loops,
                  const Halide::Expr& zeros_matter, Lowering& lowering);

}  // namespace convc
