#include "tools/tuner/tuner.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "compiler/codegen/backend.h"
#include "core/support/error.h"
#include "tools/harness/verification.h"
#include "tools/tuner/probe.h"
#include "tools/tuner/rematch.h"
#include "tools/tuner/tuning_file.h"

namespace convc {
namespace {

// Larger batches share more of the linking, and learn from each other's times later.
constexpr int kLeastBatch = 3;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Tuner {
 public:
  Tuner(const Problem& problem, const Plan& start, const Probe& probe, TuneOptions options,
        double began)
      : problem_(problem),
        start_(start),
        probe_(probe),
        options_(std::move(options)),
        search_(problem, start.schedule, options_.pinned_with(start)),
        record_(resume_record(problem, start, options_, search_)),
        origin_(began - record_.spent_seconds),
        setup_seconds_(now() - began) {}

  TuningRecord run() {
    if (record_.finished && record_.spent_seconds >= options_.budget_seconds) return record_;
    record_.finished = false;
    measure_start();
    for (int count = affordable(); count > 0; count = affordable()) {
      const double before = now();
      const std::vector<Plan> plans = search_.propose(count);
      if (plans.empty()) break;
      for (const BuiltCandidate& each : build_candidates(problem_, plans, options_.batch)) {
        measure(each);
      }
      candidate_seconds_ = (candidate_seconds_ + (now() - before) / plans.size()) / 2;
      keep_leaders_only();
    }
    rematch();
    record_.finished = true;
    // What is left would not have paid for a candidate, so the same budget asks for no more.
    origin_ = std::min(origin_, now() - options_.budget_seconds);
    save();
    return record_;
  }

 private:
  [[nodiscard]] double spent() const { return now() - origin_; }

  void save() {
    record_.spent_seconds = spent();
    store_record(options_.file, record_);
  }

  // How many candidates to try next, leaving time for the rematch and the winner's verification.
  [[nodiscard]] int affordable() const {
    const double trials = static_cast<double>(verification_trials({problem_, {}}).size());
    const double closing = run_seconds_ * kRematchRounds * (kFinalists + 1) +
                           trials * (run_seconds_ + std::min(setup_seconds_, 0.5));
    const double left =
        options_.budget_seconds - std::min(closing, options_.budget_seconds / 2) - spent();
    return static_cast<int>(
        std::min<double>(left / candidate_seconds_, std::max(kLeastBatch, processor_count())));
  }

  // The start's own times set the limits that tell a hang from a slow candidate.
  void measure_start() {
    const double before = now();
    const BuiltCandidate start = build_candidates(problem_, {start_}, options_.batch)[0];
    const double built = now();
    measure(start);
    if (!record_.start.is_timed())
      throw RunError("its starting plan failed: " + record_.start.fault);
    run_seconds_ = now() - timing_began_;
    candidate_seconds_ = now() - before;
    BatchOptions& batch = options_.batch;
    batch.build_limit_seconds = std::min(batch.build_limit_seconds, 3 + 5 * (built - before));
    // An OpenCL driver compiles at run time, and may have had the start in its cache.
    const double least = backend_of(batch.target).driver().first_run_seconds;
    if (batch.execution.time_limit_seconds == 0) {
      batch.execution.time_limit_seconds = least + 10 * (now() - built);
    }
  }

  [[nodiscard]] Outcome run_once(const BuiltCandidate& built, Placement placement,
                                 double seconds) const {
    Conditions conditions;
    conditions.placement = placement;
    conditions.threads = options_.batch.execution.threads;
    conditions.timing_seconds = seconds;
    return built.runner->run(built.problem, probe_.operands, conditions);
  }

  [[nodiscard]] Measurement check_then_time(const BuiltCandidate& built) {
    if (!built.fault.empty()) return {{}, 0, built.fault};
    try {
      const std::string fault = probe_.fault(run_once(built, Placement::GuardAfter, 0).outputs[0],
                                             error_bound(problem_, built.plan.format));
      if (!fault.empty()) return {{}, 0, fault};
      timing_began_ = now();
      return {{}, run_once(built, Placement::Heap, kTimingSeconds).median_seconds};
    } catch (const std::runtime_error& error) {
      return {{}, 0, error.what()};
    }
  }

  // A lost connection must not be recorded as the fault of one candidate after another.
  void check_device() const {
    try {
      (void)run_once(built_.at(record_.start.settings), Placement::Heap, 0);
    } catch (const RunError& error) {
      throw RunError(std::string("the device no longer runs the starting plan: ") + error.what());
    }
  }

  void measure(const BuiltCandidate& built) {
    const Measurement measurement = check_then_time(built);
    if (!measurement.is_timed() && built.runner && !built_.empty()) check_device();
    search_.observe(built.plan, measurement.seconds);
    built_.emplace(brief_settings(built.plan), built);
    record_.spent_seconds = spent();
    note_candidate(problem_, built.plan, measurement, options_, record_);
    if (record_.chosen.settings == record_.start.settings) record_.chosen = record_.start;
    if (record_.start.is_timed()) save();
  }

  void keep_leaders_only() {
    std::map<Settings, BuiltCandidate> kept;
    kept.insert(built_.extract(record_.start.settings));
    for (const Measurement& leader : leaders(record_, kFinalists)) {
      kept.insert(built_.extract(leader.settings));
    }
    built_ = std::move(kept);
  }

  // The start, the leaders, and what an earlier run chose.
  std::vector<BuiltCandidate> contestants() {
    std::vector<Measurement> entrants = leaders(record_, kFinalists);
    entrants.insert(entrants.begin(), record_.start);
    const auto is_chosen = [&](const auto& each) {
      return each.settings == record_.chosen.settings;
    };
    if (std::none_of(entrants.begin(), entrants.end(), is_chosen))
      entrants.push_back(record_.chosen);
    std::vector<BuiltCandidate> ready;
    std::vector<Plan> missing;
    for (const Measurement& entrant : entrants) {
      if (built_.count(entrant.settings) != 0) {
        ready.push_back(built_.at(entrant.settings));
      } else {
        missing.push_back(plan_of(problem_, record_.schedule, entrant.settings));
      }
    }
    for (const BuiltCandidate& each : build_candidates(problem_, missing, options_.batch)) {
      if (each.fault.empty()) ready.push_back(each);
    }
    return ready;
  }

  // Everything that `convc verify` checks.
  [[nodiscard]] std::string verification_fault(const BuiltCandidate& built) const {
    const Kernel kernel{built.problem, {}};
    for (const Trial& trial : verification_trials(kernel, {options_.batch.execution.threads})) {
      const Verdict result = run_trial(*built.runner, {built.plan}, trial);
      if (!result.fault.empty()) return result.fault;
    }
    return {};
  }

  void rematch() {
    const std::vector<BuiltCandidate> field = contestants();
    if (field.size() == 1) return;
    std::vector<std::vector<double>> times(field.size());
    for (int round = 0; round < kRematchRounds; ++round) {
      for (std::size_t turn = 0; turn < field.size(); ++turn) {
        const std::size_t i = (turn + round) % field.size();
        try {
          times[i].push_back(run_once(field[i], Placement::Heap, kTimingSeconds).median_seconds);
        } catch (const RunError&) {
          if (i == 0) throw;
        }
      }
    }
    record_.start.seconds = median(times[0]);
    record_.chosen = record_.start;
    for (const std::size_t i : clear_winners(times)) {
      const std::string fault = verification_fault(field[i]);
      if (fault.empty()) {
        record_.chosen = {brief_settings(field[i].plan), median(times[i])};
        return;
      }
      note_candidate(problem_, field[i].plan, {{}, 0, fault}, options_, record_);
    }
  }

  const Problem& problem_;
  const Plan& start_;
  const Probe& probe_;
  TuneOptions options_;
  Search search_;
  TuningRecord record_;
  std::map<Settings, BuiltCandidate> built_;
  double origin_;                 // when the search would have begun, had it never stopped
  double setup_seconds_;          // about what the reference takes
  double timing_began_ = 0;       // of the last candidate
  double run_seconds_ = 0;        // one process on the device
  double candidate_seconds_ = 0;  // building, checking and timing one
};

}  // namespace

TuningRecord tune(const Problem& problem, const std::vector<Plan>& start,
                  const TuneOptions& options) {
  const double began = now();
  const Probe probe(problem);
  const Plan& plan = start[running_plan(problem, start, probe.operands, options.batch)];
  return Tuner(problem, plan, probe, options, began).run();
}

}  // namespace convc
