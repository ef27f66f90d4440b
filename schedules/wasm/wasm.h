// WebAssembly with 128-bit SIMD. It has the CPUs' loop nest, but an engine compiles it a second
// time and assigns the registers, so other tiles suit it.
#pragma once

#include "schedules/cpu/cpu_schedule.h"

namespace convc {

class WasmSchedule : public CpuSchedule {
 public:
  WasmSchedule();

  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem,
                                        const Format& format) const override;
  [[nodiscard]] std::string why_not_reproducible() const override {
    return "WebAssembly has no fused multiply-add that every engine rounds alike; the target cpp "
           "gives the same bits there, slowly";
  }
  [[nodiscard]] CostModel cost_model_in(const Problem& problem, const Format& format,
                                        const Surroundings& surroundings) const override;
  void apply(const Problem& problem, const Plan& plan, Lowering& lowering) const override;
};

}  // namespace convc
