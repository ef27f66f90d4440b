// What can become part of a convolution's own Problem and weights.
#pragma once

#include <valarray>

#include "core/graph/graph.h"

namespace convc::ir {

// Multiplies F32 weights by a factor for each output channel.
Array scaled_weights(const Problem& problem, Array weights, const std::valarray<double>& scale);

// Each of these returns whether it changed the layer.

// Has the layer read the tensor that `producer`, the Map that gives its input, transposes or pads
// with zeros.
bool join_input(const Graph& graph, const Map& producer, Convolution& layer);

// Folds a finish that only scales and shifts each channel, as a batch normalization does.
bool fold_finish(Graph& graph, Convolution& layer);

}  // namespace convc::ir
