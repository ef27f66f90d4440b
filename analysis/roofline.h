// Where a layer stands between the limits of arithmetic and of memory.
#pragma once

#include <cstdint>
#include <functional>
#include <numeric>

#include "spec/problem.h"

namespace convc {

// The bytes that one run must move: each tensor once, and the packed weights.
inline double least_traffic(const Problem& problem, double packed_bytes) {
  const auto count = [](const Sizes& sizes) {
    return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<>());
  };
  const double outputs = count(problem.output_sizes()) * (problem.residual ? 2 : 1);
  return (count(problem.input_sizes()) + outputs) * size_of(problem.dtype) + packed_bytes;
}

}  // namespace convc
