// The C text around a kernel's pipelines. Every name in it is a checked C identifier.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/codegen/library.h"
#include "compiler/codegen/opencl/program.h"
#include "compiler/codegen/public_names.h"

namespace convc {

// What lowering found out about one plan.
struct BuiltPlan {
  std::size_t shared_scratch = 0;
  std::size_t task_scratch = 0;
  std::uint32_t cpu_features = 0;
  OpenclProgram program{}, fallback{};
};

// The kernel's functions, other than those of the target's Backend, and the tag that they end in.
std::vector<PublicFunction> public_functions(const Kernel& kernel);
std::string public_tag(const Kernel& kernel);

// Ends the names of a kernel's own code and data, and differs wherever they could.
std::string private_tag(const PlannedKernel& kernel);

// The functions that Halide generates for a kernel's plan.
std::string run_symbol(const Problem& problem, std::size_t plan, const std::string& tag = {});
std::string pack_symbol(const Problem& problem, std::size_t plan, const std::string& tag = {});
// The array of embedded weights, which the wrapper declares but does not define.
std::string embedded_symbol(const Problem& problem, const std::string& tag = {});

// The kernel's public functions and its description for the runtime. Follows
// runtime_declarations().
std::string wrapper_source(const PlannedKernel& kernel, const std::vector<BuiltPlan>& built);

// NAME.h.
std::string header_source(const Library& library);

}  // namespace convc
