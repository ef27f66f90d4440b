#include "schedules/cpu/cpu.h"

namespace convc {

// The defaults, sixteen registers of 128 bits, suit nearly every processor.
Cpu portable_cpu() {
  Cpu cpu;
  cpu.name = "cpp";
  // Names no real platform: it only keeps Halide from assuming x86's or Arm's instructions.
  cpu.platform.halide_target = "riscv-64-linux";
  cpu.platform.code = Code::Cpp;
  cpu.has_prefetch = false;
  cpu.is_source = true;
  return cpu;
}

}  // namespace convc
