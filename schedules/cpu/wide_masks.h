// Splits masked loads and stores that are wider than a register, each piece with a mask of its own.
//
// Halide's own split aborts when one lane is left over. It also cuts up one wide mask, and without
// AVX-512, LLVM 21 then loads the whole of a piece whose mask it finds, late, to be empty.
#pragma once

#include "schedules/cpu/cpu.h"
#include "schedules/lowering.h"

namespace convc {

Lowering::Pass split_wide_masks(const Cpu& cpu);

}  // namespace convc
