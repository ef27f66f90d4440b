// Builds planned kernels into an archive, a header and a manifest.
#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/layer/plan.h"
#include "core/layer/spec.h"
#include "core/layer/target.h"

namespace convc {

struct PlannedKernel {
  Kernel kernel;  // its constants, where present, are packed and embedded
  std::vector<Plan> plans;
};

struct Library {
  std::string name;
  Target target;
  std::vector<PlannedKernel> kernels;
};

struct BuildOptions {
  std::string cc;              // empty means default_cc()
  std::set<std::string> emit;  // of asm, opencl, cpp, stmt_html
  bool assertions = false;     // keep Halide's own checks of the schedule, for tests
  std::function<void(const std::string& kernel)> on_kernel_built;
  int jobs = 0;  // processes that generate code; 0 means one for each processor
};

// Code reaches its constants by 32-bit offsets, and the rest of the program needs room too.
constexpr std::uint64_t kMostEmbeddedBytes = (std::uint64_t{2048} - 16) << 20;

// Throws InputError, which ends with the remedy, for more than that.
void check_embedded_size(std::uint64_t bytes, const std::string& remedy);

// Writes libNAME.a, NAME.h, convc/*.h and NAME.manifest.json, creating the folder. A failure
// leaves the folder as it was. The archive of the `cpp` target links with the C++ driver.
void write_library(const Library& library, const std::filesystem::path& folder,
                   const BuildOptions& options = {});

// The target that a manifest of kernels or of a model was built for. Throws InputError.
std::string target_of_manifest(const std::filesystem::path& manifest);

// The plans that a manifest records for this kernel, checked against it. Throws InputError.
std::vector<Plan> plans_from_manifest(const std::filesystem::path& manifest, const Problem& problem,
                                      const Target& target);

}  // namespace convc
