// Measures what rounding does to a model's outputs. One compiled float model does that for every
// choice, since further inputs switch each rounding's error on:
//
//   input'  = input + switch * (rounded(input) - input)
//   result  = layer(input', weights) + switch * layer(input', rounded(weights) - weights)
#pragma once

#include "tools/quantizer/qdq.h"

namespace convc::quantizer {

// F16 has three more bits than a row's largest weights have as bytes, and more for the others.
constexpr float kHarmOfHalves = 0.125;

// The distance of each output with one rounding alone.
struct Harms {
  std::vector<Errors> inputs, weights;  // for each layer, as Form::Bytes has them
  std::vector<Errors> weights_alone;    // for each layer, as Form::ByteWeights has them
  std::vector<Errors> sharing;          // for each site; see Choice::shares_bytes
};

class Probe {
 public:
  Probe(const Network& network, const Calibration& calibration, bool has_halves,
        const Workshop& workshop);

  // On as many of the samples as take a short while.
  [[nodiscard]] Harms harms(const std::vector<const Sample*>& samples) const;
  // Nearly those of qdq_model().
  [[nodiscard]] Errors errors(const Choice& choice,
                              const std::vector<const Sample*>& samples) const;

 private:
  [[nodiscard]] CompiledModel::Run run_with(const Sample& sample, const Floats& switches) const;
  [[nodiscard]] float share_alone(std::size_t layer) const;

  const Network& network_;
  const Calibration& calibration_;
  CompiledModel compiled_;
};

// At most so many, evenly spread.
std::vector<const Sample*> some_of(const std::vector<const Sample*>& samples, std::size_t most);

}  // namespace convc::quantizer
