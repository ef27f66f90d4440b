// Instructions that Halide lacks, or has only together with a whole processor's other extensions.
//
// Halide splits an unknown call on vectors into scalars. So a pass puts the operands in a stack
// slot and calls a function with its address. That function is a few lines of LLVM's IR, and once
// it is inlined, only the instruction is left.
#pragma once

#include <Halide.h>

#include "core/llvm/machine_code.h"
#include "schedules/schedule.h"

namespace convc {

// Gives each sum of dot products to an instruction of the platform that can take it.
Halide::Internal::Stmt call_instructions(const Halide::Internal::Stmt& body,
                                         const Platform& platform);

// With the features of the platform's instructions, and the functions that the module calls.
Machine machine_for(const std::string& triple, const Platform& platform,
                    const Halide::Module& module);

}  // namespace convc
