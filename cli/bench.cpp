#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>

#include "cli/built_library.h"
#include "cli/spec_options.h"
#include "cli/table.h"
#include "harness/verification.h"
#include "spec/error.h"
#include "spec/words.h"

namespace convc {
namespace {

double gflops(const Problem& problem, const Outcome& outcome) {
  return problem.operations() / outcome.median_seconds / 1e9;
}

// Every string here is an identifier or a word of convc's own, so none needs escaping.
std::string json_entry(const Problem& problem, const Plan& plan, const TrialResult& result) {
  const Outcome& outcome = result.outcome;
  return fmt::format(
      R"({{"name": "{}", "seconds": {}, "least_seconds": {}, "runs": {}, "gflops": {:.6g}, )"
      R"("repeat": {}, "dtype": "{}", "algorithm": "{}", "precision": "{}", "schedule": "{}", )"
      R"("settings": "{}", "packed_bytes": {}, "workspace_bytes": {}, "l2_error": {:.3g}}})",
      problem.name, outcome.median_seconds, outcome.least_seconds, outcome.timed_runs,
      gflops(problem, outcome), problem.repeat, name_of(problem.dtype), algorithm_name(plan.format),
      word_for(kPrecisions, precision_of(plan.format)), plan.schedule, to_text(to_settings(plan)),
      outcome.packed_size, outcome.workspace_size, result.comparison.error().l2);
}

class Bench : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        {"--json", &json_, "", "Print JSON in place of a table"},
        Flag{"--seconds", &seconds_, "SECONDS", "How long to time each kernel"}.within(1e-3, 3600),
    };
    return {"bench", "Check every kernel, then time it", "convc bench upscaler.json --threads 4",
            joined({spec_.flags(), own, execution_.flags()})};
  }

  void execute() override {
    const Library library = spec_.plan(spec_.load(), execution_.threads);
    const BuiltLibrary built(library, execution_, with_progress({}, library));
    const bool emulated = built.runner().is_emulated();
    if (emulated)
      fmt::print(stderr, "These are an emulator's times; they say nothing of hardware.\n");
    // With --json, the table is the progress report.
    std::FILE* table = json_ ? stderr : stdout;
    const std::size_t width = name_column_width(library);
    const auto print_row = [&](const auto&... cells) {
      fmt::print(table, "{1:<{0}}  {2:<17}  {3:>10}  {4:>8}  {5:>6}\n", width, cells...);
      std::fflush(table);
    };
    const auto print_time = [&](const std::string& name, const std::string& method, double seconds,
                                double operations, const std::string& repeat) {
      print_row(name, method, fmt::format("{:.4f}", seconds * 1e3),
                fmt::format("{:.1f}", operations / seconds / 1e9), repeat);
    };

    print_row("kernel", "method", "ms", "GFLOP/s", "repeat");
    std::vector<std::string> entries;
    double seconds = 0;
    double operations = 0;
    for (const PlannedKernel& planned : library.kernels) {
      const Problem& problem = planned.kernel.problem;
      const TrialResult result = run_trial(built.runner(), planned.plans,
                                           timing_trial(problem, execution_.threads, seconds_));
      if (!result.fault.empty()) {
        throw RunError(fmt::format("{}: {}", spec_.place_of(problem), result.fault));
      }
      const Plan& plan = planned.plans.at(result.outcome.plan_index);
      print_time(problem.name, method_text(problem, plan.format), result.outcome.median_seconds,
                 problem.operations(), std::to_string(problem.repeat));
      entries.push_back(json_entry(problem, plan, result));
      seconds += problem.repeat * result.outcome.median_seconds;
      operations += problem.repeat * problem.operations();
    }
    print_time("total", "", seconds, operations, "");
    if (!json_) return;
    fmt::print(
        "{{\n  \"version\": 1,\n  \"name\": \"{}\",\n  \"target\": \"{}\",\n  \"threads\": {},\n"
        "  \"emulated\": {},\n  \"total_seconds\": {},\n  \"kernels\": [\n    {}\n  ]\n}}\n",
        library.name, library.target.name, execution_.threads, emulated, seconds,
        fmt::join(entries, ",\n    "));
  }

 private:
  SpecOptions spec_;
  ExecutionOptions execution_;
  bool json_ = false;
  double seconds_ = 0.3;
};

}  // namespace

std::unique_ptr<Subcommand> bench_command() {
  return std::make_unique<Bench>();
}

}  // namespace convc
