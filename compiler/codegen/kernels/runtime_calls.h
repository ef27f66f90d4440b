// Makes a lowered pipeline call convc's runtime instead of Halide's.
#pragma once

#include <Halide.h>

#include <cstddef>

namespace convc {

inline const std::string kLaunchCall = "convc_rt_launch";

struct ScratchSizes {
  std::size_t shared = 0;  // allocated outside any parallel loop
  std::size_t task = 0;
};

// Gives each allocation that is too large for the stack a fixed place in the caller's workspace.
// Throws InputError for one whose size has no constant bound.
Halide::Internal::Stmt place_in_workspace(const Halide::Internal::Stmt& body, ScratchSizes& sizes);

// Routes parallel loops, scratch memory, launches and failed assertions through the user context.
void redirect_runtime_calls(Halide::Module& module);

}  // namespace convc
