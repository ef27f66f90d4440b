#include "schedules/wasm/wasm.h"

#include <algorithm>

namespace convc {
namespace {

// Of x86's sixteen, V8 keeps two for itself.
constexpr int kRegisters = 14;
// The share of a product's time that each value beyond the registers adds.
constexpr double kSpillShare = 0.15;

Cpu wasm_cpu() {
  Cpu cpu;
  cpu.name = "wasm";
  cpu.platform.halide_target = "wasm-32-wasmrt-wasm_simd128";
  cpu.registers = kRegisters;
  cpu.has_prefetch = false;
  cpu.can_skip_zeros = true;
  cpu.int16_dot = 2;
  cpu.accumulates_int16 = false;
  cpu.level2_bytes = 512 << 10;
  return cpu;
}

}  // namespace

WasmSchedule::WasmSchedule() : CpuSchedule(wasm_cpu()) {}

// V8 puts all the loads of a loop's body before its arithmetic, so an unrolled body spills them.
std::vector<Knob> WasmSchedule::knobs(const Problem& problem, const Format& format) const {
  std::vector<Knob> knobs = CpuSchedule::knobs(problem, format);
  for (Knob& knob : knobs) {
    if (knob.name == "unroll_steps") knob.candidates = {1};
    if (knob.name == "unroll_taps" && !format.across_groups) knob.candidates = {0};
  }
  return knobs;
}

// For the same reason, all the operands of one step need registers beside the sums.
CostModel WasmSchedule::cost_model_in(const Problem& problem, const Format& format,
                                      const Surroundings& surroundings) const {
  CostModel shared = CpuSchedule::cost_model_in(problem, format, surroundings);
  if (format.across_groups || format.skips_zeros) return shared;
  return [shared, format](const Knobs& knobs) {
    const int height = format.algorithm == Algorithm::Direct ? knobs.at("register_height") : 1;
    const int rows = knobs.at("register_width") * height;
    const int live = rows * format.vectors + rows + format.vectors;
    return shared(knobs) * (1 + kSpillShare * std::max(live - kRegisters, 0));
  };
}

}  // namespace convc
