// How large the terms of an 8-bit layer's sums can be.
#pragma once

#include "core/layer/problem.h"

namespace convc {

// The largest distance of any value of the type from a zero point.
int reach_of(DType type, int zero_point);

// The most that one product of an input and a weight can add to a sum.
double largest_product(const Problem& problem);

}  // namespace convc
