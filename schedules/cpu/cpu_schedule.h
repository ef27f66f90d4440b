// The schedule that all CPU targets share; tiling.h describes its loop nest.
#pragma once

#include "schedules/cpu/cpu.h"

namespace convc {

// How much of each kind of work in prices.h a plan does.
using WorkCounts = std::map<std::string, double>;

class CpuSchedule : public Schedule {
 public:
  explicit CpuSchedule(Cpu cpu);

  [[nodiscard]] std::string name() const override { return cpu_.name; }
  [[nodiscard]] Platform platform() const override { return cpu_.platform; }
  [[nodiscard]] bool applies(const Problem& problem) const override;
  [[nodiscard]] Offer offer(const Problem& problem) const override;
  [[nodiscard]] bool supports(const Format& format) const override;
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem,
                                        const Format& format) const override;
  [[nodiscard]] CostModel cost_model(const Problem& problem, const Format& format) const override;
  void apply(const Problem& problem, const Plan& plan, Lowering& lowering) const override;

  [[nodiscard]] CostModel cost_model_in(const Problem& problem, const Format& format,
                                        const Surroundings& surroundings) const override;
  [[nodiscard]] std::array<int, 2> steps_together(const Problem& problem,
                                                  const Plan& plan) const override;
  [[nodiscard]] std::array<double, 2> cache_bytes() const override {
    return {cpu_.level2_bytes, cpu_.level3_bytes};
  }
  [[nodiscard]] std::string why_not_reproducible() const override { return {}; }
  [[nodiscard]] std::vector<Format> offer_alike(const Problem& problem,
                                                const Format& other) const override;
  [[nodiscard]] bool schedules_operations() const override { return !cpu_.only_for_integers; }
  [[nodiscard]] bool has_fast_products() const override { return cpu_.int16_dot > 1; }
  void choose_format(const OpProblem& problem, OpFormat& format) const override;
  void apply_to_operation(const OpProblem& problem, OpLowering& lowering) const override;

  [[nodiscard]] const Cpu& cpu() const { return cpu_; }
  [[nodiscard]] WorkCounts count_work(const Problem& problem, const Plan& plan,
                                      const Surroundings& surroundings) const;

 private:
  Cpu cpu_;
};

}  // namespace convc
