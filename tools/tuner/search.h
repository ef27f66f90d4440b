// Decides which plans to measure next. It builds and runs nothing.
//
// The pool holds the cost model's plan for every Format, and the one-knob neighbours of the fastest
// plans so far. Each is scored by the model's estimate, scaled by what similar plans really took.
// A kind of change that has been tried often counts for less, so that knobs which the model
// misjudges or ignores get their turn.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/plan/planner.h"
#include "schedules/schedule.h"

namespace convc {

class Search {
 public:
  // Throws InputError for illegal `pinned` settings.
  Search(const Problem& problem, const std::string& schedule, Settings pinned);

  // Up to `count` plans that were neither proposed nor observed before; none once it is exhausted.
  std::vector<Plan> propose(int count);
  // `seconds` is 0 for a plan that failed.
  void observe(const Plan& plan, double seconds);

  [[nodiscard]] bool follows_pins(const Plan& plan) const;
  [[nodiscard]] double estimate(const Plan& plan);

 private:
  struct Timed {
    Plan plan;
    double seconds;
    double estimate;
  };
  struct Option {
    Plan plan;
    std::string change;  // the names of the settings that it varies
    bool is_format;
    double slowdown;  // the logarithm of its predicted time over the best time
  };

  void add_formats(std::vector<Option>& pool);
  void add_neighbours(const Timed& centre, std::vector<Option>& pool);
  std::vector<Option> fresh_options(std::size_t centres);

  const Schedule& schedule_;
  Problem problem_;  // as built
  Settings pinned_;
  std::vector<Candidate> ranked_;
  std::vector<Timed> timed_;  // the fastest first
  std::set<Settings> seen_;
  std::map<std::string, int> tries_;  // of each change
  int format_tries_ = 0;
  std::map<Settings, CostModel> models_;
};

}  // namespace convc
