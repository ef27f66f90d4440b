#include "compiler/plan/targets.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/codegen/backend.h"
#include "convc/opencl.h"
#include "core/support/error.h"
#include "tools/cli/subcommand.h"
#include "tools/harness/runner.h"

namespace convc {
namespace {

bool starts(const Command& program) {
  Command command(program.size() + 1, "--version");
  std::copy(program.begin(), program.end(), command.begin());
  try {
    return run_process(command).status == 0;
  } catch (const RunError&) {
    return false;
  }
}

std::vector<convc_opencl_device> opencl_devices() {
  int count = 0;
  convc_opencl_list_devices(nullptr, 0, &count);
  std::vector<convc_opencl_device> devices(count);
  convc_opencl_list_devices(devices.data(), count, &count);
  return devices;
}

std::string availability(const Target& target, bool has_device) {
  if (backend_of(target).has_device()) return runs_natively(target) && has_device ? "yes" : "no";
  if (runs_natively(target)) return "yes";
  if (!is_foreign(target)) return "no";
  for (const Command& tool : {split_command(default_cc(target)), default_runner_command(target)}) {
    if (!starts({tool[0]})) return "needs " + tool[0];
  }
  return target.system == System::Wasm ? "in node" : "emulated";
}

class Targets : public Subcommand {
 public:
  Usage usage() override { return {"targets", "List the targets, and which can run here", "", {}}; }

  void execute() override {
    const auto print_row = [](const auto&... cells) { fmt::print("{:<13} {:<10} {}\n", cells...); };
    const std::vector<convc_opencl_device> devices = opencl_devices();
    print_row("target", "runs here", "code");
    for (const Target& target : all_targets()) {
      print_row(target.name, availability(target, !devices.empty()), target.description);
    }
    print_row("host", "yes", "this machine's best; here it is " + find_target("host").name);
    print_row("reference", "yes", "the interpreter; for `convc run` only");
    fmt::print("\nSystems, for --system:");
    for (const SystemRules& system : kSystems) fmt::print(" {}", system.name);
    fmt::print("\n\nOpenCL devices, for --device:{}\n", devices.empty() ? " none" : "");
    for (std::size_t i = 0; i < devices.size(); ++i) {
      const convc_opencl_device& device = devices[i];
      fmt::print("{}  {} ({}{}, driver {})\n", i, device.name, device.is_gpu ? "GPU, " : "",
                 device.platform, device.driver_version);
    }
  }
};

}  // namespace

std::unique_ptr<Subcommand> targets_command() {
  return std::make_unique<Targets>();
}

}  // namespace convc
