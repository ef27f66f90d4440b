// Keeps LLVM 21 from joining the 16-byte pieces of a vector of 96, 160, 224, ... bytes.
//
// On x86 it merges two neighbouring stores of such pieces. If the first begins in the middle of the
// vector, the merged store takes its lanes from 16 bytes too early.
#pragma once

#include "schedules/cpu/cpu.h"
#include "schedules/lowering.h"

namespace convc {

Lowering::Pass keep_pieces_apart(const Cpu& cpu);

}  // namespace convc
