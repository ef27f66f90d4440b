#include <fmt/format.h>

#include <cstdio>
#include <set>

#include "compiler/plan/planner.h"
#include "core/support/error.h"
#include "tools/analysis/roofline.h"
#include "tools/cli/layers/bench_table.h"
#include "tools/cli/layers/layers.h"
#include "tools/cli/layers/table.h"
#include "tools/harness/verification.h"
#include "tools/tuner/record.h"

namespace convc {
namespace {

constexpr const char* kEmulated = "These are an emulator's times; they say nothing of hardware.";

constexpr double kKernelSeconds = 0.3;

double seconds_of(const Request& request) {
  return request.seconds > 0 ? request.seconds : kKernelSeconds;
}

std::optional<Baseline> read_baseline(const Request& request, const Target& target) {
  if (request.baseline.empty()) return std::nullopt;
  Baseline baseline(request.baseline);
  if (baseline.target != target.name || baseline.threads != request.execution.threads) {
    fmt::print(stderr, "{} was measured with --target {} --threads {}\n", request.baseline,
               baseline.target, baseline.threads);
  }
  return baseline;
}

KernelResult measure(const Request& request, const BuiltLibrary& built,
                     const PlannedKernel& planned) {
  const Problem& problem = planned.kernel.problem;
  Verdict result = run_trial(built.runner(), planned.plans,
                             timing_trial(problem, request.execution.threads, seconds_of(request)));
  if (!result.fault.empty()) {
    throw RunError(fmt::format("{}: {}", request.place_of(problem), result.fault));
  }
  const Plan& plan = planned.plans.at(result.outcome.variant);
  result.outcome.outputs.clear();
  return {problem, plan, method_text(problem, plan.format), result.outcome,
          result.steps[0].error.l2};
}

void measure_roofs(const Request& request, const Target& target, Report& report) {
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
  const BuiltLibrary built(probes, request.execution);
  const KernelResult memory = measure(request, built, probes.kernels[0]);
  report.memory_roof = least_traffic(memory.problem, 0) / memory.outcome.least_seconds / 1e9;
  for (std::size_t i = 1; i < probes.kernels.size(); ++i) {
    const KernelResult product = measure(request, built, probes.kernels[i]);
    report.arithmetic_roofs[product.method.substr(0, product.method.rfind(' '))] =
        product.problem.operations() / product.outcome.least_seconds / 1e9;
  }
}

void write_report(const Request& request, const Library& library, bool emulated,
                  const std::vector<KernelResult>& results) {
  std::string device = results.front().outcome.device;
  if (device.empty())
    device = request.execution.runner.empty() ? this_device() : request.execution.runner;
  Report report;
  report.title = library.name;
  report.conditions = fmt::format(
      "Target {}, {} thread{}, on {}. {}", library.target.name, request.execution.threads,
      request.execution.threads == 1 ? "" : "s", device, emulated ? kEmulated : "");
  report.kernels = results;
  fmt::print(stderr, "measuring the roofs\n");
  measure_roofs(request, library.target, report);
  replace_file(request.report, report_html(report));
}

}  // namespace

void bench_layers(const Request& request) {
  const Library library = plan_layers(request);
  const std::optional<Baseline> baseline = read_baseline(request, library.target);
  std::optional<Profiler> profiler;
  if (request.profile) profiler.emplace(library, request.execution);
  const BuiltLibrary built(library, request.execution, request.build_options());
  const bool emulated = built.runner().is_emulated();
  if (emulated) fmt::print(stderr, "{}\n", kEmulated);

  // With --json, the table is the progress report.
  const BenchTable table(request.json ? stderr : stdout, library, baseline);
  std::vector<KernelResult> results;
  for (const PlannedKernel& planned : library.kernels) {
    KernelResult& result = results.emplace_back(measure(request, built, planned));
    if (baseline && baseline->kernels.count(result.problem.name) != 0) {
      result.speedup.emplace(baseline->kernels.at(result.problem.name),
                             Timing{result.outcome.median_seconds, result.outcome.least_seconds});
    }
    if (profiler)
      result.profile = profiler->run(planned, request.execution.threads, seconds_of(request));
    table.add(result);
  }
  table.add_total(results);
  if (request.json)
    fmt::print("{}", bench_json(library, request.execution.threads, emulated, results));
  if (!request.report.empty()) write_report(request, library, emulated, results);
}

}  // namespace convc
