// What Halide makes of a plan.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/layer/plan.h"
#include "core/layer/target.h"
#include "tools/analysis/hot_loop.h"

namespace convc {

struct LoweredPlan {
  std::vector<std::string> loop_nest;  // indented lines
  TripCounts trips;
  std::size_t shared_workspace = 0;
  std::size_t workspace_per_thread = 0;
  std::string assembly;
  std::string opencl_source;
};

// LLVM aborts on failure, so call this in a child process.
LoweredPlan lower_plan(const Problem& problem, const Plan& plan, const Target& target);

}  // namespace convc
