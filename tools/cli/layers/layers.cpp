#include "tools/cli/layers/layers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "compiler/codegen/faces/manifest.h"
#include "compiler/plan/targets.h"
#include "core/layer/names.h"
#include "core/support/error.h"
#include "frontends/onnx/import.h"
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

void print_operators_left(const PickedLayers& picked) {
  if (const std::string left = operators_left(picked); !left.empty())
    fmt::print("Left to the app: {} (convc compiles the whole model by default)\n", left);
}

Subject::Compiled compile_layers(const Request& request) {
  const BuildOptions options = request.build_options();
  PickedLayers picked = load_layers(request);
  Subject::Compiled compiled{request.name.empty() ? picked.spec.name : request.name,
                             picked.spec.data_files};
  Library library = plan_layers(request, std::exchange(picked.spec, {}));
  library.name = compiled.name;
  const std::string contents =
      counted(library.kernels.size(), "kernel") + " for " + target_label(library.target);
  write_library(std::move(library), request.output, options);
  fmt::print("{}: {}\n",
             (std::filesystem::path(request.output) / ("lib" + compiled.name + ".a")).string(),
             contents);
  print_operators_left(picked);
  return compiled;
}

}  // namespace

const Subject kLayers = {"is for single layers: those of a spec, or of a model with --layers",
                         compile_layers,
                         run_layer,
                         verify_layers,
                         bench_layers,
                         explain_layers,
                         plan_layers,
                         true};

PickedLayers load_layers(const Request& request) {
  PickedLayers picked;
  const ImportOptions options = request.import_options();
  if (request.names_model()) {
    picked = import_layers(request.path, options);
  } else if (!request.constants.empty() || !request.layout.empty() || !request.dtype.empty()) {
    throw InputError(fmt::format("{}: --constant, --layout and --dtype apply to .onnx models only",
                                 request.path));
  } else {
    picked.spec = read_spec(request.path);
    set_typical_sizes(options.typical, picked.spec);
    add_prefix(options.prefix, picked.spec);
  }
  keep_only(request.kernels, request.path, picked.spec);
  for (Kernel& kernel : picked.spec.kernels) {
    kernel.problem.precision = options.precision.value_or(kernel.problem.precision);
    if (request.max_error > 0) kernel.problem.max_error = static_cast<float>(request.max_error);
  }
  return picked;
}

Library plan_layers(const Request& request, Spec spec) {
  Library library{spec.name, request.planned_target(), {}};
  const Settings fixed = request.fixed_settings();
  std::optional<TunedPlans> tuned;
  if (!request.tuning.empty())
    tuned.emplace(request.tuning, request.tuning_device, request.tuned_threads());
  for (Kernel& kernel : spec.kernels) {
    std::vector<std::string> notes;
    std::vector<Plan> plans = with_place(request.place_of(kernel.problem), [&] {
      if (!request.manifest.empty())
        return plans_from_manifest(request.manifest, kernel.problem, library.target);
      if (tuned) return tuned->choose(kernel.problem, library.target, fixed, notes);
      return choose_plans(kernel.problem, library.target, fixed);
    });
    for (const std::string& note : notes) {
      fmt::print(stderr, "convc: warning: {}: kernel \"{}\": {}\n", request.tuning,
                 kernel.problem.name, note);
    }
    library.kernels.push_back({std::move(kernel), std::move(plans)});
  }
  return library;
}

Library plan_layers(const Request& request) {
  return plan_layers(request, load_layers(request).spec);
}

void import_as_spec(const Request& request) {
  if (request.output.empty()) throw InputError("-o: expected a folder");
  if (!request.names_model())
    throw InputError(fmt::format("{}: expected an ONNX model, ending in .onnx", request.path));
  const PickedLayers picked = load_layers(request);
  write_layers(picked, request.output);
  fmt::print("{}: {}\n",
             (std::filesystem::path(request.output) / (picked.spec.name + ".json")).string(),
             counted(picked.spec.kernels.size(), "kernel"));
  print_operators_left(picked);
}

}  // namespace convc
