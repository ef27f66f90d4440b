// How an 8-bit kernel's int32 sum becomes an output value.
#pragma once

#include <cstdint>

#include "core/layer/problem.h"

namespace convc {

// Scales by the problem's rounding rule, adds the zero point and applies the activation.
int requantize(const Problem& problem, int channel, std::int32_t sum);

}  // namespace convc
