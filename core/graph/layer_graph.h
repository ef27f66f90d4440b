// A spec's layer as a graph of one node.
#pragma once

#include "core/graph/graph.h"
#include "core/layer/spec.h"

namespace convc::ir {

// Its inputs are the layer's input and then its residual, in the Problem's layout. The residual and
// the activation are the node's finish. Without `constants`, the weights and bias have no values.
Graph graph_of_layer(const Problem& problem, const Constants* constants = nullptr);

}  // namespace convc::ir
