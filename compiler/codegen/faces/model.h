// A library that is one whole model.
#pragma once

#include "compiler/codegen/build.h"
#include "compiler/plan/model_plan.h"

namespace convc {

// Writes libNAME.a, NAME.h, convc/*.h and NAME.manifest.json, creating the folder, and NAME.weights
// where they are not embedded. `portable` is the same model planned for `cpp`, for --emit cpp.
void write_library(const ModelPlan& plan, const std::filesystem::path& folder,
                   const BuildOptions& options = {}, const ModelPlan* portable = nullptr);

}  // namespace convc
