// Spends an allowance of error where it saves the most time.
#pragma once

#include "tools/quantizer/costs.h"
#include "tools/quantizer/probe.h"

namespace convc::quantizer {

// The errors of different roundings are taken to be independent, so that their squares add up. Each
// output's sum stays within the allowance. A layer multiplies bytes only where that saves time.
Choice choose(const Network& network, const Harms& harms, const Costs& costs, bool has_halves,
              double allowance);

// That sum's root, for the output that has the largest.
double expected_error(const Network& network, const Harms& harms, const Choice& choice);

}  // namespace convc::quantizer
