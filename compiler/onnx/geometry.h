// The sizes, strides and padding of a Conv, ConvTranspose or QLinearConv node.
#pragma once

#include <string>
#include <vector>

#include "compiler/onnx/graph.h"
#include "compiler/onnx/shapes.h"
#include "core/layer/problem.h"

namespace convc {

bool is_convolution(const Node& node);
std::string weights_of(const Node& node);
// Empty for a node without one.
std::string bias_of(const Node& node);

// These throw InputError for a node that is malformed, or is not 1D or 2D.

// Three or four sizes, symbolic where the graph does not give them.
std::vector<Size> input_sizes_of(const Node& node, const Shapes& shapes);
// An F32 Problem in NCHW with ONNX's weights layout. `typical` sizes the run-time axes.
Problem read_geometry(const Node& node, const Shapes& shapes, const Shapes& typical);

}  // namespace convc
