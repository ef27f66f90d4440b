#include "tools/tuner/tuned_plans.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/plan/planner.h"
#include "core/support/error.h"
#include "tools/tuner/tuning_file.h"

namespace convc {
namespace {

// `chosen` already follows the fixed settings, and stands where they contradict the tuned plan.
Plan overridden(const Problem& problem, const Plan& tuned, const Settings& fixed,
                const Plan& chosen) {
  if (fixed.empty()) return tuned;
  Settings settings = fixed;
  settings.merge(to_settings(tuned));
  try {
    return rank_plans(problem, tuned.schedule, settings).front().plan;
  } catch (const InputError&) {
    return chosen;
  }
}

}  // namespace

TunedPlans::TunedPlans(const std::filesystem::path& path, const std::string& device, int threads)
    : threads_(threads) {
  std::set<std::string> devices;
  for (const TuningRecord& record : read_tuning(path)) {
    devices.insert(record.key.device);
    if (record.key.device.find(device) != std::string::npos) records_.push_back(record);
  }
  if (records_.empty() && !device.empty()) {
    throw InputError(fmt::format("{}: nothing was tuned on \"{}\"; its devices are {}",
                                 path.string(), device, devices));
  }
  const std::string preferred = device.empty() ? this_device() : device;
  const auto distance = [&](const TuningRecord& record) {
    return std::pair(record.key.device != preferred,
                     std::abs(std::log(1.0 * record.key.threads / threads)));
  };
  std::stable_sort(records_.begin(), records_.end(),
                   [&](const auto& a, const auto& b) { return distance(a) < distance(b); });
}

std::vector<Plan> TunedPlans::choose(const Problem& problem, const Target& target,
                                     const Settings& fixed, std::vector<std::string>& notes) const {
  const std::string layer = layer_key(problem);
  std::vector<Plan> plans = choose_plans(problem, target, fixed);
  bool found = false;
  for (Plan& plan : plans) {
    const auto record = std::find_if(records_.begin(), records_.end(), [&](const auto& each) {
      return each.key.layer == layer && each.schedule == plan.schedule;
    });
    if (record == records_.end()) continue;
    found = true;
    try {
      const Plan tuned = plan_of(problem, plan.schedule, record->chosen.settings);
      plan = overridden(problem, tuned, fixed, plan);
      if (record->key.threads == threads_) continue;
      notes.push_back(
          fmt::format("it was tuned with --threads {}, not {}", record->key.threads, threads_));
    } catch (const InputError& error) {
      notes.push_back(fmt::format("{}; the default plan is used", error.what()));
    }
  }
  if (found) return plans;

  std::set<std::string> targets;
  for (const TuningRecord& record : records_) {
    if (record.key.layer == layer) targets.insert(record.key.target);
  }
  notes.push_back(
      targets.empty()
          ? "this layer was not tuned; the default plan is used"
          : fmt::format("it was tuned for the target {}, not {}; the default plan is used",
                        fmt::join(targets, ", "), target.name));
  return plans;
}

std::optional<Plan> TunedPlans::find(const Problem& problem, const std::string& schedule,
                                     const Format& format) const {
  const std::string layer = layer_key(problem);
  for (const TuningRecord& record : records_) {
    if (record.key.layer != layer || record.schedule != schedule) continue;
    const Plan plan = plan_from_settings(schedule, record.chosen.settings);
    if (to_settings(plan.format) == to_settings(format)) return plan;
  }
  return std::nullopt;
}

}  // namespace convc
