// What an F16 model loses beside F32, step by step, and which nodes had better stay in F32.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/plan/model_plan.h"

namespace convc {

// A step's result beside that of the model as it was imported, which computes in F32.
struct Drift {
  double largest = 0;  // of the magnitudes that the result should have
  double error = 0;    // relative, in the L2 norm; it includes what earlier steps lost
  bool fits = true;    // the type that it is stored in
};
// By step. There is none for a step that the planner added.
using Drifts = std::vector<std::optional<Drift>>;

// Sets all but the error.
Drift range_of(const Array& expected, DType stored);

struct Suspects {
  std::vector<std::string> misfits;  // nodes whose results do not fit F16
  std::vector<std::string> others;   // that touch F16, from the one where the error grows most
};
Suspects suspects_for(const ModelPlan& plan, const Drifts& drifts);

// The misfits, and as few of the others as doubling and halving their number finds to do.
// Empty if even all do not.
std::vector<std::string> nodes_to_keep(
    const Suspects& suspects, const std::function<bool(const std::vector<std::string>&)>& passes);

}  // namespace convc
