// The C text that describes a model to the runtime, and its public functions.
#pragma once

#include <functional>
#include <string>

#include "compiler/codegen/model/kernel_spec.h"
#include "compiler/codegen/model/weights_file.h"

namespace convc {

struct LinkedKernel {
  std::string symbol;
  std::size_t shared_scratch = 0, task_scratch = 0;
  std::string program{}, fallback{};   // on OpenCL; see OpenclProgram::initializer()
  std::uint32_t further_features = 0;  // of the CPU, beyond its schedule's
};

struct ModelSymbols {
  std::string tag;  // ends the public names; see public_names.h
  std::uint64_t identity = 0;
  std::string weights;  // the embedded array, or empty
  std::function<LinkedKernel(const KernelSpec&)> kernel;
};

// Follows model_runtime_declarations().
std::string model_source(const ModelPlan& plan, const WeightsFile& weights, bool is_packed,
                         const ModelSymbols& symbols);

}  // namespace convc
