// A whole model's NAME.manifest.json.
#include <fmt/format.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "compiler/codegen/model/model_library.h"
#include "core/layer/spec.h"
#include "core/support/error.h"
#include "core/support/files.h"

namespace convc {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kModelManifestVersion = 1;

Json ports_json(const ir::Graph& graph, const std::vector<ir::Port>& ports) {
  Json list = Json::array();
  for (const ir::Port& port : ports) {
    const ir::Value& value = graph.values[port.value];
    Json shape = Json::array();
    for (const ir::Dim& size : value.shape)
      shape.push_back(size.constant() ? Json(*size.constant()) : Json("?"));
    list.push_back({{"name", port.name},
                    {"dtype", name_of(value.type)},
                    {"shape", shape},
                    {"typical", ir::sizes_at(value.shape, graph.typical)}});
  }
  return list;
}

// Each layer's plans.
std::vector<std::vector<Plan>> read_layers(const Json& manifest, const Target& target) {
  if (!manifest.contains("model_version")) throw InputError("it is not that of a whole model");
  if (const int version = manifest.at("model_version"); version > kModelManifestVersion) {
    throw InputError(fmt::format("it has version {}, and this convc reads up to {}", version,
                                 kModelManifestVersion));
  }
  if (const std::string built_for = manifest.at("target"); built_for != target.name) {
    throw InputError(fmt::format("it was built for the target {}, not {}", built_for, target.name));
  }
  std::vector<std::vector<Plan>> layers;
  for (const Json& layer : manifest.at("layers")) {
    layers.emplace_back();
    for (const Json& plan : layer.at("plans"))
      layers.back().push_back(
          plan_from_settings(plan.at("schedule"), plan.at("settings").get<Settings>()));
  }
  return layers;
}

}  // namespace

std::string model_manifest_text(const ModelPlan& plan, const ModelBuildOptions& options,
                                std::uint64_t weights_checksum) {
  Json layers = Json::array();
  for (const ModelStep& step : plan.steps) {
    if (step.layer() == nullptr) continue;
    Json layer = {{"step", &step - plan.steps.data()},
                  {"nodes", step.node.origins},
                  {"algorithm", algorithm_name(step.plans[0].format)},
                  {"spec", Json::parse(to_json_text(step.layer()->problem))}};
    for (const Plan& each : step.plans)
      layer["plans"].push_back({{"schedule", each.schedule}, {"settings", to_settings(each)}});
    layers.push_back(layer);
  }
  Json manifest = {{"version", 1},
                   {"model_version", kModelManifestVersion},
                   {"name", plan.name},
                   {"target", plan.target.name},
                   {"system", rules_of(plan.target.system).name},
                   {"variants", plan.variants},
                   {"inputs", ports_json(plan.graph, plan.graph.inputs)},
                   {"outputs", ports_json(plan.graph, plan.graph.outputs)},
                   {"pack", options.pack_at_build ? "build" : "load"},
                   {"embedded", options.embed},
                   {"weights_checksum", fmt::format("{:016x}", weights_checksum)},
                   {"layers", layers}};
  if (plan.stream)
    manifest["stream"] = {{"chunk", plan.stream->chunk}, {"delay", plan.stream->delay}};
  if (plan.tiles) manifest["max_workspace"] = plan.tiles->max_workspace;
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void follow_manifest(const std::filesystem::path& manifest, const Target& target,
                     ModelPlanOptions& options) {
  const std::string text = read_file(manifest);
  std::vector<std::vector<Plan>> layers;
  try {
    layers = read_layers(Json::parse(text), target);
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{}: not a convc manifest: {}", manifest.string(), error.what()));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", manifest.string(), error.what()));
  }
  options.stored = [=](int layer, const Problem& problem, const std::string& schedule,
                       const Format* chosen) {
    for (const Plan& plan :
         layer < static_cast<int>(layers.size()) ? layers[layer] : std::vector<Plan>()) {
      if (plan.schedule == schedule)
        return std::optional(chosen != nullptr ? plan : restore_plan(problem, plan));
    }
    throw InputError(fmt::format("{} has no plan for it on {}", manifest.string(), schedule));
  };
}

}  // namespace convc
