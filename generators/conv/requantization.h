// The constants that turn an 8-bit layer's int32 sums into outputs.
#pragma once

#include <cstdint>
#include <utility>

#include "core/layer/byte_products.h"

namespace convc {

struct Rescale {
  std::int32_t multiplier = 0;  // the bits of a float for nearest_even, otherwise Q0.31
  std::int32_t shift = 0;       // not for nearest_even; positive is to the left
};

Rescale rescale_of(const Problem& problem, int channel);
bool has_left_shift(const Problem& problem);

// The lowest and highest output, with the activation applied.
std::pair<int, int> output_range(const Problem& problem);

}  // namespace convc
