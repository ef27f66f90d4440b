// Checks what a built library computes against the reference: each step on the inputs that it
// really got, and then a model's outputs from end to end. A layer is one step.
#pragma once

#include "tools/harness/bounds.h"
#include "tools/harness/half_advice.h"
#include "tools/harness/trials.h"

namespace convc {

struct ErrorCheck {
  ErrorSize error;   // relative to the result
  ErrorSize bound;   // on that, where it has one
  double share = 0;  // of what a correct result may be out by; above 1 it has failed
  std::string fault;
  double compared = 1;  // the share of its elements

  [[nodiscard]] bool passed() const { return fault.empty(); }
};

struct Verdict {
  std::string description;  // of a layer's data and conditions
  std::string fault;        // the first; empty if there is none
  Outcome outcome;          // with times where the conditions ask for them
  // Empty after a crash, a status or a time-out.
  std::vector<ErrorCheck> steps{}, outputs{};
  Drifts drifts{};
  std::vector<Array> expected{};      // the reference's outputs
  bool has_chosen_otherwise = false;  // see choices_in()

  [[nodiscard]] bool steps_passed() const {
    return std::all_of(steps.begin(), steps.end(), std::mem_fn(&ErrorCheck::passed));
  }
};

// `plans` are the kernel's, as built. A failed run is a fault, not an exception.
Verdict run_trial(const Runner& runner, const std::vector<Plan>& plans, const Trial& trial);

// `original` is the graph as it was imported, so that rewrites are checked too. With several
// threads, the outputs must also be the same bytes as with one.
Verdict run_trial(const Runner& runner, const ModelPlan& plan, const ir::Graph& original,
                  const std::vector<Array>& inputs, const Conditions& conditions = {},
                  const std::function<void(int step)>& on_step = {});

// An output is measured against the larger of its norm and 0.01 for each element.
ErrorCheck check_output(const Array& actual, const Array& expected, double bound);

}  // namespace convc
