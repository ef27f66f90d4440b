// Chooses plans from a tuning file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/layer/target.h"
#include "tools/tuner/record.h"

namespace convc {

class TunedPlans {
 public:
  // Where a layer has several records, the one for `device`, or else for this machine, and then
  // with the nearest thread count is used. Throws InputError if no record's device has `device`
  // in its name.
  TunedPlans(const std::filesystem::path& path, const std::string& device, int threads);

  // As choose_plans(), with each schedule's tuned plan where the file has one that still fits.
  // `fixed` overrides its settings. What the user should know is appended to `notes`.
  [[nodiscard]] std::vector<Plan> choose(const Problem& problem, const Target& target,
                                         const Settings& fixed,
                                         std::vector<std::string>& notes) const;

  // The tuned knobs of a layer whose Format is settled, as in a whole model.
  [[nodiscard]] std::optional<Plan> find(const Problem& problem, const std::string& schedule,
                                         const Format& format) const;

 private:
  std::vector<TuningRecord> records_;  // the preferred first
  int threads_;
};

}  // namespace convc
