// A Layer is a convolution node together with the neighbours that its kernel absorbs.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/onnx/constants.h"
#include "compiler/onnx/graph.h"
#include "compiler/onnx/shapes.h"
#include "core/layer/array.h"
#include "core/layer/problem.h"

namespace convc {

// What is known of the model while its layers are read.
struct Analysis {
  const Graph& graph;
  const Shapes& shapes;
  ConstantFolder& constants;
  std::set<const Node*> absorbed;  // by earlier layers
};

// Weights or a bias: the graph's tensor, and its value where that is known.
struct Operand {
  std::string tensor;
  std::optional<Array> value;
};

struct Layer {
  Problem problem;
  std::vector<const Node*> nodes;  // the convolution, then each node absorbed after it
  std::string input;
  std::string residual;
  Operand weights;
  Operand bias;

  [[nodiscard]] const std::string& output() const { return nodes.back()->output(0); }
};

Operand read_operand(const std::string& tensor, Analysis& analysis);

// The only reader of the layer's output, unless that is an output of the graph or taken.
const Node* next_node(const Layer& layer, const Analysis& analysis);

// Each of these absorbs the following nodes where the kernel can compute them, and otherwise
// leaves the layer as it is.

// BatchNormalization, and Add or Mul by a constant for each channel. The operands become F32.
void fold_channel_arithmetic(Layer& layer, Analysis& analysis);
void fuse_residual(Layer& layer, Analysis& analysis);
void fuse_activation(Layer& layer, Analysis& analysis);

// Completes a layer whose node is a QLinearConv. Throws InputError where no kernel can compute it.
void read_qlinear_conv(Layer& layer, Analysis& analysis);
// Makes an 8-bit layer of a float one between DequantizeLinear and QuantizeLinear nodes, and
// returns whether it did.
bool fuse_quantization(Layer& layer, Analysis& analysis);

}  // namespace convc
