// What the cost model expects each layer to take on the target, in floats and in bytes.
#pragma once

#include "tools/quantizer/qdq.h"

namespace convc::quantizer {

// In seconds.
struct Costs {
  std::vector<double> in_floats, in_bytes;  // for each layer
  // For each site, the price of making its bytes: beside the floats, and in their place.
  std::vector<double> beside, instead;
  double total = 0;  // of the float model
};

Costs costs_on(const Target& target, const Network& network, const Calibration& calibration,
               const ImportOptions& options);

}  // namespace convc::quantizer
