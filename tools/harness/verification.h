// Checks a built kernel against the reference, and times it once it is right.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/harness/comparison.h"
#include "tools/harness/random_data.h"
#include "tools/harness/runner.h"

namespace convc {

// One kind of data at one size, under one set of conditions.
struct Trial {
  Problem problem;
  DataKind data;
  Conditions conditions{};
  std::uint64_t seed = 1;
  bool full = false;                     // compare every element of a large layer too
  const Constants* constants = nullptr;  // in place of random weights
};

struct TrialResult {
  std::string description;  // of the data and the conditions
  std::string fault;        // empty if the trial passed
  bool ran = false;         // false after a crash, a status or a time-out; the rest is then unset
  Comparison comparison;
  ErrorSize bound;  // of the plan that ran
  Outcome outcome;  // with times where the conditions ask for them
};

// `plans` are the kernel's, as built. A failed run is a fault, not an exception.
TrialResult run_trial(const Runner& runner, const std::vector<Plan>& plans, const Trial& trial);

struct VerifyOptions {
  int threads = 1;
  std::uint64_t seed = 1;
  bool full = false;
};

// Every kind of data, both guard pages, strided and misaligned tensors, embedded weights, and
// several sizes where they are given at run time. The trials point into `kernel`.
std::vector<Trial> verification_trials(const Kernel& kernel, const VerifyOptions& options = {});

// Ordinary data in ordinary buffers, timed for about `seconds`.
Trial timing_trial(const Problem& problem, int threads, double seconds);

}  // namespace convc
