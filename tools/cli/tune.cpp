#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "compiler/codegen/backend.h"
#include "core/support/error.h"
#include "schedules/formats.h"
#include "tools/cli/execution_options.h"
#include "tools/cli/spec_options.h"
#include "tools/cli/table.h"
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

// A model's distinct convolutions, each at the size that one call of it sees.
Library layers_of(const ModelPlan& plan) {
  Library library{plan.name, plan.target, {}};
  std::map<std::string, std::size_t> known;
  for (const ModelStep& step : plan.steps) {
    if (step.layer() == nullptr) continue;
    Problem problem = step.problem;
    problem.name = fmt::format("step{}", &step - plan.steps.data());
    // In a band, a Winograd layer may have a larger tile than a kernel of run-time size could.
    if (!format_fault(problem, step.plans[0].format).empty()) continue;
    const auto [entry, is_new] = known.emplace(
        layer_key(problem) + to_text(to_settings(step.plans[0].format)), library.kernels.size());
    if (is_new) {
      library.kernels.push_back({{problem, {}}, step.plans});
    } else {
      ++library.kernels[entry->second].kernel.problem.repeat;
    }
  }
  return library;
}

class Tune : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        Flag{"-o,--output", &file_, "FILE", "The tuning file to write or continue"}.required(),
        Flag{"--seconds", &options_.budget_seconds, "SECONDS", "Wall time for each kernel"}.within(
            1e-3, 1e6),
        {"--start", &start_, "NAME=VALUE", "A setting of the plan to start from; may be repeated"},
        {"--restart", &options_.restart, "", "Forget what the file knows about these kernels"},
        {"--log", &log_, "FILE", "Append a line of JSON for each timed candidate"},
        {"--bundle", &bundle_, "DIR", "Build candidates into a folder, to be timed elsewhere"},
        Flag{"--candidates", &bundled_, "N", "New candidates a kernel in a bundle"}.within(1, 1000),
        {"--import", &import_, "DIR", "Read the times of a bundle that has been run"},
    };
    return {"tune", "Search for faster plans, and write them to a tuning file",
            "convc tune upscaler.json --seconds 60 -o upscaler.tuning.json",
            joined({spec_.flags(), own, execution_.flags()})};
  }

  void execute() override {
    if (file_.empty()) throw InputError("-o: expected a file");
    if (!bundle_.empty() && !import_.empty()) {
      throw InputError("--bundle and --import are two steps; give one at a time");
    }
    SpecOptions from = spec_;
    from.settings = start_;
    from.settings.insert(from.settings.end(), spec_.settings.begin(), spec_.settings.end());
    const Library start = spec_.whole.enabled ? layers_of(plan_whole(from, load_whole(spec_)))
                                              : from.plan(spec_.load(), execution_.threads);
    options_.batch = {start.target, execution_.runner_options(start.target)};
    options_.device = device_name(start.target);
    options_.threads = execution_.threads;
    options_.pinned = spec_.fixed_settings();
    options_.keeps_format = spec_.whole.enabled;
    options_.file = file_;
    options_.log = log_;
    if (bundle_.empty()) return tune_each(start);
    write_bundle(start, bundled_, options_, bundle_,
                 [](const Problem& problem) { fmt::print(stderr, "bundled {}\n", problem.name); });
    fmt::print(
        "Run {0}/measure on the device, copy times.txt back into {0}, and tune again with "
        "--import {0}\n",
        bundle_);
  }

 private:
  [[nodiscard]] std::string device_name(const Target& target) const {
    const std::string& given = spec_.tuning_device;
    if (!bundle_.empty() || !import_.empty()) return given.empty() ? "bundle" : given;
    if (is_foreign(target) && target.processor != Processor::Wasm && execution_.runner.empty()) {
      throw InputError(fmt::format(
          "an emulator's times say nothing of {}; name a device with --runner, or use --bundle",
          target.name));
    }
    if (!given.empty()) return given;
    if (backend_of(target).has_device()) return opencl_device_name(target);
    return execution_.runner.empty() ? this_device() : execution_.runner;
  }

  // Only the runner knows, since it may be on another machine.
  [[nodiscard]] std::string opencl_device_name(const Target& target) const {
    Problem least;
    least.name = "least";
    const std::vector<Plan> plans = choose_plans(least, target);
    const BuiltLibrary built({"device", target, {{{least, {}}, plans}}}, execution_);
    const TrialResult result = run_trial(built.runner(), plans, timing_trial(least, 1, 0));
    if (!result.ran) throw RunError(result.fault);
    return result.outcome.device;
  }

  TuningRecord tune_one(const PlannedKernel& planned) {
    const Problem& problem = planned.kernel.problem;
    try {
      if (!import_.empty()) return import_bundle(problem, import_, options_);
      options_.on_candidate = [&](const TuningRecord& record) {
        show_progress(record, options_.budget_seconds);
      };
      return tune(problem, planned.plans, options_);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", spec_.place_of(problem), error.what()));
    } catch (const RunError& error) {
      throw RunError(fmt::format("{}: {}", spec_.place_of(problem), error.what()));
    }
  }

  void tune_each(const Library& start) {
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
      const TuningRecord record = tune_one(planned);
      print_row(problem.name, record.start.seconds, record.chosen.seconds,
                std::to_string(record.candidates.size()), change_text(record));
      before += problem.repeat * record.start.seconds;
      after += problem.repeat * record.chosen.seconds;
    }
    print_row("total", before, after, "", "");
  }

  SpecOptions spec_;
  ExecutionOptions execution_;
  TuneOptions options_;
  std::vector<std::string> start_;
  std::string file_;
  std::string log_;
  std::string bundle_;
  std::string import_;
  int bundled_ = 24;
};

}  // namespace

std::unique_ptr<Subcommand> tune_command() {
  return std::make_unique<Tune>();
}

}  // namespace convc
