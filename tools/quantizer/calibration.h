// Runs the float model on the samples, and finds each tensor's grid and each layer's bytes.
#pragma once

#include "tools/quantizer/network.h"
#include "tools/quantizer/samples.h"

namespace convc::quantizer {

struct Calibration {
  std::vector<Grid> grids;  // for each site
  // For each layer: its weights for an input on its site's grid, and for one that stays float.
  std::vector<ByteWeights> on_bytes, on_floats;
};

// Also gives each sample its expected outputs. Throws InputError, naming the file, for a sample
// that gives a layer an input that is not finite.
Calibration calibrate(const Network& network, std::vector<Sample>& samples,
                      const Workshop& workshop);

}  // namespace convc::quantizer
