// Keeps an app's branch protection on: CET on x86, and BTI on Arm. The linker switches it off for
// the whole program if one object is not marked, and Halide marks none.
#pragma once

#include <string>

#include "core/layer/target.h"

namespace convc {

// Gives every place that a pointer can lead to a landing instruction, and marks the object.
std::string with_branch_protection(const std::string& assembly, Processor processor);

// Has the C compiler do the same.
std::vector<std::string> branch_protection_flags(Processor processor);

}  // namespace convc
