// Writes a network as a model with QuantizeLinear and DequantizeLinear nodes.
#pragma once

#include "tools/quantizer/calibration.h"

namespace convc::quantizer {

enum class Form : std::uint8_t {
  Float,
  HalfWeights,  // where the budget does not allow those for all; see Choice::has_halves
  ByteWeights,  // which are widened while compiling, and only make the file smaller
  Bytes,        // its input too, so that it multiplies integers
};

struct Choice {
  std::vector<Form> forms;  // for each layer
  // For each site, whether its other readers take the bytes too, so that no floats are stored.
  std::vector<bool> shares_bytes;
  bool has_halves = false;  // large float constants are stored in F16, where they fit

  Choice(const Network& network, Form form, bool halves);

  [[nodiscard]] int byte_readers(const Site& site) const;
  bool operator==(const Choice& other) const {
    return forms == other.forms && shares_bytes == other.shares_bytes &&
           has_halves == other.has_halves;
  }
};

struct QdqModel {
  SourceModel model;
  // By the labels of nodes: the layers, and the sites that new nodes convert.
  std::map<std::string, int> layers, sites;
  std::vector<bool> is_half;  // for each layer's weights
};

QdqModel qdq_model(const Network& network, const Calibration& calibration, const Choice& choice);

// A float layer's weights, in F16 if that is wanted and holds them.
std::string add_float_weights(Editor& editor, const Weights& weights, bool wants_half);
// Does the same to the large constants that nodes other than layers read.
void store_other_halves(const Network& network, Editor& editor);

}  // namespace convc::quantizer
