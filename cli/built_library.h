// Building a library, and linking it into a runner, for the commands that execute kernels.
#pragma once

#include <filesystem>
#include <string>

#include "cli/subcommand.h"
#include "compiler/library.h"
#include "harness/runner.h"
#include "spec/files.h"

namespace convc {

Flag cc_flag(std::string& cc);

// Reports each kernel of the library on standard error as it is built.
BuildOptions with_progress(BuildOptions options, const Library& library);

struct ExecutionOptions {
  int threads = 1;
  std::string cc;
  std::string runner;
  std::string device;
  double time_limit_seconds = 0;

  Flags flags();
  [[nodiscard]] RunnerOptions runner_options(const Target& target) const;
};

// The archive that `compile` would write, in a temporary folder, ready to run.
class BuiltLibrary {
 public:
  BuiltLibrary(const Library& library, const ExecutionOptions& execution,
               const BuildOptions& build = {});

  [[nodiscard]] const Runner& runner() const { return runner_; }

 private:
  TemporaryFolder folder_;
  Runner runner_;
};

}  // namespace convc
