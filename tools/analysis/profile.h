// Where a CPU kernel's time goes, by stage, from samples of a second build that marks its stages.
#pragma once

#include <string>
#include <vector>

#include "tools/harness/built_library.h"

namespace convc {

struct StageShare {
  std::string stage;
  double share = 0;
};

struct Profile {
  std::vector<StageShare> stages;  // the largest first
  double marked_seconds = 0;       // the marks make it somewhat slower than the real kernel
};

class Profiler {
 public:
  // Throws InputError for an OpenCL target.
  Profiler(Library library, Execution execution);

  // Throws RunError if the kernel fails or its answer is wrong.
  [[nodiscard]] Profile run(const PlannedKernel& kernel, int threads, double seconds);

 private:
  TemporaryFolder folder_;
  std::string messages_;  // of the last run
  BuiltLibrary built_;
};

// What a stage of the built-in algorithms does; empty for any other.
std::string stage_meaning(const std::string& stage);

}  // namespace convc
