#include "compiler/plan/targets.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "core/support/error.h"
#include "runtime/src/cpu_features.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

#ifdef __aarch64__
constexpr Processor kHostProcessor = Processor::Arm;
#else
constexpr Processor kHostProcessor = Processor::X86;
#endif

std::vector<Target>& targets() {
  static std::vector<Target> list = {
      {"x86-avx2", "AVX2, FMA and F16C", Processor::X86, {"x86-avx2"}},
      {"x86-avx512",
       "AVX-512; 8-bit kernels use VNNI where the CPU has it",
       Processor::X86,
       {"x86-avx512-vnni", "x86-avx512"}},
      {"x86",
       "x86-avx512 or x86-avx2, chosen at run time",
       Processor::X86,
       {"x86-avx512-vnni", "x86-avx512", "x86-avx2"}},
      {"arm-neon", "Armv8.0 NEON", Processor::Arm, {"arm-neon"}},
      {"arm-neon-f16",
       "Armv8.2 NEON with half-precision arithmetic and dot product",
       Processor::Arm,
       {"arm-neon-f16"}},
      {"arm",
       "arm-neon-f16 or arm-neon, chosen at run time",
       Processor::Arm,
       {"arm-neon-f16", "arm-neon"}},
      {"opencl",
       "OpenCL 1.2 from an x86 host, with NVIDIA's tensor cores where the device has them",
       Processor::X86,
       {"opencl-matrix", "opencl"},
       true},
      {"arm-opencl", "OpenCL 1.2 from an Armv8 host", Processor::Arm, {"arm-opencl"}, true},
      {"cpp", "portable C++ source", Processor::Any, {"cpp"}},
  };
  return list;
}

const Target& host_target() {
  for (const char* name : {"x86-avx512", "x86-avx2", "arm-neon-f16", "arm-neon"}) {
    if (runs_natively(find_target(name))) return find_target(name);
  }
  return find_target("cpp");
}

}  // namespace

const std::vector<Target>& all_targets() {
  return targets();
}

void add_target(Target target) {
  targets().push_back(std::move(target));
}

const Target& find_target(const std::string& name) {
  std::string lower = name;
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (lower == "host") return host_target();
  std::vector<std::string> names;
  for (const Target& target : targets()) {
    if (target.name == lower) return target;
    names.push_back(target.name);
  }
  throw InputError(
      fmt::format("unknown target \"{}\"; expected host, {}", name, fmt::join(names, ", ")));
}

bool runs_natively(const Target& target) {
  if (target.processor != Processor::Any && target.processor != kHostProcessor) return false;
  return convc_rt_has_all(convc_rt_detect_cpu(),
                          find_schedule(target.schedules.back()).platform().cpu_features) != 0;
}

std::string default_cc(const Target& target) {
  if (target.processor == Processor::Any || target.processor == kHostProcessor) return "cc";
  return target.processor == Processor::Arm ? "aarch64-linux-gnu-gcc" : "x86_64-linux-gnu-gcc";
}

}  // namespace convc
