// How much of a tensor is zero, which decides whether a layer gains from skipping zeros.
#pragma once

#include "core/graph/graph.h"

namespace convc::ir {

// For each value, a guess at the share of its elements that are zero. It looks only at the graph.
std::vector<float> expected_zeros(const Graph& graph);

}  // namespace convc::ir
