#include "schedules/wasm/wasm.h"

namespace convc {

// The engine assigns the registers. On x86 it keeps two of the sixteen for itself, and without a
// fused multiply-add each product passes through one more.
Cpu wasm_simd() {
  Cpu cpu;
  cpu.name = "wasm";
  cpu.platform.halide_target = "wasm-32-wasmrt-wasm_simd128";
  cpu.registers = 13;
  cpu.has_prefetch = false;
  cpu.int16_dot = 2;
  cpu.accumulates_int16 = false;
  cpu.level2_bytes = 512 << 10;
  return cpu;
}

}  // namespace convc
