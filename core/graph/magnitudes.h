// What a graph's constants show about the magnitudes of its tensors.
#pragma once

#include <set>

#include "core/graph/graph.h"

namespace convc::ir {

// The tensors that F16 would spoil even if all data were near 1, such as scores with a mask of
// -1e12, or a norm that is kept above 1e-12.
std::set<ValueId> beyond_half_range(const Graph& graph);

}  // namespace convc::ir
