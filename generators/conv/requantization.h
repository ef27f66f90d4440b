// The constants that turn an 8-bit layer's int32 sums into outputs.
#pragma once

#include <cstdint>
#include <utility>

#include "core/layer/problem.h"

namespace convc {

struct Rescale {
  std::int32_t multiplier = 0;  // the bits of a float for nearest_even, otherwise Q0.31
  std::int32_t shift = 0;       // not for nearest_even; positive is to the left
};

Rescale rescale_of(const Problem& problem, int channel);
bool has_left_shift(const Problem& problem);

// The lowest and highest output, with the activation applied.
std::pair<int, int> output_range(const Problem& problem);

// The largest distance of any value of the type from a zero point.
int reach_of(DType type, int zero_point);

// The most that one product of an input and a weight can add to a sum.
double largest_product(const Problem& problem);

}  // namespace convc
