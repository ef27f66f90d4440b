// Building a library, and linking it into a runner.
#pragma once

#include "compiler/codegen/faces/layers.h"
#include "compiler/codegen/faces/model.h"
#include "core/support/files.h"
#include "tools/harness/runner.h"

namespace convc {

// The names of its kernels.
Subjects subjects_of(const Library& library);

// The archive that `compile` would write, in a temporary folder, ready to run.
class BuiltLibrary {
 public:
  BuiltLibrary(const Library& library, const Execution& execution, BuildOptions build = {});
  BuiltLibrary(const ModelPlan& plan, const Execution& execution, BuildOptions build = {});

  [[nodiscard]] const Runner& runner() const { return runner_; }

 private:
  TemporaryFolder folder_;
  Runner runner_;
};

}  // namespace convc
