// The schedule for OpenCL devices. tiling.h describes its loop nest.
#pragma once

#include "schedules/schedule.h"

namespace convc {

// The kind of device that plans are made for. They run on either.
enum class Gpu : std::uint8_t { Large, Phone };

class OpenclSchedule : public Schedule {
 public:
  OpenclSchedule(std::string name, std::string host_target, Gpu gpu = Gpu::Large);

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] Platform platform() const override { return platform_; }
  [[nodiscard]] Offer offer(const Problem& problem) const override;
  [[nodiscard]] bool supports(const Format& format) const override;
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem,
                                        const Format& format) const override;
  [[nodiscard]] CostModel cost_model(const Problem& problem, const Format& format) const override;
  void apply(const Problem& problem, const Plan& plan, Lowering& lowering) const override;

  [[nodiscard]] std::string why_not_reproducible() const override {
    return "OpenCL lets each device round quotients and roots in its own way, and drop denormals";
  }
  [[nodiscard]] bool schedules_operations() const override { return true; }
  void choose_format(const OpProblem& problem, OpFormat& format) const override;
  void apply_to_operation(const OpProblem& problem, OpLowering& lowering) const override;
  void apply_to_fused(const FusedProblem& problem, FusedLowering& lowering) const override;

 private:
  std::string name_;
  Platform platform_;
  Gpu gpu_;
};

CostModel phone_cost_model(const Problem& problem, const Format& format);

}  // namespace convc
