// Checks a built model against the reference: each step on its real inputs, then the outputs.
#pragma once

#include <algorithm>
#include <functional>

#include "tools/harness/built_model.h"
#include "tools/harness/half_advice.h"
#include "tools/harness/model_bounds.h"

namespace convc {

struct ErrorCheck {
  double error = 0;  // relative to the result, in the L2 norm
  double share = 0;  // of what a correct result may be out by; above 1 it has failed
  std::string fault;
  bool is_bounded = true;

  [[nodiscard]] bool passed() const { return fault.empty(); }
};

struct ModelVerdict {
  int variant = 0;
  std::vector<ErrorCheck> steps, outputs;
  Drifts drifts;
  std::vector<Array> expected;  // the reference's outputs
  // Names the first step or output that is out of bounds. Empty if none is.
  std::string fault;
  DeviceChoice choice;

  [[nodiscard]] bool steps_passed() const {
    return std::all_of(steps.begin(), steps.end(), std::mem_fn(&ErrorCheck::passed));
  }
};

// Floats are standard normal; integers and booleans are 0 or 1, and bytes take any value.
std::vector<Array> random_inputs(const ir::Graph& graph, const ir::Symbols& symbols,
                                 std::uint64_t seed);

// An output is measured against the larger of its norm and 0.01 for each element.
ErrorCheck check_output(const Array& actual, const Array& expected, double bound);

// `original` is the graph as it was imported, so that rewrites are checked too. With several
// threads, the outputs must also be the same bytes as with one.
ModelVerdict verify_model(const BuiltModel& built, const ir::Graph& original,
                          const std::vector<Array>& inputs, const ModelConditions& conditions = {},
                          const std::function<void(int step)>& on_step = {});

}  // namespace convc
