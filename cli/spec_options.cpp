#include "cli/spec_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "compiler/planner.h"
#include "compiler/targets.h"
#include "spec/error.h"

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
  std::istringstream words(fmt::format("{}", fmt::join(settings, " ")));
  Settings fixed;
  for (std::string word; words >> word;) {
    const std::size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw InputError(fmt::format("--set {}: expected NAME=VALUE", word));
    }
    fixed[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return fixed;
}

Library SpecOptions::plan(Spec spec) const {
  if (target == "reference") throw InputError("the target reference is for `convc run` only");
  const Settings fixed = fixed_settings();
  if (!manifest.empty() && !fixed.empty()) {
    throw InputError("--plan fixes every setting, so --set cannot be used with it");
  }
  Library library{spec.name, find_target(target), {}};
  for (Kernel& kernel : spec.kernels) {
    std::vector<Plan> plans;
    try {
      plans = manifest.empty() ? choose_plans(kernel.problem, library.target, fixed)
                               : plans_from_manifest(manifest, kernel.problem, library.target);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", place_of(kernel.problem), error.what()));
    }
    library.kernels.push_back({std::move(kernel), std::move(plans)});
  }
  return library;
}

std::string SpecOptions::place_of(const Problem& problem) const {
  return fmt::format("{}: kernel \"{}\"", path, problem.name);
}

}  // namespace convc
