#include "cli/built_library.h"

#include <fmt/format.h>

#include <memory>

#include "compiler/targets.h"
#include "spec/error.h"

namespace convc {
namespace {

Runner build_runner(const Library& library, const std::filesystem::path& folder,
                    const ExecutionOptions& execution, BuildOptions build) {
  const RunnerOptions options = execution.runner_options(library.target);
  build.cc = options.cc;
  write_library(library, folder, build);

  std::vector<std::string> names;
  names.reserve(library.kernels.size());
  for (const PlannedKernel& planned : library.kernels) names.push_back(planned.kernel.problem.name);
  return {folder / ("lib" + library.name + ".a"), names, library.target, options};
}

}  // namespace

Flag cc_flag(std::string& cc) {
  return {"--cc", &cc, "COMMAND",
          "The target's C compiler; cc or aarch64-linux-gnu-gcc by default"};
}

BuildOptions with_progress(BuildOptions options, const Library& library) {
  const std::size_t total = library.kernels.size();
  options.on_kernel_built = [total, done = std::make_shared<int>(0)](const std::string& name) {
    if (total > 1) fmt::print(stderr, "[{}/{}] built {}\n", ++*done, total, name);
  };
  return options;
}

Flags ExecutionOptions::flags() {
  return {
      Flag{"--threads", &threads, "N", "Threads that each kernel runs on"}.within(1, 1024),
      {"--runner", &runner, "COMMAND",
       "Runs the program whose path is appended; qemu-aarch64 by default for Arm"},
      {"--device", &device, "DEVICE",
       "The OpenCL device: its number in `convc targets`, or a part of its name"},
      cc_flag(cc),
      Flag{"--time-limit", &time_limit_seconds, "SECONDS", "Fail a run that takes longer"}.within(
          1e-3, 1e6),
  };
}

RunnerOptions ExecutionOptions::runner_options(const Target& target) const {
  RunnerOptions options;
  options.cc = cc.empty() ? default_cc(target) : cc;
  if (!runner.empty()) options.command = split_command(runner);
  if (!device.empty() && !target.uses_opencl) {
    throw InputError(fmt::format("--device {}: the target {} has no devices; add --target opencl",
                                 device, target.name));
  }
  options.device = device;
  options.threaded = threads > 1;
  options.time_limit_seconds = time_limit_seconds;
  return options;
}

BuiltLibrary::BuiltLibrary(const Library& library, const ExecutionOptions& execution,
                           const BuildOptions& build)
    : runner_(build_runner(library, folder_.path(), execution, build)) {}

}  // namespace convc
