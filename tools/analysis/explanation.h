// Why a plan was chosen, and what it costs. Nothing here runs the kernel.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/plan/planner.h"
#include "schedules/schedule.h"
#include "tools/analysis/lowered_plan.h"
#include "tools/analysis/throughput.h"

namespace convc {

struct ExplainOptions {
  Settings fixed;
  int candidates = 6;             // how many to keep
  std::vector<std::string> cpus;  // llvm-mca's models; empty means one that suits the target
  std::string mca = default_mca();
  bool with_assembly = false;  // list the hot loop's instructions
};

struct Explanation {
  // Call it in a child process; see lower_plan().
  Explanation(const Problem& problem, const Target& target, const Plan& plan,
              const ExplainOptions& options);

  Plan plan;
  std::vector<Knob> knobs;
  double estimated_seconds = 0;
  std::vector<Candidate> candidates;  // the cheapest, with the cheapest of each algorithm
  std::size_t formats_offered = 0;
  std::string no_winograd;

  LoweredPlan lowered;
  std::size_t packed_bytes = 0;
  double operations = 0;
  double traffic_bytes = 0;

  std::optional<HotLoop> hot_loop;
  std::string peak_instruction;
  std::vector<Throughput> throughputs;
  std::string not_modelled;  // why there is no hot loop or no throughput
};

std::string explanation_text(const Explanation& explanation, const ExplainOptions& options);
std::string explanation_json(const Explanation& explanation, const ExplainOptions& options);

}  // namespace convc
