// Seeded operands that are the same on every machine.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/reference/reference.h"

namespace convc {

// SplitMix64. The standard library's distributions differ between implementations.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  double real(double low, double high);
  // Both ends included.
  int integer(int low, int high);

 private:
  std::uint64_t state_;
};

Array uniform_array(DType dtype, const std::vector<std::int64_t>& sizes, double low, double high,
                    Random& random);

// A family of operands. Weights are scaled to the length of the reduction.
struct DataKind {
  std::string name;

  // Floats: inputs are uniform in [input_low, input_high], and outputs are near output_size.
  double input_low = -1;
  double input_high = 1;
  bool positive_weights = false;
  double output_size = 1;

  enum class Bytes : std::uint8_t {
    FullRange,
    Extremes,     // only the two ends of the range
    Unsaturated,  // close enough to the zero points that most outputs are not clamped
  };
  Bytes bytes = Bytes::FullRange;
};

// The families that a kernel of this type is verified on, at least three. The first is ordinary.
std::vector<DataKind> data_kinds(DType dtype);

Operands random_operands(const Problem& problem, const DataKind& kind, Random& random);

}  // namespace convc
