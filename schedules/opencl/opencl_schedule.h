// The schedule for OpenCL devices. tiling.h describes its loop nest.
#pragma once

#include "schedules/schedule.h"

namespace convc {

class OpenclSchedule : public Schedule {
 public:
  // The host only launches kernels, so it alone differs between instances.
  OpenclSchedule(std::string name, std::string host_target);

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] Platform platform() const override { return platform_; }
  [[nodiscard]] Offer offer(const Problem& problem) const override;
  [[nodiscard]] bool supports(const Format& format) const override;
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem,
                                        const Format& format) const override;
  [[nodiscard]] CostModel cost_model(const Problem& problem, const Format& format) const override;
  void apply(const Problem& problem, const Plan& plan, Lowering& lowering) const override;

 private:
  std::string name_;
  Platform platform_;
};

}  // namespace convc
