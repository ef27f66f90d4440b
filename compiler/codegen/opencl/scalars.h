// The OpenCL C for one lane of a Halide expression.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

namespace convc {

// The name of an element of this type.
std::string opencl_type(Halide::Type type);

// A constant, or an operation on operands that are printed already. Throws RunError for an
// operation that OpenCL lacks.
std::string opencl_operation(const Halide::Expr& e, const std::vector<std::string>& operands);

}  // namespace convc
