// Says which sizes a model takes, for a user whose own were refused.
#pragma once

#include "core/graph/graph.h"

namespace convc::ir {

bool takes_sizes(const Graph& graph, const Symbols& symbols);

// Such as `image[2] and image[3] may be multiples of 32`. It may leave out some that would do. It
// is empty where any size will, or where no rule shows.
std::string sizes_that_do(const Graph& graph);

// The same as the end of an error's sentence.
std::string size_advice(const Graph& graph);

}  // namespace convc::ir
