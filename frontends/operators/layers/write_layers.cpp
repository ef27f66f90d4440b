#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/support/error.h"
#include "core/support/files.h"
#include "frontends/operators/layers/picked_layers.h"

namespace convc {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int kGraphVersion = 1;

// Names in a model need not be valid UTF-8.
std::string to_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json step_json(const PickedStep& step) {
  if (step.kernel.empty()) {
    return {
        {"op", step.op}, {"nodes", step.nodes}, {"inputs", step.inputs}, {"outputs", step.outputs}};
  }
  Json json = {{"kernel", step.kernel}, {"nodes", step.nodes}, {"rank", step.rank}};
  constexpr const char* kRoles[PickedStep::kKernelInputs] = {"input", "residual", "weights",
                                                             "bias"};
  for (int role = 0; role < PickedStep::kKernelInputs; ++role) {
    if (!step.inputs[role].empty()) json[kRoles[role]] = step.inputs[role];
  }
  json["output"] = step.outputs[0];
  return json;
}

}  // namespace

void write_layers(const PickedLayers& picked, const fs::path& folder) {
  const Spec& spec = picked.spec;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError(fmt::format("{}: {}", folder.string(), error.message()));
  const TemporaryFolder staging(folder);
  const auto save = [&](const std::string& kernel, const char* role, const Array& array) {
    std::string file = fmt::format("{}.{}.{}.npy", spec.name, kernel, role);
    write_npy(staging.path() / file, array);
    return file;
  };

  std::vector<std::string> kernels;
  for (const auto& [problem, constants] : spec.kernels) {
    const bool has_bias = constants && constants->bias;
    kernels.push_back(
        to_json_text(problem, constants ? save(problem.name, "weights", constants->weights) : "",
                     has_bias ? save(problem.name, "bias", *constants->bias) : ""));
  }
  replace_file(
      staging.path() / (spec.name + ".json"),
      fmt::format("{{\n  \"name\": {},\n  \"description\": {},\n  \"kernels\": [\n    {}\n"
                  "  ]\n}}\n",
                  to_text(spec.name), to_text(spec.description), fmt::join(kernels, ",\n    ")));

  std::vector<std::string> steps;
  for (const PickedStep& step : picked.steps) {
    if (step.lone_weights) save(step.kernel, "weights", *step.lone_weights);
    if (step.lone_bias) save(step.kernel, "bias", *step.lone_bias);
    steps.push_back(to_text(step_json(step)));
  }
  replace_file(staging.path() / (spec.name + ".graph.json"),
               fmt::format("{{\n  \"version\": {},\n  \"steps\": [\n    {}\n  ]\n}}\n",
                           kGraphVersion, fmt::join(steps, ",\n    ")));
  publish_files(staging.path(), folder);
}

}  // namespace convc
