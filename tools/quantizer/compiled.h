// A model as convc compiles it for this machine.
#pragma once

#include "tools/harness/built_library.h"
#include "tools/quantizer/editor.h"

namespace convc::quantizer {

using Arrays = std::vector<Array>;
using Errors = std::vector<double>;  // one for each of the model's outputs

// How the quantizer's models are read and built, and where it shows how far it is.
struct Workshop {
  ImportOptions options;
  BuildOptions build;
  std::function<void(const std::string& stage)> on_stage;
  std::function<void(const char* doing, int done, int total)> on_progress;
};

// Without bands, which change no result and would share fewer kernels.
ModelPlan plan_plainly(const SourceModel& model, const ImportOptions& options,
                       const Target& target);
double estimated_seconds(const ModelPlan& plan);

class CompiledModel {
 public:
  CompiledModel(const SourceModel& model, const Workshop& workshop);

  [[nodiscard]] const ModelPlan& plan() const { return plan_; }

  // Many runs share a process. `take` gets the outputs of each, in order. An error of a run begins
  // with its `place`.
  struct Run {
    Arrays inputs;
    std::string place;
  };
  void run_each(const char* doing, int count, const std::function<Run(int)>& run_of,
                const std::function<void(int, Arrays)>& take) const;

 private:
  Workshop workshop_;
  ModelPlan plan_;
  BuiltLibrary built_;
};

// Adds one of `count` runs to the mean distances of its outputs.
void add_distances(const Arrays& actual, const Arrays& expected, std::size_t count, Errors& means);
double worst(const Errors& errors);

}  // namespace convc::quantizer
