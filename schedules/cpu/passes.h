// Rewrites of a lowered CPU pipeline that Halide's directives cannot express.
#pragma once

#include "schedules/cpu/cpu.h"
#include "schedules/lowering.h"

namespace convc {

// A masked store makes Halide mask every load that feeds it, which forces sums out of registers.
// Only the caller's tensors need that; scratch and packed weights cover whole vectors.
Halide::Internal::Stmt unmask_padded_loads(const Halide::Internal::Stmt& body);

// Gives each vector access to the caller's tensors whose stride is known only at run time a
// contiguous version. Where the CPU's masks are slow, only whole vectors take that.
Lowering::Pass prefer_dense_vectors(const Cpu& cpu, const std::string& output);

// Divides by a run-time size once, where both operands become known. LLVM leaves a division in
// its loop or branch, since it might trap.
Halide::Internal::Stmt hoist_divisions(const Halide::Internal::Stmt& body);

// Makes one loop of directly nested parallel loops. Fusing them in the schedule instead would put
// divisions into every bound, where Halide can no longer prove that a tile's size is constant.
Halide::Internal::Stmt collapse_parallel_loops(const Halide::Internal::Stmt& body);

// These two are for CPUs whose masks are slow or missing. Only the last panel of a layer's channels
// can be partly filled, so a loop over panels gets a body without masks and one with fixed masks.
// A store with a fixed mask then becomes a few narrower ones.
Lowering::Pass set_last_panel_apart(const std::string& output, int panel_width);
Halide::Internal::Stmt store_in_pieces(const Halide::Internal::Stmt& body);

// x86 has no instruction for the fixed-point product of an 8-bit layer's sum and multiplier.
// Halide's stand-in for it saturates in 64 bits, which a multiplier from 0 up never needs.
Lowering::Pass unsaturate_products(const Cpu& cpu);

// Splits masked loads and stores that are wider than a register, each piece with a mask of its own.
// Halide's own split aborts when one lane is left over. It also cuts up one wide mask, and without
// AVX-512, LLVM 21 then loads the whole of a piece whose mask it finds, late, to be empty.
Lowering::Pass split_wide_masks(const Cpu& cpu);

// Names an interleaving of odd counts of 64-bit elements before it is stored. On Arm, Halide would
// otherwise pick an interleaving store of one lane, and abort.
Halide::Internal::Stmt name_odd_interleavings(const Halide::Internal::Stmt& body);

// Keeps LLVM 21 from joining the 16-byte pieces of a vector of 96, 160, 224, ... bytes. On x86 it
// merges two neighbouring stores of such pieces. If the first begins in the middle of the vector,
// the merged store takes its lanes from 16 bytes too early.
Lowering::Pass keep_pieces_apart(const Cpu& cpu);

}  // namespace convc
