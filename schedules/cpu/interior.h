// A second version of the code that reads the input, for tiles that lie wholly inside the image.
// It has no clamps or padding, and constant offsets between pixels.
#pragma once

#include <map>

#include "schedules/lowering.h"

namespace convc {

// `reader` is the stage that calls `source`. `tile` gives, for those of its dims that vary within
// one tile, their range in terms of its dims.
void add_interior_version(const Problem& problem, Halide::Func reader,
                          const std::map<std::string, Halide::Internal::Interval>& tile,
                          Lowering& lowering);

}  // namespace convc
