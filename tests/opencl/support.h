// What the tests of OpenCL share.
#pragma once

#include <cstdlib>

#include "tests/kernels/support.h"

namespace convc {

inline const Target& opencl() {
  return find_target(is_foreign(find_target("opencl")) ? "arm-opencl" : "opencl");
}

// Sets a variable for the programs that a test runs.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~ScopedVariable() { unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
};

using Cases = std::vector<std::pair<std::string, Settings>>;

// One kernel for each spec's keys, with those settings.
inline Library library_with(const Target& target, const Cases& cases) {
  Library library{"cases", target, {}};
  for (const auto& [keys, settings] : cases) {
    Problem problem = problem_from(keys);
    problem.name += std::to_string(library.kernels.size());
    library.kernels.push_back({{problem, {}}, choose_plans(problem, target, settings)});
  }
  return library;
}

// Runs the first `trials` of each kernel, and expects no word from Oclgrind.
inline void check_under_oclgrind(const Library& library, const std::string& options,
                                 std::size_t trials) {
  const TemporaryFolder folder;
  const std::filesystem::path log = folder.path() / "log";
  Execution execution;
  execution.runner =
      "oclgrind --data-races --uniform-writes " + options + " --log '" + log.string() + "'";
  const BuiltLibrary built(library, execution);
  for (const PlannedKernel& planned : library.kernels) {
    const std::vector<Trial> all = verification_trials(planned.kernel);
    for (std::size_t i = 0; i < std::min(trials, all.size()); ++i) {
      const Verdict result = run_trial(built.runner(), planned.plans, all[i]);
      INFO(to_json_text(planned.kernel.problem) << ", " << result.description);
      CHECK(result.fault == "");
      check_mentions(result.outcome.device, {"Oclgrind"});
      CHECK(read_file(log) == "");
    }
  }
}

}  // namespace convc
