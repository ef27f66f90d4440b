// Joins an algorithm and a schedule into Halide modules.
#pragma once

#include <Halide.h>

#include <string>

#include "compiler/codegen/host_packing.h"
#include "compiler/codegen/opencl/program.h"
#include "compiler/codegen/runtime_calls.h"
#include "core/layer/plan.h"
#include "core/layer/spec.h"

namespace convc {

struct Platform;

// What lowering finds that a pipeline needs.
struct RunResources {
  std::vector<KernelImage> images;  // given: what the kernel reads, and then its output
  ScratchSizes scratch{};
  OpenclProgram program{};  // without stages on a CPU
};

struct RunPipeline {
  Halide::Module module;
  ScratchSizes scratch;
  OpenclProgram program;  // without stages on a CPU
};

// These give one function named `symbol`, with the signature that convc_rt_plan declares.
RunPipeline lower_run(const Problem& problem, const Plan& plan, const std::string& symbol,
                      bool assertions, bool is_fallback = false);
Halide::Module lower_pack(const Problem& problem, const Plan& plan, const std::string& symbol);
// For dense weights, and only for a CPU that runs the plan. It also gives `symbol`_argv.
Halide::Module lower_model_pack(const Problem& problem, const Format& format,
                                const Platform& platform, const std::string& symbol);

// The modules as one C++ file, which lacks only the runtime.
std::string cpp_source(const std::string& name, const std::vector<Halide::Module>& modules);

// For functions that call Halide's runtime nowhere and check nothing, unless asked to.
Halide::Target bare_target(const std::string& halide_target, bool assertions = false);

// Fixes a buffer's extents, and makes it dense.
void constrain_dense(Halide::OutputImageParam buffer, const std::vector<int>& extents);

}  // namespace convc
