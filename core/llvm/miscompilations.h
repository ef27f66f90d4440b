// Rewrites the instructions that LLVM is known to compile wrongly.
#pragma once

namespace llvm {
class Module;
}

namespace convc {

// For the processor of the module's triple. No optimisation may follow, since it would undo this.
void avoid_miscompilations(llvm::Module& module);

}  // namespace convc
