// A library of single layers, each with functions of its own.
#pragma once

#include "compiler/codegen/build.h"
#include "core/layer/plan.h"
#include "core/layer/spec.h"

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

// Writes libNAME.a, NAME.h, convc/*.h and NAME.manifest.json, creating the folder.
void write_library(Library library, const std::filesystem::path& folder,
                   const BuildOptions& options = {});

}  // namespace convc
