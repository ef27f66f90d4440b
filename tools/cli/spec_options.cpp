#include "tools/cli/spec_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/plan/planner.h"
#include "compiler/plan/targets.h"
#include "core/layer/names.h"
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

void add_prefix(const std::string& prefix, Spec& spec) {
  KernelNames names;
  for (Kernel& kernel : spec.kernels) {
    const std::string& name = kernel.problem.name.insert(0, prefix);
    if (const std::string fault = names.add(name); !fault.empty()) {
      throw InputError(fmt::format("--prefix {:?}: kernel {:?}: {}", prefix, name, fault));
    }
  }
}

// Sizes are in the order of the kernel's layout.
void set_typical_sizes(const std::map<std::string, std::vector<std::int64_t>>& typical,
                       Spec& spec) {
  for (const auto& entry : typical) {
    const std::vector<std::int64_t>& sizes = entry.second;
    const auto kernel =
        std::find_if(spec.kernels.begin(), spec.kernels.end(), [&](const Kernel& k) {
          return k.problem.name == entry.first || (entry.first.empty() && spec.kernels.size() == 1);
        });
    if (kernel == spec.kernels.end())
      throw InputError(fmt::format("--typical {:?}: the spec has no such kernel", entry.first));
    Problem& problem = kernel->problem;
    const auto size = [&](bool dynamic, std::size_t axis, int fixed) {
      return dynamic && sizes.size() == 4 ? static_cast<int>(sizes[axis]) : fixed;
    };
    const std::size_t rows = problem.layout == Layout::NHWC ? 1 : 2;
    problem = problem.at_size(size(problem.dynamic_batch, 0, problem.batch),
                              size(problem.height.dynamic, rows, problem.height.size),
                              size(problem.width.dynamic, rows + 1, problem.width.size));
    if (as_vector(problem.input_sizes()) != sizes) {
      throw InputError(fmt::format("--typical {}: kernel {:?} has fixed sizes that make that {}",
                                   sizes, problem.name, problem.input_sizes()));
    }
    validate(problem);
  }
}

}  // namespace

Flags SpecOptions::flags() {
  const Flags own = {
      {"SPEC", &path, "FILE", "The spec, or an .onnx model"},
      {"--target", &target, "TARGET",
       fmt::format("One of `convc targets`; by default that of --plan, or else {}",
                   is_for_shipping ? "x86, and arm for android, ios and macos" : "host")},
      {"--system", &system, "SYSTEM", "linux, the default, or android, macos, ios or windows"},
      {"--kernel", &kernels, "NAME", "Only this kernel; may be repeated"},
      {"--set", &settings, "NAME=VALUE", "Pin a setting of every kernel's plan; may be repeated"},
      {"--plan", &manifest, "MANIFEST", "Build the plans that an earlier manifest records"},
      {"--tuning", &tuning, "FILE", "Build the plans that `convc tune` found"},
      {"--tuning-device", &tuning_device, "NAME", "The device's name in the tuning file"},
      Flag{"--tuning-threads", &tuning_threads, "N", "Prefer plans tuned for this many threads"}
          .within(1, 1024),
      {"--typical", &typical, "NAME=1,3,480,640",
       "The sizes of an input, or of a spec's kernel, to plan for; may be repeated"},
      Flag{"--max-error", &max_error, "E",
           "The most relative L2 error that a layer's plan may have"}
          .within(1e-12, 1),
      Flag{"--jobs", &jobs, "N", "Processes that generate code; by default one for each processor"}
          .within(1, 1024),
  };
  return joined({own, model.flags(), whole.flags()});
}

Target SpecOptions::chosen_target() const {
  if (!target.empty()) return find_target(target, system);
  if (!manifest.empty()) return find_target(target_of_manifest(manifest), system);
  return find_target(is_for_shipping ? shipping_target(system) : "host", system);
}

Model SpecOptions::load_model() const {
  whole.check_unused();
  Model loaded;
  ImportOptions options = model.parsed();
  options.typical = parse_sizes("--typical", typical, false);
  if (is_model_path(path)) {
    options.wanted = kernels;
    loaded = import_model(path, options);
  } else if (!model.constants.empty() || !model.layout.empty() || !model.dtype.empty()) {
    throw InputError(
        fmt::format("{}: --constant, --layout and --dtype apply to .onnx models only", path));
  } else {
    loaded.spec = read_spec(path);
    set_typical_sizes(options.typical, loaded.spec);
    add_prefix(options.prefix, loaded.spec);
  }
  keep_only(kernels, path, loaded.spec);
  for (Kernel& kernel : loaded.spec.kernels) {
    kernel.problem.precision = options.precision.value_or(kernel.problem.precision);
    if (max_error > 0) kernel.problem.max_error = static_cast<float>(max_error);
  }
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

void SpecOptions::check_plannable() const {
  if (target == "reference") throw InputError("the target reference is for `convc run` only");
  if (!manifest.empty() && (!fixed_settings().empty() || !tuning.empty())) {
    throw InputError("--plan fixes every setting, so --set and --tuning cannot be used with it");
  }
}

Library SpecOptions::plan(Spec spec, int threads) const {
  check_plannable();
  const Settings fixed = fixed_settings();
  std::optional<TunedPlans> tuned;
  if (!tuning.empty()) {
    tuned.emplace(tuning, tuning_device, tuning_threads > 0 ? tuning_threads : threads);
  }
  Library library{spec.name, chosen_target(), {}};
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
