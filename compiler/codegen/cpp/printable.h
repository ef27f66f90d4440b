// Rewrites what Halide's C++ printer would refuse, or would print with another meaning.
#pragma once

#include <Halide.h>

namespace convc {

Halide::Internal::Stmt printable_as_cpp(const Halide::Internal::Stmt& body);

}  // namespace convc
