// Building a whole model's archive in a temporary folder, and running it in another process.
#pragma once

#include "compiler/codegen/model/model_library.h"
#include "tools/harness/built_library.h"

namespace convc {

struct ModelConditions {
  Placement placement = Placement::GuardAfter;
  int threads = 1;
  bool wants_steps = false;
  double timing_seconds = 0;  // above 0, the model and its steps are also timed
  std::int64_t chunk = 0;     // above 0, a stream is pushed this many steps at a time
};

struct ModelOutcome {
  std::vector<Array> outputs;
  std::vector<Array> steps;  // each step's result, where they were wanted
  // For each element of those. A band leaves out rows that no later step reads.
  std::vector<std::vector<char>> is_computed;
  int variant = 0;
  std::int64_t prepared_size = 0;
  std::int64_t workspace_size = 0;
  double prepare_seconds = 0;
  std::int64_t timed_runs = 0;
  double median_seconds = 0;
  double least_seconds = 0;
  std::vector<double> step_seconds;             // of the wall clock
  std::int64_t launches = 0, device_bytes = 0;  // on OpenCL, where it was timed
  DeviceChoice choice{};
};

class BuiltModel {
 public:
  // The plan must outlive this.
  BuiltModel(const ModelPlan& plan, const Execution& execution, ModelBuildOptions build = {});

  // The workspace starts as NaN. Throws InputError for inputs that the model does not take, and
  // RunError if it returns a status, crashes, or touches memory outside its buffers.
  [[nodiscard]] ModelOutcome run(const std::vector<Array>& inputs,
                                 const ModelConditions& conditions = {}) const;

  [[nodiscard]] const ModelPlan& plan() const { return plan_; }
  [[nodiscard]] bool is_emulated() const;

 private:
  const ModelPlan& plan_;
  TemporaryFolder library_, program_;
  RunnerOptions options_;
};

}  // namespace convc
