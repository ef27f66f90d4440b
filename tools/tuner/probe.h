// Operands, and the reference's answer at a sample of outputs, worked out once for all of a
// layer's candidates.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/harness/bounds.h"

namespace convc {

struct Probe {
  // With a `period`, each operand repeats after that many elements, so a bundle can stay small.
  explicit Probe(const Problem& problem, std::int64_t period = 0);

  // Why the output is wrong; empty if it is right.
  [[nodiscard]] std::string fault(const Array& output, const ErrorSize& bound) const;

  struct Sample {
    std::int64_t index;
    double value;
  };
  Operands operands;
  std::vector<Sample> samples;
};

// Those that are present, in the order in which the runner reads them.
std::vector<Array*> arrays_of(Operands& operands);

}  // namespace convc
