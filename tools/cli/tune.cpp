#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "compiler/codegen/backend.h"
#include "core/support/error.h"
#include "tools/cli/commands.h"
#include "tools/cli/layers/table.h"
#include "tools/harness/verification.h"
#include "tools/tuner/bundle.h"

namespace convc {
namespace {

// On a terminal the line is rewritten in place; skipped candidates stay.
void show_progress(const TuningRecord& record, double budget_seconds) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const Measurement& last = record.candidates.back();
  const std::string lead =
      fmt::format("{}{} [{:.0f}/{:.0f} s] #{}", terminal ? "\r\033[K" : "", record.kernel,
                  record.spent_seconds, budget_seconds, record.candidates.size());
  if (!last.is_timed()) {
    fmt::print(stderr, "{} skipped: {}\n  {}\n", lead, last.fault, to_text(last.settings));
    return;
  }
  double best = record.start.seconds;
  for (const Measurement& leader : leaders(record, 1)) best = std::min(best, leader.seconds);
  fmt::print(stderr, "{} {:.4f} ms, best {:.4f}, start {:.4f}{}", lead, last.seconds * 1e3,
             best * 1e3, record.start.seconds * 1e3, terminal ? "" : "\n");
}

// The settings that differ from the start's.
std::string change_text(const TuningRecord& record) {
  Settings changed;
  for (const auto& [name, value] : to_settings(plan_from_settings({}, record.chosen.settings))) {
    const Settings start = to_settings(plan_from_settings({}, record.start.settings));
    if (start.count(name) == 0 || start.at(name) != value) changed[name] = value;
  }
  return changed.empty() ? "none" : to_text(changed);
}

// Only the runner knows, since it may be on another machine.
std::string opencl_device_name(const Request& request, const Target& target) {
  Problem least;
  least.name = "least";
  const std::vector<Plan> plans = choose_plans(least, target);
  const BuiltLibrary built(Library{"device", target, {{{least, {}}, plans}}}, request.execution);
  const Verdict result = run_trial(built.runner(), plans, timing_trial(least, 1, 0));
  if (result.steps.empty()) throw RunError(result.fault);
  return result.outcome.device;
}

void tune_each(const Request& request, const Library& start, const TuneOptions& options) {
  const std::size_t width = name_column_width(start);
  const auto print_row = [&](const std::string& name, double before, double after,
                             const std::string& tried, const std::string& change) {
    if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K");
    fmt::print("{:<{}}  {:>10.4f}  {:>10.4f}  {:>7.2f}  {:>5}  {}\n", name, width, before * 1e3,
               after * 1e3, before / after, tried, change);
    std::fflush(stdout);
  };
  fmt::print("{:<{}}    start ms    tuned ms  speedup  tried  changed\n", "kernel", width);
  double before = 0;
  double after = 0;
  for (const PlannedKernel& planned : start.kernels) {
    const Problem& problem = planned.kernel.problem;
    const TuningRecord record = with_place(request.place_of(problem), [&] {
      if (request.timed_bundle.empty()) return tune(problem, planned.plans, options);
      return import_bundle(problem, request.timed_bundle, options);
    });
    print_row(problem.name, record.start.seconds, record.chosen.seconds,
              std::to_string(record.candidates.size()), change_text(record));
    before += problem.repeat * record.start.seconds;
    after += problem.repeat * record.chosen.seconds;
  }
  print_row("total", before, after, "", "");
}

std::string device_name(const Request& request, const Target& target) {
  const std::string& given = request.tuning_device;
  if (!request.bundle.empty() || !request.timed_bundle.empty())
    return given.empty() ? "bundle" : given;
  if (is_foreign(target) && target.processor != Processor::Wasm &&
      request.execution.runner.empty()) {
    throw InputError(fmt::format(
        "an emulator's times say nothing of {}; name a device with --runner, or use --bundle",
        target.name));
  }
  if (!given.empty()) return given;
  if (!backend_of(target).driver().links_statically) return opencl_device_name(request, target);
  return request.execution.runner.empty() ? this_device() : request.execution.runner;
}

}  // namespace

void tune(const Request& request) {
  if (request.output.empty()) throw InputError("-o: expected a file");
  if (!request.bundle.empty() && !request.timed_bundle.empty())
    throw InputError("--bundle and --import are two steps; give one at a time");
  Request from = request;
  from.settings.insert(from.settings.begin(), request.start.begin(), request.start.end());
  const Subject& subject = subject_of(request);
  const Library start = subject.layers_to_tune(from);

  TuneOptions options;
  if (request.seconds > 0) options.budget_seconds = request.seconds;
  options.restart = request.restart;
  options.batch = {start.target, request.execution.for_target(start.target)};
  options.device = device_name(request, start.target);
  options.pinned = request.fixed_settings();
  options.keeps_format = !subject.tunes_formats;
  options.file = request.output;
  options.log = request.log;
  if (request.timed_bundle.empty()) {
    options.on_candidate = [&](const TuningRecord& record) {
      show_progress(record, options.budget_seconds);
    };
  }
  if (request.bundle.empty()) return tune_each(request, start, options);
  constexpr int kBundled = 24;
  write_bundle(start, request.candidates > 0 ? request.candidates : kBundled, options,
               request.bundle,
               [](const Problem& problem) { fmt::print(stderr, "bundled {}\n", problem.name); });
  fmt::print(
      "Run {0}/measure on the device, copy times.txt back into {0}, and tune again with --import "
      "{0}\n",
      request.bundle);
}

}  // namespace convc
