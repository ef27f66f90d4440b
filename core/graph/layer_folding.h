// What can become part of a convolution's own Problem and weights.
#pragma once

#include "core/graph/graph.h"

namespace convc::ir {

// Each returns whether it changed the layer.

// Has the layer read the tensor that `producer`, the Map that gives its input, transposes or pads
// with zeros.
bool join_input(const Graph& graph, const Map& producer, Convolution& layer);

// Folds a finish that only scales and shifts each channel, as a batch normalization does.
bool fold_finish(Graph& graph, Convolution& layer);

}  // namespace convc::ir
