// Builds several candidates into one program, so that they share the cost of linking it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/layer/plan.h"
#include "tools/harness/runner.h"

namespace convc {

struct BatchOptions {
  Target target;
  Execution execution;              // for that target
  double build_limit_seconds = 60;  // for each plan
};

struct BuiltCandidate {
  Plan plan;
  std::string fault;  // why it could not be built; the rest is then unset
  std::shared_ptr<const Runner> runner;
  int index = 0;    // among the runner's kernels
  Problem problem;  // under the name that it has there
};

// A plan that fails, crashes or hangs in the compiler costs only itself. Throws RunError if the
// program cannot be linked.
std::vector<BuiltCandidate> build_candidates(const Problem& problem, const std::vector<Plan>& plans,
                                             const BatchOptions& options);

// Which of the target's plans the device runs.
std::size_t running_plan(const Problem& problem, const std::vector<Plan>& plans,
                         const Operands& operands, const BatchOptions& options);

}  // namespace convc
