#include <fmt/format.h>

#include <cstdio>
#include <set>

#include "compiler/plan/planner.h"
#include "core/support/error.h"
#include "tools/analysis/roofline.h"
#include "tools/cli/bench_table.h"
#include "tools/cli/execution_options.h"
#include "tools/cli/spec_options.h"
#include "tools/cli/table.h"
#include "tools/cli/whole_commands.h"
#include "tools/harness/verification.h"
#include "tools/tuner/record.h"

namespace convc {
namespace {

constexpr const char* kEmulated = "These are an emulator's times; they say nothing of hardware.";

constexpr double kKernelSeconds = 0.3;
constexpr double kModelSeconds = 2;

class Bench : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        {"--json", &json_, "", "Print JSON in place of a table"},
        Flag{"--seconds", &seconds_, "SECONDS",
             "How long to time each kernel (0.3) or a whole model (2)"}
            .within(1e-3, 3600),
        {"--profile", &profile_, "", "Also show the time of each stage"},
        {"--baseline", &baseline_, "FILE", "Compare with the output of an earlier --json"},
        {"--report", &report_, "FILE", "Also write a web page"},
    };
    return {"bench", "Check every kernel, or a whole model, then time it",
            "convc bench upscaler.json --threads 4",
            joined({spec_.flags(), own, execution_.flags()})};
  }

  void execute() override {
    if (spec_.whole.enabled) {
      if (profile_ || !baseline_.empty())
        throw InputError(
            "--profile and --baseline are for kernels; --whole always times each step");
      return bench_whole(spec_, execution_, seconds_ > 0 ? seconds_ : kModelSeconds, json_,
                         report_);
    }
    if (seconds_ == 0) seconds_ = kKernelSeconds;
    const Library library = spec_.plan(spec_.load(), execution_.threads);
    const std::optional<Baseline> baseline = read_baseline(library.target);
    std::optional<Profiler> profiler;
    if (profile_) profiler.emplace(library, execution_.runner_options(library.target));
    const BuiltLibrary built(library, execution_, with_progress({}, library, spec_.jobs));
    const bool emulated = built.runner().is_emulated();
    if (emulated) fmt::print(stderr, "{}\n", kEmulated);

    // With --json, the table is the progress report.
    const BenchTable table(json_ ? stderr : stdout, library, baseline);
    std::vector<KernelResult> results;
    for (const PlannedKernel& planned : library.kernels) {
      KernelResult& result = results.emplace_back(measure(built, planned));
      if (baseline && baseline->kernels.count(result.problem.name) != 0) {
        result.speedup.emplace(baseline->kernels.at(result.problem.name),
                               Timing{result.outcome.median_seconds, result.outcome.least_seconds});
      }
      if (profiler) result.profile = profiler->run(planned, execution_.threads, seconds_);
      table.add(result);
    }
    table.add_total(results);
    if (json_) fmt::print("{}", bench_json(library, execution_.threads, emulated, results));
    if (!report_.empty()) write_report(library, emulated, results);
  }

 private:
  [[nodiscard]] std::optional<Baseline> read_baseline(const Target& target) const {
    if (baseline_.empty()) return std::nullopt;
    Baseline baseline(baseline_);
    if (baseline.target != target.name || baseline.threads != execution_.threads) {
      fmt::print(stderr, "{} was measured with --target {} --threads {}\n", baseline_,
                 baseline.target, baseline.threads);
    }
    return baseline;
  }

  [[nodiscard]] KernelResult measure(const BuiltLibrary& built,
                                     const PlannedKernel& planned) const {
    const Problem& problem = planned.kernel.problem;
    TrialResult result = run_trial(built.runner(), planned.plans,
                                   timing_trial(problem, execution_.threads, seconds_));
    if (!result.fault.empty()) {
      throw RunError(fmt::format("{}: {}", spec_.place_of(problem), result.fault));
    }
    const Plan& plan = planned.plans.at(result.outcome.plan_index);
    result.outcome.output = {};
    return {problem, plan, method_text(problem, plan.format), result.outcome,
            result.comparison.error().l2};
  }

  void measure_roofs(const Target& target, Report& report) const {
    Library probes{"roofs", target, {}};
    const auto add_probe = [&](Problem probe) {
      probe.name = fmt::format("roof{}", probes.kernels.size());
      probes.kernels.push_back({{probe, {}}, choose_plans(probe, target)});
    };
    add_probe(memory_probe());
    std::set<std::pair<DType, Precision>> types;
    for (const KernelResult& kernel : report.kernels) {
      if (!types.emplace(kernel.problem.dtype, kernel.problem.precision).second) continue;
      add_probe(arithmetic_probe(kernel.problem, target));
    }
    const BuiltLibrary built(probes, execution_);
    const KernelResult memory = measure(built, probes.kernels[0]);
    report.memory_roof = least_traffic(memory.problem, 0) / memory.outcome.least_seconds / 1e9;
    for (std::size_t i = 1; i < probes.kernels.size(); ++i) {
      const KernelResult product = measure(built, probes.kernels[i]);
      report.arithmetic_roofs[product.method.substr(0, product.method.rfind(' '))] =
          product.problem.operations() / product.outcome.least_seconds / 1e9;
    }
  }

  void write_report(const Library& library, bool emulated,
                    const std::vector<KernelResult>& results) const {
    std::string device = results.front().outcome.device;
    if (device.empty()) device = execution_.runner.empty() ? this_device() : execution_.runner;
    Report report;
    report.title = library.name;
    report.conditions =
        fmt::format("Target {}, {} thread{}, on {}. {}", library.target.name, execution_.threads,
                    execution_.threads == 1 ? "" : "s", device, emulated ? kEmulated : "");
    report.kernels = results;
    fmt::print(stderr, "measuring the roofs\n");
    measure_roofs(library.target, report);
    replace_file(report_, report_html(report));
  }

  SpecOptions spec_;
  ExecutionOptions execution_;
  bool json_ = false;
  bool profile_ = false;
  double seconds_ = 0;
  std::string baseline_;
  std::string report_;
};

}  // namespace

std::unique_ptr<Subcommand> bench_command() {
  return std::make_unique<Bench>();
}

}  // namespace convc
