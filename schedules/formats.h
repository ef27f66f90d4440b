// What every schedule needs to know about Formats: which are valid, and which Winograd
// transforms stay within the error bounds.
#pragma once

#include <string>
#include <vector>

#include "core/layer/plan.h"

namespace convc {

// Why the algorithms cannot compute the problem rightly in this Format; empty if they can.
std::string format_fault(const Problem& problem, const Format& format);

// Whether phases share a tile of tensor cores although some lack a tap. An infinite input meets the
// zeros that stand for those, so no new plan has such a Format.
bool multiplies_absent_taps(const Problem& problem, const Format& format);

// Why no Winograd Format can apply to the problem; empty if one may.
std::string why_not_winograd(const Problem& problem);

// `base` with each transform worth trying, of at most `max_points` points per axis, and with the
// longest sum_interval that keeps it within the error bound.
std::vector<Format> winograd_formats(const Problem& problem, Format base, int max_points,
                                     bool may_wrap = false);

// Whether its int32 sums may overflow on the way to a right result. Vector instructions allow that,
// but source code does not.
bool sums_may_wrap(const Format& format);

// Whether the weights, less their zero points, always fit a signed byte.
bool weights_fit_bytes(const Problem& problem);

// The most 8-bit products that F32 sums exactly.
int exact_float_terms(const Problem& problem);

// A relative L2 error that the Format is unlikely to exceed, for Problem::max_error.
double likely_error(const Problem& problem, const Format& format);

}  // namespace convc
