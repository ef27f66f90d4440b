// A model's layers, and the tensors that they read.
#pragma once

#include <cmath>

#include "frontends/operators/translation.h"
#include "tools/quantizer/editor.h"
#include "tools/quantizer/numerics/rounding.h"

namespace convc::quantizer {

constexpr int kNone = -1;

// A Conv, ConvTranspose, Gemm or MatMul with constant weights, or a Gather from a table.
struct Layer {
  const SourceNode* node = nullptr;
  std::string
      output{};  // after the nodes that only scale or shift it, which `weights` has taken in
  Weights weights{};
  std::vector<Window> windows{};
  double share_of_taps = 1;  // see Moments
  int site = kNone;          // a table has none
  // Layers with the same weights must round them alike, to store them once.
  int first_sharer = 0, sharers = 1;

  [[nodiscard]] const std::string& input() const { return node->inputs[site == kNone ? 1 : 0]; }
};

// A tensor that layers read, and that may therefore become bytes.
struct Site {
  std::string tensor;
  int image_axes = 0;  // those after the channels
  std::vector<int> layers{};
  std::set<const SourceNode*> other_readers{};  // such as a residual's Add
  bool stays_float = false;                     // for an output or a subgraph
  bool is_pooled = true;  // its pixels reach the outputs only through means over the whole image
  // The layer whose weights can take the tensor's factors, since all nodes between them pass those
  // on. A Clip does that only for a grid that ends at its top.
  int source = kNone;
  float top = HUGE_VALF;

  [[nodiscard]] bool can_share() const { return !other_readers.empty() && !stays_float; }
};

struct Network {
  // Throws InputError for a model that cannot be quantized.
  Network(const SourceModel& given, const ImportOptions& options);

  SourceModel model;
  std::vector<Layer> layers;
  std::vector<Site> sites;
  std::map<const SourceNode*, int> layer_of;  // also of the nodes that a layer has taken in

  [[nodiscard]] Editor editor() const { return {model, static_cast<int>(model.opsets.at(""))}; }

 private:
  Network(const SourceModel& given, const Translation& translation);
};

// Throws InputError for a model that has quantized operators.
void check_is_float(const SourceModel& model);

// The layer's operator on other operands, of which `bias` may be empty. It has the layer's name if
// it is given an output. Gives the name of its result, and of the operator's node in `label`.
std::string add_layer_node(Editor& editor, const Layer& layer, const std::string& input,
                           const std::string& weights, const std::string& bias,
                           const std::string& output = {}, std::string* label = nullptr);

}  // namespace convc::quantizer
