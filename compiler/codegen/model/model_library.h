// Builds a planned model into an archive, a header and a manifest.
#pragma once

#include <filesystem>
#include <functional>

#include "compiler/codegen/library.h"
#include "compiler/plan/model_plan.h"

namespace convc {

struct ModelBuildOptions {
  BuildOptions build;
  bool pack_at_build = false;
  bool embed = true;  // or else the weights go to NAME.weights
  // As kernels that are not in the cache are generated.
  std::function<void(int done, int total)> on_progress;
};

// Writes libNAME.a, NAME.h, convc/*.h and NAME.manifest.json, creating the folder. A failure leaves
// the folder as it was. `portable` is the same model planned for `cpp`, for --emit cpp.
void write_model_library(const ModelPlan& plan, const std::filesystem::path& folder,
                         const ModelBuildOptions& options = {},
                         const ModelPlan* portable = nullptr);

// Has the plan use the Formats and knobs that a model's manifest records. Throws InputError.
void follow_manifest(const std::filesystem::path& manifest, const Target& target,
                     ModelPlanOptions& options);

std::string model_manifest_text(const ModelPlan& plan, const ModelBuildOptions& options,
                                std::uint64_t weights_checksum);

}  // namespace convc
