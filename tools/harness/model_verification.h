// Checks a built model against the reference: each step on its real inputs, then the outputs.
#pragma once

#include <functional>

#include "tools/harness/built_model.h"
#include "tools/harness/model_bounds.h"

namespace convc {

struct ErrorCheck {
  double error = 0;  // relative to the result, in the L2 norm
  double share = 0;  // of what a correct result may be out by; above 1 it has failed
  std::string fault;
  bool is_bounded = true;

  [[nodiscard]] bool passed() const { return fault.empty(); }
};

// A step's result beside that of the model as it was imported, which computes in F32.
struct Drift {
  double largest = 0;  // of the magnitudes that the result should have
  double error = 0;    // relative, in the L2 norm; it includes what earlier steps lost
  bool fits = true;    // the type that it is stored in
};

struct ModelVerdict {
  int variant = 0;
  std::vector<ErrorCheck> steps, outputs;
  std::vector<std::optional<Drift>> drifts;  // by step; none for those that the planner added
  // Nodes whose results do not fit F16, or else those that add the most error to a failed output.
  std::vector<std::string> nodes_for_f32;
  // Names the first step or output that is out of bounds. Empty if none is.
  std::string fault;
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
