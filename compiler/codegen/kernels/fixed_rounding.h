// Leaves no compiler a choice in how a kernel rounds, as --reproducible needs.
//
// Where an algorithm's text adds a product of F32, the two are fused. Every other operation is
// rounded by itself, in the order of the text. This is part of version 1 of a Recipe.
#pragma once

#include <Halide.h>

namespace convc {

// A pure extern call of (a, b, c), which each Backend turns into a * b + c with one rounding.
inline const std::string kFusedCall = "convc_fused";

// Rewrites all stages of a scheduled pipeline. It must then be lowered with StrictFloat.
void fix_rounding(const Halide::Func& output);

}  // namespace convc
