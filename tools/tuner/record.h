// What tuning has learnt about one layer on one device.
#pragma once

#include <string>
#include <vector>

#include "core/layer/plan.h"

namespace convc {

// One candidate. With neither a time nor a fault, it has yet to be tried.
struct Measurement {
  Settings settings;
  double seconds = 0;
  std::string fault{};

  [[nodiscard]] bool is_timed() const { return seconds > 0 && fault.empty(); }
};

struct TuningKey {
  std::string layer;  // see layer_key()
  std::string target;
  std::string device;
  int threads = 1;

  bool operator==(const TuningKey& other) const {
    return layer == other.layer && target == other.target && device == other.device &&
           threads == other.threads;
  }
};

struct TuningRecord {
  TuningKey key;
  std::string kernel;    // for the reader; renaming a kernel keeps its tuning
  std::string schedule;  // the one of the target's that the device runs
  Measurement chosen;    // what --tuning builds
  Measurement start;     // what it had to beat
  double spent_seconds = 0;
  bool finished = false;  // the best candidates were measured again
  std::vector<Measurement> candidates;
};

// The layer's spec as JSON, without the keys that cannot affect a plan's speed.
std::string layer_key(const Problem& problem);

// The reverse of to_text(). Throws InputError for a word that is not NAME=VALUE.
Settings parse_settings(const std::string& text);

// The plan's settings without the Format fields that hold their default.
Settings brief_settings(const Plan& plan);

// Throws InputError if they are no longer a plan for this problem.
Plan plan_of(const Problem& problem, const std::string& schedule, const Settings& settings);

// This machine's processor, by its model name.
std::string this_device();

}  // namespace convc
