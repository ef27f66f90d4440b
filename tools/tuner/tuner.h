// Searches one layer's plans on a device, within a budget of wall time.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tools/tuner/batch.h"
#include "tools/tuner/record.h"
#include "tools/tuner/search.h"

namespace convc {

struct TuneOptions {
  BatchOptions batch;
  std::string device;
  double budget_seconds = 30;  // with what earlier runs spent
  Settings pinned;
  std::filesystem::path file;  // updated after every candidate
  std::filesystem::path log;   // if set, gets a line for each timed candidate
  bool restart = false;        // forget what the file knows about the layer
  // After each candidate, which is the record's last.
  std::function<void(const TuningRecord&)> on_candidate;
  // A whole model chooses Formats for its weights' sake, which timing one layer cannot see.
  bool keeps_format = false;

  [[nodiscard]] Settings pinned_with(const Plan& start) const {
    Settings all = pinned;
    if (keeps_format) all.merge(to_settings(start.format));
    return all;
  }
  [[nodiscard]] TuningKey key(const Problem& problem) const {
    return {layer_key(problem), batch.target.name, device, batch.execution.threads};
  }
};

// How long a candidate is timed for.
constexpr double kTimingSeconds = 0.04;

// `start` holds the plans to beat, one for each of the target's schedules. Throws RunError if the
// one that the device runs fails.
TuningRecord tune(const Problem& problem, const std::vector<Plan>& start,
                  const TuneOptions& options);

// The file's record, if it was a search from the same start, or else a new one. `search` is told
// of the candidates that it holds.
TuningRecord resume_record(const Problem& problem, const Plan& start, const TuneOptions& options,
                           Search& search);

// Adds a candidate to the record and the log.
void note_candidate(const Problem& problem, const Plan& plan, Measurement measurement,
                    const TuneOptions& options, TuningRecord& record);

// The fastest candidates other than the start.
std::vector<Measurement> leaders(const TuningRecord& record, std::size_t count);

}  // namespace convc
