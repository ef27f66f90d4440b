#include "tools/tuner/search.h"

#include <algorithm>
#include <cmath>

namespace convc {
namespace {

// Each earlier try of a change counts like a predicted slowdown of this much.
constexpr double kCostOfTry = 0.06;
// The model compares two algorithms less well than two plans of one.
constexpr double kDoubtOfAlgorithm = 0.5;
constexpr std::size_t kCentres = 3;

std::string changed_names(const Settings& from, const Settings& to) {
  std::string names;
  for (const auto& [name, value] : to) {
    if (from.at(name) != value) names += name + ' ';
  }
  return names;
}

}  // namespace

Search::Search(const Problem& problem, const std::string& schedule, Settings pinned)
    : schedule_(find_schedule(schedule)),
      problem_(problem_as_built(problem, schedule_)),
      pinned_(std::move(pinned)),
      ranked_(rank_plans(problem, schedule, pinned_)) {}

bool Search::follows_pins(const Plan& plan) const {
  const Settings settings = to_settings(plan);
  return std::includes(settings.begin(), settings.end(), pinned_.begin(), pinned_.end());
}

double Search::estimate(const Plan& plan) {
  CostModel& model = models_[to_settings(plan.format)];
  if (!model) model = schedule_.cost_model(problem_, plan.format);
  return model(plan.knobs);
}

void Search::observe(const Plan& plan, double seconds) {
  seen_.insert(to_settings(plan));
  if (seconds <= 0) return;
  // A new leader has new neighbours, so old tries say less.
  if (!timed_.empty() && seconds < 0.95 * timed_[0].seconds) {
    for (auto& entry : tries_) entry.second /= 2;
  }
  const auto place = std::find_if(timed_.begin(), timed_.end(),
                                  [&](const Timed& other) { return other.seconds > seconds; });
  timed_.insert(place, {plan, seconds, estimate(plan)});
}

void Search::add_formats(std::vector<Option>& pool) {
  const Timed best = timed_.empty() ? Timed{ranked_[0].plan, 1, ranked_[0].seconds} : timed_[0];
  const Settings best_format = to_settings(best.plan.format);
  for (const Candidate& candidate : ranked_) {
    const Format& format = candidate.plan.format;
    const auto kin = std::find_if(timed_.begin(), timed_.end(), [&](const Timed& other) {
      return other.plan.format.algorithm == format.algorithm &&
             other.plan.format.arithmetic == format.arithmetic;
    });
    const Timed& scale = kin == timed_.end() ? best : *kin;
    double slowdown = std::log(candidate.seconds / scale.estimate * scale.seconds / best.seconds);
    if (kin == timed_.end() && !timed_.empty()) slowdown -= kDoubtOfAlgorithm;
    const std::string change = changed_names(best_format, to_settings(format));
    pool.push_back({candidate.plan, change, true, slowdown});
  }
}

void Search::add_neighbours(const Timed& centre, std::vector<Option>& pool) {
  const double handicap = std::log(centre.seconds / timed_[0].seconds);
  for (const Knob& knob : schedule_.knobs(problem_, centre.plan.format)) {
    if (pinned_.count(knob.name) != 0) continue;
    for (const int value : knob.candidates) {
      Plan plan = centre.plan;
      plan.knobs[knob.name] = value;
      // Between near plans the model's differences are as often wrong as right.
      const double predicted = std::log(estimate(plan) / centre.estimate) / 2;
      pool.push_back({plan, knob.name, false, 2 * handicap + predicted});
    }
  }
}

// The neighbours are those of the fastest plan of each of the fastest Formats.
std::vector<Search::Option> Search::fresh_options(std::size_t centres) {
  std::vector<Option> pool;
  add_formats(pool);
  std::set<Settings> formats;
  for (const Timed& centre : timed_) {
    const bool is_new = formats.insert(to_settings(centre.plan.format)).second;
    if (formats.size() > centres) break;
    if (is_new) add_neighbours(centre, pool);
  }
  const auto seen = [&](const Option& option) {
    return seen_.count(to_settings(option.plan)) != 0;
  };
  pool.erase(std::remove_if(pool.begin(), pool.end(), seen), pool.end());
  return pool;
}

std::vector<Plan> Search::propose(int count) {
  std::vector<Plan> plans;
  std::vector<Option> pool = fresh_options(kCentres);
  if (pool.empty()) pool = fresh_options(timed_.size());
  const auto score = [&](const Option& option) {
    // Formats differ in many ways, so a part of each try counts against all of them.
    const double shared = option.is_format ? format_tries_ / 4.0 : 0;
    return option.slowdown + kCostOfTry * (tries_[option.change] + shared);
  };
  while (static_cast<int>(plans.size()) < count && !pool.empty()) {
    const auto best = std::min_element(pool.begin(), pool.end(), [&](const auto& a, const auto& b) {
      return score(a) < score(b);
    });
    const Option option = *best;
    pool.erase(best);
    if (!seen_.insert(to_settings(option.plan)).second) continue;
    plans.push_back(option.plan);
    ++tries_[option.change];
    if (option.is_format) ++format_tries_;
  }
  return plans;
}

}  // namespace convc
