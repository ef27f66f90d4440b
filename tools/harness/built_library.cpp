#include "tools/harness/built_library.h"

#include <fmt/format.h>

#include "compiler/codegen/backend.h"
#include "compiler/plan/targets.h"
#include "core/support/error.h"

namespace convc {
namespace {

template <typename Contents>
Runner build_runner(const Contents& contents, const Subjects& subjects,
                    const std::filesystem::path& folder, const Execution& execution,
                    BuildOptions build) {
  const RunnerOptions options = execution.runner_options(contents.target);
  build.cc = options.cc;
  write_library(contents, folder, build);
  return {folder / ("lib" + contents.name + ".a"), subjects, contents.target, options};
}

}  // namespace

RunnerOptions Execution::runner_options(const Target& target) const {
  const SystemRules& system = rules_of(target.system);
  const bool runs_here = target.system == System::Linux ||
                         (*system.program_cc != '\0' && target.processor != Processor::Arm);
  if (!runs_here && (cc.empty() || runner.empty())) {
    throw InputError(fmt::format(
        "code for {} cannot run here; name that system's compiler with --cc and a device with "
        "--runner, or leave out --system to run the same plans as on Linux",
        target_label(target)));
  }
  RunnerOptions options;
  options.cc = cc.empty() ? default_cc(target) : cc;
  if (!runner.empty()) options.command = split_command(runner);
  if (!device.empty()) backend_of(target).check_device(target, device);
  options.device = device;

  options.time_limit_seconds = time_limit_seconds;
  return options;
}

Subjects subjects_of(const Library& library) {
  Subjects subjects{"kernel", {}};
  for (const PlannedKernel& planned : library.kernels)
    subjects.names.push_back(planned.kernel.problem.name);
  return subjects;
}

BuiltLibrary::BuiltLibrary(const Library& library, const Execution& execution, BuildOptions build)
    : runner_(build_runner(library, subjects_of(library), folder_.path(), execution,
                           std::move(build))) {}

BuiltLibrary::BuiltLibrary(const ModelPlan& plan, const Execution& execution, BuildOptions build)
    : runner_(build_runner(plan, {"model", {plan.name}}, folder_.path(), execution,
                           std::move(build))) {}

}  // namespace convc
