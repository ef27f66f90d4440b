// Keeps a TuningRecord as a search goes on.
#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "core/support/error.h"
#include "tools/tuner/tuner.h"
#include "tools/tuner/tuning_file.h"

namespace convc {

TuningRecord resume_record(const Problem& problem, const Plan& start, const TuneOptions& options,
                           Search& search) {
  TuningRecord record;
  record.key = options.key(problem);
  record.kernel = problem.name;
  record.schedule = start.schedule;
  record.chosen.settings = record.start.settings = brief_settings(start);
  const std::optional<TuningRecord> old = load_record(options.file, record.key);
  if (!old || options.restart || old->schedule != record.schedule) return record;

  for (Measurement candidate : old->candidates) {
    try {
      const Plan plan = plan_of(problem, record.schedule, candidate.settings);
      if (!search.follows_pins(plan)) continue;
      search.observe(plan, candidate.is_timed() ? candidate.seconds : 0);
      if (candidate.settings == old->chosen.settings) record.chosen = old->chosen;
      candidate.settings = brief_settings(plan);
      record.candidates.push_back(candidate);
    } catch (const InputError&) {
      continue;  // the schedule has changed since
    }
  }
  if (old->start.settings == record.start.settings &&
      old->candidates.size() == record.candidates.size()) {
    record.start = old->start;
    record.spent_seconds = old->spent_seconds;
    record.finished = old->finished;
  }
  return record;
}

void note_candidate(const Problem& problem, const Plan& plan, Measurement measurement,
                    const TuneOptions& options, TuningRecord& record) {
  measurement.settings = brief_settings(plan);
  measurement.fault = measurement.fault.substr(0, measurement.fault.find('\n'));
  std::vector<Measurement>& all = record.candidates;
  const auto same = [&](const Measurement& old) { return old.settings == measurement.settings; };
  all.erase(std::remove_if(all.begin(), all.end(), same), all.end());
  all.push_back(measurement);
  if (measurement.settings == record.start.settings) record.start = measurement;
  if (!options.log.empty() && measurement.is_timed()) {
    const Schedule& schedule = find_schedule(plan.schedule);
    const double estimate =
        schedule.cost_model(problem_as_built(problem, schedule), plan.format)(plan.knobs);
    std::ofstream log(options.log, std::ios::app);
    log << log_line(problem, record.key, plan, estimate, measurement.seconds) << std::flush;
    if (!log) throw InputError(fmt::format("{}: cannot append to it", options.log.string()));
  }
  if (options.on_candidate) options.on_candidate(record);
}

std::vector<Measurement> leaders(const TuningRecord& record, std::size_t count) {
  std::vector<Measurement> timed;
  for (const Measurement& each : record.candidates) {
    if (each.is_timed() && each.settings != record.start.settings) timed.push_back(each);
  }
  std::stable_sort(timed.begin(), timed.end(),
                   [](const auto& a, const auto& b) { return a.seconds < b.seconds; });
  timed.resize(std::min(count, timed.size()));
  return timed;
}

}  // namespace convc
