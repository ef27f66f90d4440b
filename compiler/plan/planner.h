// Chooses plans with each schedule's cost model.
#pragma once

#include <string>
#include <vector>

#include "core/layer/plan.h"
#include "core/layer/target.h"

namespace convc {

struct Candidate {
  Plan plan;
  double seconds = 0;  // the cost model's estimate for one thread
};

// The best knobs for each Format that the schedule offers, cheapest first. `fixed` pins Format
// fields and knobs. Throws InputError, beside the legal values, for a setting that is unknown or
// illegal, and with the reason where a forced algorithm cannot apply.
std::vector<Candidate> rank_plans(const Problem& problem, const std::string& schedule,
                                  const Settings& fixed = {},
                                  const Surroundings& surroundings = {});

// The same among the Formats that give the bits of `other`.
std::vector<Candidate> rank_alike_plans(const Problem& problem, const std::string& schedule,
                                        const Format& other, const Settings& fixed,
                                        const Surroundings& surroundings);

// The same for one Format, which the schedule need not offer.
Candidate best_knobs(const Problem& problem, const std::string& schedule, const Format& format,
                     const Knobs& pinned, const Surroundings& surroundings);

// The schedules of the target that apply to this problem, best first.
std::vector<std::string> schedules_for(const Problem& problem, const Target& target);

// One plan for each of schedules_for(), but for tensor cores only where they seem faster and the
// settings suit them.
std::vector<Plan> choose_plans(const Problem& problem, const Target& target,
                               const Settings& fixed = {});

// A stored plan with the knobs that its schedule has today. Throws InputError if it cannot
// compute this problem.
Plan restore_plan(const Problem& problem, const Plan& stored);
// Only its knobs, for a Format that is known to fit.
Knobs restore_knobs(const Problem& problem, const Plan& stored);

}  // namespace convc
