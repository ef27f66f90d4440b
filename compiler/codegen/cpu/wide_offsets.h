// Computes offsets into the caller's tensors in 64 bits.
//
// Every offset that is used fits in 32, but Halide turns (x - 1) * stride into x * stride - stride,
// whose first part need not.
#pragma once

#include <Halide.h>

namespace convc {

Halide::Internal::Stmt widen_offsets(const Halide::Internal::Stmt& body);

}  // namespace convc
