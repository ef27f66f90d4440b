#include "tools/harness/built_library.h"

#include <fmt/format.h>

#include "compiler/codegen/backend.h"
#include "compiler/plan/targets.h"
#include "core/support/error.h"

namespace convc {
namespace {

Runner build_runner(const Library& library, const std::filesystem::path& folder,
                    const Execution& execution, BuildOptions build) {
  const RunnerOptions options = execution.runner_options(library.target);
  build.cc = options.cc;
  write_library(library, folder, build);

  std::vector<std::string> names;
  names.reserve(library.kernels.size());
  for (const PlannedKernel& planned : library.kernels) names.push_back(planned.kernel.problem.name);
  return {folder / ("lib" + library.name + ".a"), names, library.target, options};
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
  if (!device.empty() && !backend_of(target).has_device()) {
    throw InputError(fmt::format("--device {}: the target {} has no devices; add --target opencl",
                                 device, target.name));
  }
  options.device = device;
  options.threaded = threads > 1;
  options.time_limit_seconds = time_limit_seconds;
  return options;
}

BuiltLibrary::BuiltLibrary(const Library& library, const Execution& execution,
                           const BuildOptions& build)
    : runner_(build_runner(library, folder_.path(), execution, build)) {}

}  // namespace convc
