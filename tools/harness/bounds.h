// How far a lone layer, a model's step and a model's output may be from the reference.
#pragma once

#include "compiler/plan/model_plan.h"
#include "tools/harness/comparison.h"

namespace convc {

// Relative to the result.
ErrorSize error_bound(const Problem& problem, const Format& format);

constexpr double kF32OutputBound = 1e-4;

// On the error of a step's sums, relative to their terms. It is 0 for an 8-bit step.
double sum_bound(const ModelStep& step, int variant);

// On an output's relative L2 error. For floats it follows from the least precise type in the plan.
// It is 0 where the way to the output is 8-bit throughout. It is infinite where inexact floats are
// quantized, since the least difference there can move a byte, and that moves others.
double output_bound(const ModelPlan& plan, int variant, std::size_t output);

// The tensors that say what is picked, how long something is, or whether it runs. The least
// difference in a float can change those, and the outputs then have no bound.
std::set<ir::ValueId> choices_in(const ir::Graph& graph);

}  // namespace convc
