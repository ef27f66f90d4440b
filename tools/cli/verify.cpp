#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>

#include "core/support/error.h"
#include "tools/cli/execution_options.h"
#include "tools/cli/spec_options.h"
#include "tools/cli/table.h"
#include "tools/cli/whole_commands.h"
#include "tools/harness/verification.h"

namespace convc {
namespace {

// The worst of one kernel's trials.
struct Verdict {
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

Verdict verify(const Runner& runner, const PlannedKernel& planned, const VerifyOptions& options) {
  Verdict verdict;
  const std::vector<Trial> trials = verification_trials(planned.kernel, options);
  for (const Trial& trial : trials) {
    if (is_slow(trial)) {
      fmt::print(stderr, "checking {}: trial {} of {}\n", planned.kernel.problem.name,
                 verdict.trials + 1, trials.size());
    }
    const TrialResult result = run_trial(runner, planned.plans, trial);
    if (!result.fault.empty()) {
      verdict.faults += fmt::format("  {}: {}\n", result.description, result.fault);
    }
    if (!result.ran) break;
    const Comparison& comparison = result.comparison;
    verdict.error = {std::max(verdict.error.l2, comparison.error().l2),
                     std::max(verdict.error.largest, comparison.error().largest)};
    verdict.bound = result.bound;
    verdict.plan_index = result.outcome.plan_index;
    if (!result.outcome.choice.tensor_cores.empty()) verdict.choice = result.outcome.choice;
    verdict.least_share =
        std::min(verdict.least_share, 1.0 * comparison.compared() / comparison.elements());
    ++verdict.trials;
  }
  return verdict;
}

class Verify : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        {"--full", &full_, "", "Compare every output of large layers too"},
        {"--seed", &seed_, "N", "Chooses the random data"},
        {"--input", &inputs_, "[NAME=]FILE",
         "--whole: an input, in place of random data; may be repeated"},
    };
    return {"verify", "Check every kernel, or a whole model, against the reference interpreter",
            "convc verify upscaler.json --target arm --threads 4",
            joined({spec_.flags(), own, execution_.flags()})};
  }

  void execute() override {
    if (spec_.whole.enabled) return verify_whole(spec_, execution_, inputs_, seed_);
    if (!inputs_.empty()) throw InputError("--input needs --whole");
    const Library library = spec_.plan(spec_.load(), execution_.threads);
    const BuiltLibrary built(library, execution_, with_progress({}, library, spec_.jobs));
    const VerifyOptions options{execution_.threads, static_cast<std::uint64_t>(seed_), full_};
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
      const Verdict verdict = verify(built.runner(), planned, options);
      const auto measured = [&](const std::string& text) {
        return verdict.trials > 0 ? text : "-";
      };
      const auto error = [&](double value) {
        return measured(value == 0 ? "0" : fmt::format("{:.1e}", value));
      };
      print_row(problem.name, method_text(problem, planned.plans.at(verdict.plan_index).format),
                error(verdict.error.l2), measured(bound(verdict.bound.l2)),
                error(verdict.error.largest), measured(bound(verdict.bound.largest)),
                verdict.trials, measured(fmt::format("{:.3g}%", 100 * verdict.least_share)),
                verdict.faults.empty() ? "ok" : "FAILED");
      const std::string& schedule = planned.plans.at(verdict.plan_index).schedule;
      if (schedule != library.target.name) others[schedule].push_back(problem.name);
      if (verdict.choice.is_notable()) choices += verdict.choice.text(problem.name);
      fmt::print("{}", verdict.faults);
      std::fflush(stdout);
      if (!verdict.faults.empty()) ++failures;
      sampled = sampled || verdict.least_share < 1;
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
                                 library.target.name, seed_));
    }
    fmt::print("{0} of {0} kernels passed on {1}\n", total, library.target.name);
  }

 private:
  SpecOptions spec_;
  ExecutionOptions execution_;
  std::vector<std::string> inputs_;
  bool full_ = false;
  int seed_ = 1;
};

}  // namespace

std::unique_ptr<Subcommand> verify_command() {
  return std::make_unique<Verify>();
}

}  // namespace convc
