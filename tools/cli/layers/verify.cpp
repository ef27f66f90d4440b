#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>

#include "core/support/error.h"
#include "tools/cli/layers/layers.h"
#include "tools/cli/layers/table.h"
#include "tools/harness/verification.h"

namespace convc {
namespace {

// The worst of one kernel's trials.
struct Worst {
  ErrorSize error;
  ErrorSize bound;
  int plan_index = 0;
  DeviceChoice choice;
  double least_share = 1;  // of the outputs that were compared
  int trials = 0;
  std::string faults;
};

// Even a sample has one channel of every pixel.
bool is_slow(const Trial& trial) {
  const Problem& problem = trial.problem;
  return problem.operations() / (trial.full ? 1 : problem.out_channels) > 1e8;
}

Worst run_trials(const Runner& runner, const PlannedKernel& planned, const VerifyOptions& options) {
  Worst worst;
  const std::vector<Trial> trials = verification_trials(planned.kernel, options);
  for (const Trial& trial : trials) {
    if (is_slow(trial)) {
      fmt::print(stderr, "checking {}: trial {} of {}\n", planned.kernel.problem.name,
                 worst.trials + 1, trials.size());
    }
    const Verdict result = run_trial(runner, planned.plans, trial);
    if (!result.fault.empty()) {
      worst.faults += fmt::format("  {}: {}\n", result.description, result.fault);
    }
    if (result.steps.empty()) break;
    const ErrorCheck& check = result.steps[0];
    worst.error = {std::max(worst.error.l2, check.error.l2),
                   std::max(worst.error.largest, check.error.largest)};
    worst.bound = check.bound;
    worst.plan_index = result.outcome.variant;
    if (!result.outcome.choice.tensor_cores.empty()) worst.choice = result.outcome.choice;
    worst.least_share = std::min(worst.least_share, check.compared);
    ++worst.trials;
  }
  return worst;
}

}  // namespace

void verify_layers(const Request& request) {
  const Library library = plan_layers(request);
  const BuiltLibrary built(library, request.execution, request.build_options());
  const VerifyOptions options{request.execution.threads, static_cast<std::uint64_t>(request.seed),
                              request.full};

  const std::size_t width = name_column_width(library);
  const auto print_row = [&](const auto&... cells) {
    fmt::print("{1:<{0}}  {2:<17}  {3:>8}  {4:>5}  {5:>8}  {6:>5}  {7:>6}  {8:>8}  {9}\n", width,
               cells...);
  };
  const auto bound = [](double value) { return value == 0 ? "0" : fmt::format("{:.0e}", value); };

  print_row("kernel", "method", "L2 error", "bound", "largest", "bound", "trials", "compared",
            "result");
  std::size_t failures = 0;
  bool sampled = false;
  std::string choices;
  std::map<std::string, std::vector<std::string>> others;  // kernels, by schedule
  for (const PlannedKernel& planned : library.kernels) {
    const Problem& problem = planned.kernel.problem;
    const Worst worst = run_trials(built.runner(), planned, options);
    const auto measured = [&](const std::string& text) { return worst.trials > 0 ? text : "-"; };
    const auto error = [&](double value) {
      return measured(value == 0 ? "0" : fmt::format("{:.1e}", value));
    };
    print_row(problem.name, method_text(problem, planned.plans.at(worst.plan_index).format),
              error(worst.error.l2), measured(bound(worst.bound.l2)), error(worst.error.largest),
              measured(bound(worst.bound.largest)), worst.trials,
              measured(fmt::format("{:.3g}%", 100 * worst.least_share)),
              worst.faults.empty() ? "ok" : "FAILED");
    const std::string& schedule = planned.plans.at(worst.plan_index).schedule;
    if (schedule != library.target.name) others[schedule].push_back(problem.name);
    if (worst.choice.is_notable()) choices += worst.choice.text(problem.name);
    fmt::print("{}", worst.faults);
    std::fflush(stdout);
    if (!worst.faults.empty()) ++failures;
    sampled = sampled || worst.least_share < 1;
  }
  for (const auto& [schedule, names] : others)
    fmt::print("The schedule {} ran {}.\n", schedule, fmt::join(names, ", "));
  fmt::print("{}", choices);
  if (sampled) {
    fmt::print(
        "Large layers were sampled: some channels of every pixel, and every channel at the "
        "corners and\nthe centre. Every output was checked for being written and finite. "
        "--full compares them all.\n");
  }
  const std::size_t total = library.kernels.size();
  if (failures > 0) {
    throw RunError(fmt::format("{} of {} kernels failed on {} with --seed {}", failures, total,
                               library.target.name, request.seed));
  }
  fmt::print("{0} of {0} kernels passed on {1}\n", total, library.target.name);
}

}  // namespace convc
