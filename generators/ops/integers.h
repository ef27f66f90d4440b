// Integer arithmetic as ONNX has it. Halide's own takes it that S32 and S64 never overflow, and
// rounds quotients down.
#pragma once

#include <Halide.h>

#include "core/graph/formula.h"

namespace convc::integers {

// For any operation on integers or booleans. `b` is ignored where there is one operand.
Halide::Expr wrapping(ir::Operation operation, const Halide::Expr& a, const Halide::Expr& b);

// The same for indices and sizes, which do not overflow, in a form that Halide can reason about.
Halide::Expr on_positions(ir::Operation operation, const Halide::Expr& a, const Halide::Expr& b);

// As ir::Operation::Cast does, from a float or an integer.
Halide::Expr converted(Halide::Type type, const Halide::Expr& value);

}  // namespace convc::integers
