// Joins an algorithm and a schedule into Halide modules.
#pragma once

#include <Halide.h>

#include <string>

#include "compiler/codegen/opencl/program.h"
#include "compiler/codegen/runtime_calls.h"
#include "core/layer/plan.h"
#include "core/layer/spec.h"

namespace convc {

// What lowering finds that a pipeline needs.
struct RunResources {
  ScratchSizes scratch;
  OpenclProgram program;  // without stages on a CPU
};

struct RunPipeline {
  Halide::Module module;
  ScratchSizes scratch;
  OpenclProgram program;  // without stages on a CPU
};

// These give one function named `symbol`, with the signature that convc_rt_plan declares.
RunPipeline lower_run(const Problem& problem, const Plan& plan, const std::string& symbol,
                      bool assertions);
Halide::Module lower_pack(const Problem& problem, const Plan& plan, const std::string& symbol);

// The bytes that the kernel's pack function would give. Throws InputError where it would refuse.
std::string pack_on_host(const Problem& problem, const std::vector<Plan>& plans,
                         const Constants& constants);

// For functions that call Halide's runtime nowhere and check nothing, unless asked to.
Halide::Target bare_target(const std::string& halide_target, bool assertions = false);

// Fixes a buffer's extents, and makes it dense.
void constrain_dense(Halide::OutputImageParam buffer, const std::vector<int>& extents);

}  // namespace convc
