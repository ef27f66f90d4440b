// Elementary functions of F32 that vectorise. Each is within 2e-6 of the exact value, relative to
// the larger of that and 0.01, and treats infinity and NaN as C's does. Halide's own are scalar
// calls, or lose both.
#pragma once

#include "generators/conv/elements.h"

namespace convc::functions {

// False for NaN, which Halide's strict_le is not on x86.
Halide::Expr at_most(const Halide::Expr& a, const Halide::Expr& b);
// NaN if either side is.
Halide::Expr minimum(const Halide::Expr& a, const Halide::Expr& b);
Halide::Expr maximum(const Halide::Expr& a, const Halide::Expr& b);
// These two and those above take F64 too.
Halide::Expr negated(const Halide::Expr& x);
Halide::Expr nearest_half(const Halide::Expr& x);

Halide::Expr nearest_bfloat(const Halide::Expr& x);

Halide::Expr exp(const Halide::Expr& x);
Halide::Expr expm1(const Halide::Expr& x);
Halide::Expr log(const Halide::Expr& x);
Halide::Expr log1p(const Halide::Expr& x);
Halide::Expr pow(const Halide::Expr& x, const Halide::Expr& y);
Halide::Expr sigmoid(const Halide::Expr& x);
Halide::Expr tanh(const Halide::Expr& x);
Halide::Expr erf(const Halide::Expr& x);
Halide::Expr erfc(const Halide::Expr& x);
Halide::Expr sin(const Halide::Expr& x);
Halide::Expr cos(const Halide::Expr& x);
Halide::Expr atan(const Halide::Expr& x);

}  // namespace convc::functions
