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
  cpu.platform.code = Code::Wasm;
  cpu.registers = kRegisters;
  cpu.has_prefetch = false;
  cpu.can_skip_zeros = true;
  cpu.int16_dot = 2;
  cpu.accumulates_int16 = false;
  cpu.level2_bytes = 512 << 10;
  return cpu;
}

// The sums, inputs and weights of one turn of the product's inner loop.
int values_in_loop(const Axis& columns, const Format& format, const Knobs& knobs) {
  if (format.skips_zeros) return 2 * format.vectors + 1;
  const bool is_direct = format.algorithm == Algorithm::Direct;
  const int rows = knobs.at("register_width") * (is_direct ? knobs.at("register_height") : 1);
  if (!format.across_groups) return rows * format.vectors + rows + format.vectors;
  // Neighbouring columns share the inputs of a row of taps. A long row spills whatever the tile is.
  const int taps = is_direct ? std::min(columns.kernel, 5) : 1;
  const int inputs = taps + (rows - 1) * std::min(columns.stride, taps);
  return format.vectors * (rows + inputs + taps);
}

}  // namespace

WasmSchedule::WasmSchedule() : CpuSchedule(wasm_cpu()) {}

// V8 puts all the loads of a loop's body before its arithmetic, so an unrolled body spills them.
std::vector<Knob> WasmSchedule::knobs(const Problem& problem, const Format& format) const {
  std::vector<Knob> knobs = CpuSchedule::knobs(problem, format);
  for (Knob& knob : knobs) {
    if (knob.name == "unroll_steps") knob.candidates = {1};
    if (knob.name == "unroll_taps") knob.candidates = {format.across_groups ? 1 : 0};
    if (knob.name == "register_height" && format.across_groups) knob.candidates = {1};
  }
  return knobs;
}

// For the same reason, all the operands of one step need registers beside the sums.
CostModel WasmSchedule::cost_model_in(const Problem& problem, const Format& format,
                                      const Surroundings& surroundings) const {
  return [shared = CpuSchedule::cost_model_in(problem, format, surroundings), format,
          columns = problem.width](const Knobs& knobs) {
    const int spilled = values_in_loop(columns, format, knobs) - kRegisters;
    return shared(knobs) * (1 + kSpillShare * std::max(spilled, 0));
  };
}

}  // namespace convc
