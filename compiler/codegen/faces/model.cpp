#include "compiler/codegen/faces/model.h"

#include <fmt/format.h>

#include <memory>

#include "compiler/codegen/faces/manifest.h"
#include "compiler/codegen/faces/model_functions.h"
#include "core/support/files.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

// All that the model computes, whatever its target and its plans.
std::string meaning_of(const ModelPlan& plan, const BuildOptions& options,
                       const WeightsFile& weights) {
  std::string text =
      fmt::format("{} {} {}", options.embed, options.pack_at_build, weights.contents_hash) +
      graph_text(plan.graph);
  for (const ir::Port& input : plan.graph.inputs)
    text += ir::shape_text(plan.graph.values[input.value].shape);
  for (const ModelStep& step : plan.steps)
    text += step.layer() != nullptr ? to_json_text(step.layer()->problem) : "";
  for (const ir::Picture& picture : plan.graph.pictures)
    text += fmt::format(" picture {}", static_cast<int>(picture.settings.fit));
  for (const auto& [key, value] : plan.graph.metadata)
    text += fmt::format(" {:?} {:?}", key, value);
  if (plan.stream) text += fmt::format(" stream {}", plan.stream->chunk);
  if (plan.tiles)
    text += fmt::format(" tiles {} {}", plan.tiles->max_workspace, plan.tiles->threads);
  if (plan.recipe) text += " reproducible";
  return text;
}

Face face_of(const ModelPlan& plan, const BuildOptions& options,
             const std::shared_ptr<const WeightsFile>& weights) {
  std::string text = meaning_of(plan, options, *weights);
  const std::string tag = public_tag(text);
  text += plan.name + runtime_symbol("convc_rt_");
  for (const StepGroup& group : plan.groups) {
    for (std::size_t variant = 0; variant < plan.variants.size(); ++variant) {
      for (int i = group.first; i < group.end; ++i) {
        if (plan.steps[i].has_kernel())
          text += step_kernel(plan, plan.steps[i], variant, group.is_banded()).spec.key();
      }
    }
  }
  const std::uint64_t identity = stable_hash(text);
  const std::string embedded = options.embed ? fmt::format("convc_weights_{:016x}", identity) : "";
  const auto definitions = [=, &plan](const KernelSet& kernels) {
    return model_definitions(plan, tables_of(plan, kernels, *weights, identity, embedded), tag);
  };
  Face face{{{&plan, !options.pack_at_build, model_functions(plan), tag, definitions, embedded,
              [weights] { return weights->bytes; }}},
            backend_of(plan.target).driver().models.objects,
            fmt::format("{:016x}", identity)};
  face.runtime.insert(face.runtime.begin(),
                      {kStepsObject, kModelsObject, kThreadObject, kSessionsObject});
  if (!plan.graph.pictures.empty()) face.runtime.push_back(kPicturesObject);
  if (plan.stream || plan.tiles) face.runtime.push_back(kPartsObject);
  return face;
}

void write_as_planned(const ModelPlan& plan, const fs::path& folder, const BuildOptions& options,
                      const ModelPlan* portable) {
  stage_library(plan.name, plan.target, folder, options, [&](const Build& build) {
    const auto weights = std::make_shared<const WeightsFile>(plan, options.pack_at_build);
    const Face face = face_of(plan, options, weights);
    add_objects(build, face);
    replace_file(build.outputs / (plan.name + ".h"), model_header(face.members[0]));
    replace_file(build.outputs / (plan.name + ".manifest.json"),
                 manifest_text(plan, options, weights->header.checksum));
    if (!options.embed) replace_file(build.outputs / (plan.name + ".weights"), weights->bytes);
    if (!build.emits("cpp")) return;
    write_portable_source(build, [&] {
      if (portable == nullptr) return face;
      return face_of(*portable, options,
                     std::make_shared<const WeightsFile>(*portable, options.pack_at_build));
    });
  });
}

// A larger limit gets another plan, which may need more again, so each figure is tried.
std::int64_t limit_that_does(const TilePlan& tiles, std::int64_t limit, BuildOptions options) {
  options.emit.clear();
  options.embed = false;
  const TemporaryFolder trial;
  while (true) {
    try {
      write_as_planned(tiles.with_limit(limit), trial.path(), options, nullptr);
      return limit;
    } catch (const WorkspaceRefusal& refusal) {
      limit = refusal.least;
    }
  }
}

void check_weights_fit(const ModelPlan& plan, bool is_packed) {
  std::string remedy = fmt::format("compile with --no-embed to keep them in {}.weights", plan.name);
  if (WeightsFile::size_of(plan, false) <= kMostEmbeddedBytes)
    remedy += ", or with --pack load to embed them unpacked";
  check_embedded_size(WeightsFile::size_of(plan, is_packed), remedy);
}

}  // namespace

void write_library(const ModelPlan& plan, const fs::path& folder, const BuildOptions& options,
                   const ModelPlan* portable) {
  if (options.embed) check_weights_fit(plan, options.pack_at_build);
  try {
    write_as_planned(plan, folder, options, portable);
  } catch (const WorkspaceRefusal& refusal) {
    throw WorkspaceRefusal(refusal.cause, limit_that_does(*plan.tiles, refusal.least, options));
  }
}

}  // namespace convc
