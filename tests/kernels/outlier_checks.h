// Runs kernels on data with outliers, infinities and NaN, and holds them to the direct sum.
#pragma once

#include "tests/kernels/support.h"

namespace convc {

// Each kind of outlier in the input, and then weights that are not finite.
void check_outliers(const Library& library, bool assertions = false);

// One line for each promise that the output breaks. `ordinary` is the input without its outliers.
std::string broken_promises(const Problem& problem, const Format& format, const Operands& operands,
                            const Array& ordinary, const Array& output);

}  // namespace convc
