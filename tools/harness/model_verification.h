// Checks a built model against the reference: each step on its real inputs, then the outputs.
#pragma once

#include <functional>

#include "tools/harness/built_model.h"

namespace convc {

struct ErrorCheck {
  double error = 0;  // relative to the result, in the L2 norm
  double share = 0;  // of what a correct result may be out by; above 1 it has failed
  std::string fault;

  [[nodiscard]] bool passed() const { return fault.empty(); }
};

struct ModelVerdict {
  int variant = 0;
  std::vector<ErrorCheck> steps, outputs;
  // Names the first step or output that is out of bounds. Empty if none is.
  std::string fault;
};

constexpr double kOutputBound = 1e-4;

// Floats are standard normal; integers and booleans are 0 or 1, and bytes take any value.
std::vector<Array> random_inputs(const ir::Graph& graph, const ir::Symbols& symbols,
                                 std::uint64_t seed);

// An output is measured against the larger of its norm and 0.01 for each element.
ErrorCheck check_output(const Array& actual, const Array& expected);

// `original` is the graph as it was imported, so that rewrites are checked too. With several
// threads, the outputs must also be the same bytes as with one.
ModelVerdict verify_model(const BuiltModel& built, const ir::Graph& original,
                          const std::vector<Array>& inputs, const ModelConditions& conditions = {},
                          const std::function<void(int step)>& on_step = {});

}  // namespace convc
