#include "compiler/codegen/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/codegen/packed_layout.h"
#include "compiler/plan/planner.h"
#include "core/layer/words.h"
#include "core/support/error.h"
#include "core/support/files.h"

namespace convc {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kManifestVersion = 1;

void summarize(const Plan& plan, Json& entry) {
  entry["algorithm"] = algorithm_name(plan.format);
  entry["precision"] = word_for(kPrecisions, precision_of(plan.format));
}

std::vector<Plan> read_plans(const Json& manifest, const Problem& problem, const Target& target) {
  const int version = manifest.at("version").get<int>();
  if (version > kManifestVersion) {
    throw InputError(
        fmt::format("it has version {}, and this convc reads up to {}", version, kManifestVersion));
  }
  const Json& kernels = manifest.at("kernels");
  const auto kernel = std::find_if(kernels.begin(), kernels.end(), [&](const Json& entry) {
    return entry.at("name") == problem.name;
  });
  if (kernel == kernels.end())
    throw InputError(fmt::format("it has no kernel \"{}\"", problem.name));
  const auto built_for = manifest.at("target").get<std::string>();
  if (built_for != target.name) {
    throw InputError(fmt::format("it was built for the target {}, not {}", built_for, target.name));
  }
  std::vector<Plan> plans;
  for (const Json& plan : kernel->at("plans")) {
    const auto schedule = plan.at("schedule").get<std::string>();
    if (std::count(target.schedules.begin(), target.schedules.end(), schedule) == 0) {
      throw InputError(fmt::format("the target {} has no schedule \"{}\"", target.name, schedule));
    }
    plans.push_back(
        restore_plan(problem, plan_from_settings(schedule, plan.at("settings").get<Settings>())));
  }
  if (plans.empty()) throw InputError(fmt::format("kernel \"{}\" has no plans", problem.name));
  return plans;
}

}  // namespace

std::string manifest_text(const Library& library) {
  Json kernels = Json::array();
  for (const PlannedKernel& planned : library.kernels) {
    const Problem& problem = planned.kernel.problem;
    const PackedLayout layout(problem, planned.plans);
    Json kernel = {{"name", problem.name}};
    summarize(planned.plans.front(), kernel);
    kernel["packed_size"] = layout.header.size;
    kernel["packed_layout"] = fmt::format("{:016x}", layout.header.layout_hash);
    kernel["spec"] = Json::parse(to_json_text(problem));
    for (const Plan& plan : planned.plans) {
      Json entry = {{"schedule", plan.schedule}};
      summarize(plan, entry);
      entry["settings"] = to_settings(plan);
      kernel["plans"].push_back(entry);
    }
    kernels.push_back(kernel);
  }
  const Json manifest = {{"version", kManifestVersion},
                         {"name", library.name},
                         {"target", library.target.name},
                         {"system", rules_of(library.target.system).name},
                         {"kernels", kernels}};
  return manifest.dump(2) + "\n";
}

std::string target_of_manifest(const std::filesystem::path& manifest) {
  try {
    return Json::parse(read_file(manifest)).at("target").get<std::string>();
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{}: not a convc manifest: {}", manifest.string(), error.what()));
  }
}

std::vector<Plan> plans_from_manifest(const std::filesystem::path& manifest, const Problem& problem,
                                      const Target& target) {
  const std::string text = read_file(manifest);
  try {
    return read_plans(Json::parse(text), problem, target);
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{}: not a convc manifest: {}", manifest.string(), error.what()));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", manifest.string(), error.what()));
  }
}

}  // namespace convc
