#include "tools/cli/execution_options.h"

#include <fmt/format.h>

#include <memory>

namespace convc {

Flag cc_flag(std::string& cc) {
  return {"--cc", &cc, "COMMAND",
          "The target's C compiler; cc, aarch64-linux-gnu-gcc or clang by default"};
}

BuildOptions with_progress(BuildOptions options, const Library& library, int jobs) {
  if (jobs > 0) options.jobs = jobs;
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
       "Runs the program whose path is appended; by default qemu-aarch64, wine or node"},
      {"--device", &device, "DEVICE",
       "The OpenCL device: its number in `convc targets`, or a part of its name"},
      cc_flag(cc),
      Flag{"--time-limit", &time_limit_seconds, "SECONDS", "Fail a run that takes longer"}.within(
          1e-3, 1e6),
  };
}

}  // namespace convc
