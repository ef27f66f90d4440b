#include "compiler/plan/targets.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/codegen/backend.h"
#include "convc/opencl.h"
#include "tools/cli/commands.h"
#include "tools/harness/runner.h"

namespace convc {
namespace {

std::vector<convc_opencl_device> opencl_devices() {
  int count = 0;
  convc_opencl_list_devices(nullptr, 0, &count);
  std::vector<convc_opencl_device> devices(count);
  convc_opencl_list_devices(devices.data(), count, &count);
  return devices;
}

std::string availability(const Target& target) {
  const Backend& backend = backend_of(target);
  if (runs_natively(target)) return backend.is_present() ? "yes" : "no";
  // An emulator has none of this machine's drivers.
  if (!is_foreign(target) || !backend.driver().links_statically) return "no";
  for (const Command& tool : {split_command(default_cc(target)), default_runner_command(target)}) {
    if (!find_program(tool[0])) return "needs " + tool[0];
  }
  return target.system == System::Wasm ? "in node" : "emulated";
}

}  // namespace

void list_targets() {
  const auto print_row = [](const auto&... cells) { fmt::print("{:<13} {:<10} {}\n", cells...); };
  const std::vector<convc_opencl_device> devices = opencl_devices();
  print_row("target", "runs here", "code");
  for (const Target& target : all_targets()) {
    print_row(target.name, availability(target), target.description);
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

}  // namespace convc
