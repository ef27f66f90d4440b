#include "compiler/plan/planner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/support/error.h"
#include "schedules/formats.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

template <typename Predicate>
void keep_if(std::vector<Format>& formats, Predicate keep) {
  formats.erase(std::stable_partition(formats.begin(), formats.end(), keep), formats.end());
}

std::vector<Format> allowed_formats(const Problem& problem, const Schedule& schedule) {
  Offer offer = schedule.offer(problem);
  std::vector<Format>& formats = offer.formats;
  keep_if(formats, [&](const Format& f) { return !multiplies_absent_taps(problem, f); });
  if (problem.algorithm != Algorithm::Auto) {
    keep_if(formats, [&](const Format& f) { return f.algorithm == problem.algorithm; });
  }
  if (problem.max_error > 0 && !formats.empty()) {
    double least = HUGE_VAL;
    for (const Format& format : formats) least = std::min(least, likely_error(problem, format));
    keep_if(formats,
            [&](const Format& f) { return likely_error(problem, f) <= problem.max_error; });
    if (formats.empty()) {
      throw InputError(
          fmt::format("no plan on {} keeps its error under {}; the least is about {:.1e}",
                      schedule.name(), problem.max_error, least * 1.05));
    }
  }
  if (formats.empty() && problem.algorithm == Algorithm::Winograd) {
    throw InputError(fmt::format("\"algorithm\": \"winograd\" cannot apply on {}: {}",
                                 schedule.name(), offer.no_winograd));
  }
  if (formats.empty())
    throw InputError("its packed weights would be over the limit of 2^31 - 1 elements");
  return formats;
}

std::vector<Format> with_settings(std::vector<Format> formats, const Schedule& schedule,
                                  const Settings& fixed) {
  const Settings fields = to_settings(Format{});
  for (const auto& setting : fixed) {
    if (fields.count(setting.first) == 0) continue;
    std::set<std::string> legal;
    keep_if(formats, [&](const Format& format) {
      return *legal.insert(to_settings(format).at(setting.first)).first == setting.second;
    });
    if (!formats.empty()) continue;
    throw InputError(fmt::format("{}={} is not offered on {}; legal here: {}", setting.first,
                                 setting.second, schedule.name(), fmt::join(legal, ", ")));
  }
  return formats;
}

// Why the knobs cannot be set so; empty if they can.
std::string knob_fault(const std::vector<Knob>& knobs, const Knobs& values) {
  for (const auto& value : values) {
    const auto knob = std::find_if(knobs.begin(), knobs.end(),
                                   [&](const Knob& k) { return k.name == value.first; });
    if (knob == knobs.end()) {
      std::vector<std::string> names;
      for (const Knob& known : knobs) names.push_back(known.name);
      for (const auto& field : to_settings(Format{})) names.push_back(field.first);
      return fmt::format("unknown setting \"{}\"; legal here: {}", value.first,
                         fmt::join(names, ", "));
    }
    if (value.second < knob->lowest || value.second > knob->highest) {
      return fmt::format("{}={} is illegal; legal: {} to {}", value.first, value.second,
                         knob->lowest, knob->highest);
    }
  }
  return {};
}

// Improves one knob at a time, or with `in_pairs` two at a time, until nothing helps.
void descend(const CostModel& cost, const std::vector<Knob>& knobs, bool in_pairs,
             Candidate& best) {
  Knobs trial = best.plan.knobs;
  const auto try_values = [&](const Knob& knob) {
    int& tried = trial[knob.name];
    for (const int value : knob.candidates) {
      tried = value;
      const double seconds = cost(trial);
      if (seconds < best.seconds * (1 - 1e-6))
        best = {{best.plan.schedule, best.plan.format, trial}, seconds};
    }
  };
  for (double before = 0; before != best.seconds;) {
    before = best.seconds;
    for (auto first = knobs.begin(); first != knobs.end(); ++first) {
      try_values(*first);
      for (auto second = first + 1; in_pairs && second != knobs.end(); ++second) {
        trial = best.plan.knobs;
        for (const int value : first->candidates) {
          trial[first->name] = value;
          try_values(*second);
        }
      }
      trial = best.plan.knobs;
    }
  }
}

void search(const Problem& problem, const Knobs& pinned, const Surroundings& surroundings,
            bool in_pairs, Candidate& candidate) {
  const Schedule& schedule = find_schedule(candidate.plan.schedule);
  std::vector<Knob> knobs = schedule.knobs(problem, candidate.plan.format);
  for (Knob& knob : knobs) {
    if (pinned.count(knob.name) != 0) knob.candidates = {pinned.at(knob.name)};
    candidate.plan.knobs.emplace(knob.name, knob.candidates.front());
  }
  const CostModel cost = schedule.cost_model_in(problem, candidate.plan.format, surroundings);
  candidate.seconds = cost(candidate.plan.knobs);
  descend(cost, knobs, in_pairs, candidate);
}

[[noreturn]] void refuse_stored(const Plan& stored, const std::string& fault) {
  throw InputError(fmt::format("the stored plan for {} does not fit: {}", stored.schedule, fault));
}

bool is_optional(const std::string& schedule) {
  return find_schedule(schedule).platform().needs_tensor_cores;
}

bool asks_for_matrix_tile(const Settings& fixed) {
  return fixed.count("matrix_tile") > 0 && fixed.at("matrix_tile") == "1";
}

void sort_by_cost(std::vector<Candidate>& candidates) {
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.seconds < b.seconds; });
}

std::vector<Candidate> ranked(const Problem& problem, const Schedule& schedule,
                              const std::vector<Format>& formats, const Settings& fixed,
                              const Surroundings& surroundings) {
  // Only this many of the cheapest Formats get the slower search over pairs of knobs.
  constexpr std::size_t kSearchedInPairs = 12;
  const Knobs pinned = plan_from_settings(schedule.name(), fixed).knobs;

  std::vector<Candidate> candidates;
  std::string first_fault;
  for (const Format& format : with_settings(formats, schedule, fixed)) {
    const std::string fault = knob_fault(schedule.knobs(problem, format), pinned);
    if (fault.empty())
      search(problem, pinned, surroundings, false,
             candidates.emplace_back(Candidate{{schedule.name(), format, {}}}));
    if (first_fault.empty()) first_fault = fault;
  }
  if (candidates.empty()) throw InputError(first_fault);
  sort_by_cost(candidates);
  for (std::size_t i = 0; i < std::min(kSearchedInPairs, candidates.size()); ++i) {
    search(problem, pinned, surroundings, true, candidates[i]);
  }
  sort_by_cost(candidates);
  return candidates;
}

}  // namespace

std::vector<Candidate> rank_plans(const Problem& given, const std::string& schedule_name,
                                  const Settings& fixed, const Surroundings& surroundings) {
  const Schedule& schedule = find_schedule(schedule_name);
  const Problem problem = problem_as_built(given, schedule);
  return ranked(problem, schedule, allowed_formats(problem, schedule), fixed, surroundings);
}

std::vector<Candidate> rank_alike_plans(const Problem& given, const std::string& schedule_name,
                                        const Format& other, const Settings& fixed,
                                        const Surroundings& surroundings) {
  const Schedule& schedule = find_schedule(schedule_name);
  Problem problem = problem_as_built(given, schedule);
  if (precision_of(other) != Precision::Accurate) problem.precision = precision_of(other);
  const std::vector<Format> formats = schedule.offer_alike(problem, other);
  if (formats.empty()) refuse_stored({schedule_name, other, {}}, format_fault(problem, other));
  return ranked(problem, schedule, formats, fixed, surroundings);
}

Candidate best_knobs(const Problem& given, const std::string& schedule, const Format& format,
                     const Knobs& pinned, const Surroundings& surroundings) {
  const Problem problem = problem_as_built(given, find_schedule(schedule));
  Candidate candidate{{schedule, format, {}}};
  for (const bool in_pairs : {false, true})
    search(problem, pinned, surroundings, in_pairs, candidate);
  return candidate;
}

std::vector<std::string> schedules_for(const Problem& problem, const Target& target) {
  std::vector<std::string> names;
  for (const std::string& name : target.schedules) {
    if (find_schedule(name).applies(problem)) names.push_back(name);
  }
  if (names.empty()) throw InputError(fmt::format("no schedule of {} applies to it", target.name));
  return names;
}

std::vector<Plan> choose_plans(const Problem& problem, const Target& target,
                               const Settings& fixed) {
  std::vector<Plan> plans;
  double first_seconds = 0;
  for (const std::string& name : schedules_for(problem, target)) {
    Candidate best;
    try {
      best = rank_plans(problem, name, fixed).front();
    } catch (const InputError&) {
      // Settings address the target's best schedule; its fallbacks follow where they can.
      if (is_optional(name) && !asks_for_matrix_tile(fixed)) continue;
      if (plans.empty()) throw;
      best = rank_plans(problem, name).front();
    }
    if (plans.empty()) first_seconds = best.seconds;
    if (plans.size() == 1 && is_optional(plans[0].schedule) && fixed.empty() &&
        best.seconds < first_seconds) {
      plans.clear();
    }
    plans.push_back(best.plan);
  }
  return plans;
}

Plan restore_plan(const Problem& given, const Plan& stored) {
  const Schedule& schedule = find_schedule(stored.schedule);
  const Problem problem = problem_as_built(given, schedule);
  std::string fault = format_fault(problem, stored.format);
  const bool can_round = !stored.format.fixed_rounding || schedule.why_not_reproducible().empty();
  if (fault.empty() && !(can_round && schedule.supports(stored.format)))
    fault = "its schedule cannot build its Format";
  if (fault.empty() && problem.max_error > 0 &&
      likely_error(problem, stored.format) > problem.max_error) {
    fault = fmt::format("its error could exceed {}", problem.max_error);
  }
  if (!fault.empty()) refuse_stored(stored, fault);
  return {stored.schedule, stored.format, restore_knobs(given, stored)};
}

Knobs restore_knobs(const Problem& given, const Plan& stored) {
  const Schedule& schedule = find_schedule(stored.schedule);
  const std::vector<Knob> knobs = schedule.knobs(problem_as_built(given, schedule), stored.format);
  Knobs values;
  for (const Knob& knob : knobs) {
    const auto value = stored.knobs.find(knob.name);
    values[knob.name] = value == stored.knobs.end() ? knob.candidates.front() : value->second;
  }
  if (const std::string fault = knob_fault(knobs, values); !fault.empty())
    refuse_stored(stored, fault);
  return values;
}

}  // namespace convc
