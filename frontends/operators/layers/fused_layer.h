// A convolution of the graph, together with the model's nodes that its kernel absorbs.
//
// An app computes the nodes that are left to it, so a kernel must absorb the same ones in every
// release. These rules therefore name the model's operators, where the graph's own fusion takes any
// formula, and they use only the sizes and constants that the file plainly states.
#pragma once

#include "frontends/operators/translation.h"

namespace convc {

// Weights or a bias: the model's tensor, and its value where that is known.
struct LayerParameter {
  std::string tensor;
  std::optional<Array> value;
};

struct FusedLayer {
  Problem problem;
  std::vector<const SourceNode*> nodes;  // the convolution, then each node absorbed after it
  int rank = 4;                          // of its tensors in the model
  std::string input, residual{};
  LayerParameter weights{}, bias{};

  [[nodiscard]] const std::string& output() const { return nodes.back()->outputs[0]; }
};

// The model while its layers are picked.
struct Picking {
  const SourceModel& model;
  Translation translation;
  std::set<std::string> restated{};        // stored tensors in another type, order or shape
  std::set<const SourceNode*> absorbed{};  // by earlier layers

  // nullptr unless the tensor is stored or restated.
  [[nodiscard]] const Array* plain_constant(const std::string& tensor) const;
  // The only reader of the layer's output, unless that is an output of the model or taken.
  [[nodiscard]] const SourceNode* next_node(const FusedLayer& layer) const;
  // With any value that the graph has for it, in the model's type.
  [[nodiscard]] LayerParameter parameter(const std::string& tensor) const;
};

// Lowers all nodes, but leaves a size to run time unless the file plainly states it.
Picking translate_for_layers(const SourceModel& model, const ModelPart& part,
                             const InputSizes& typical);

// Each of these absorbs the following nodes where the kernel can compute them, and otherwise
// leaves the layer as it is.

// BatchNormalization, and Add or Mul by a constant for each channel. The parameters become F32.
void fold_channel_arithmetic(FusedLayer& layer, const Picking& picking);
void fuse_residual(FusedLayer& layer, const Picking& picking);
void fuse_activation(FusedLayer& layer, const Picking& picking);

// Completes a layer whose node is a QLinearConv. Throws InputError where no kernel can compute it.
void read_qlinear_conv(FusedLayer& layer, const Picking& picking);
// Makes an 8-bit layer of a float one between DequantizeLinear and QuantizeLinear nodes, and
// returns whether it did.
bool fuse_quantization(FusedLayer& layer, const Picking& picking);

}  // namespace convc
