#include "tools/cli/spec_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/plan/planner.h"
#include "compiler/plan/targets.h"
#include "core/support/error.h"
#include "tools/tuner/tuned_plans.h"

namespace convc {
namespace {

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void keep_only(const std::vector<std::string>& wanted, const std::string& path, Spec& spec) {
  std::vector<std::string> names;
  std::vector<Kernel> kept;
  for (Kernel& kernel : spec.kernels) {
    names.push_back(kernel.problem.name);
    if (wanted.empty() || contains(wanted, names.back())) kept.push_back(std::move(kernel));
  }
  for (const std::string& name : wanted) {
    if (contains(names, name)) continue;
    throw InputError(fmt::format("{}: there is no kernel \"{}\"; the kernels are {}", path, name,
                                 fmt::join(names, ", ")));
  }
  spec.kernels = std::move(kept);
}

}  // namespace

Flags SpecOptions::flags() {
  const Flags own = {
      {"SPEC", &path, "FILE", "The spec, or an .onnx model"},
      {"--target", &target, "TARGET", "The machine to build for; `convc targets` lists them"},
      {"--kernel", &kernels, "NAME", "Only this kernel; may be repeated"},
      {"--set", &settings, "NAME=VALUE", "Pin a setting of every kernel's plan; may be repeated"},
      {"--plan", &manifest, "MANIFEST", "Build the plans that an earlier manifest records"},
      {"--tuning", &tuning, "FILE", "Build the plans that `convc tune` found"},
      {"--tuning-device", &tuning_device, "NAME", "The device's name in the tuning file"},
      Flag{"--tuning-threads", &tuning_threads, "N", "Prefer plans tuned for this many threads"}
          .within(1, 1024),
  };
  return joined({own, model.flags()});
}

Model SpecOptions::load_model() const {
  Model loaded;
  if (is_model_path(path)) {
    ImportOptions options = model.parsed();
    options.wanted = kernels;
    loaded = import_model(path, options);
  } else if (model.any_given()) {
    throw InputError(fmt::format(
        "{}: --constant, --layout, --dtype and --prefix apply to .onnx models only", path));
  } else {
    loaded.spec = read_spec(path);
  }
  keep_only(kernels, path, loaded.spec);
  return loaded;
}

Settings SpecOptions::fixed_settings() const {
  // A whole plan, as convc prints it, can be given as one argument.
  try {
    return parse_settings(fmt::format("{}", fmt::join(settings, " ")));
  } catch (const InputError& error) {
    throw InputError(fmt::format("--set {}", error.what()));
  }
}

Library SpecOptions::plan(Spec spec, int threads) const {
  if (target == "reference") throw InputError("the target reference is for `convc run` only");
  const Settings fixed = fixed_settings();
  if (!manifest.empty() && (!fixed.empty() || !tuning.empty())) {
    throw InputError("--plan fixes every setting, so --set and --tuning cannot be used with it");
  }
  std::optional<TunedPlans> tuned;
  if (!tuning.empty()) {
    tuned.emplace(tuning, tuning_device, tuning_threads > 0 ? tuning_threads : threads);
  }
  Library library{spec.name, find_target(target), {}};
  for (Kernel& kernel : spec.kernels) {
    std::vector<Plan> plans;
    std::vector<std::string> notes;
    try {
      if (!manifest.empty()) {
        plans = plans_from_manifest(manifest, kernel.problem, library.target);
      } else if (tuned) {
        plans = tuned->choose(kernel.problem, library.target, fixed, notes);
      } else {
        plans = choose_plans(kernel.problem, library.target, fixed);
      }
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", place_of(kernel.problem), error.what()));
    }
    for (const std::string& note : notes) {
      fmt::print(stderr, "convc: warning: {}: kernel \"{}\": {}\n", tuning, kernel.problem.name,
                 note);
    }
    library.kernels.push_back({std::move(kernel), std::move(plans)});
  }
  return library;
}

std::string SpecOptions::place_of(const Problem& problem) const {
  return fmt::format("{}: kernel \"{}\"", path, problem.name);
}

}  // namespace convc
