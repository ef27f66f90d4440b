// Builds loops and branches from Marks and Passages, or where it can, does without.
#pragma once

#include "frontends/operators/operator.h"

namespace convc {

// What one trip gives.
struct Trip {
  Results next;                        // for each tensor that is carried
  Results parts{};                     // to be stacked
  ir::ValueId goes_on = ir::kNoValue;  // a Bool that may end the loop
};
struct Repeated {
  Results last, stacks;
};
// It may be called several times, and gets the number of the trip and what is carried.
using LoopBody = std::function<Trip(const ir::Dim&, const Results&)>;

// A loop of at most `trips`. It is unrolled if those are fixed and it cannot be had otherwise.
Repeated repeat(Builder& b, const ir::Dim& trips, const Results& first, const LoopBody& body);

// The results of `branch(true)` if the Bool holds, and otherwise those of `branch(false)`.
Results choose(Builder& b, ir::Formula condition, const std::function<Results(bool)>& branch);

// The elements at this place along an axis, which the result lacks.
ir::ValueId row_of(Builder& b, ir::ValueId value, int axis, const ir::Dim& place);
ir::ValueId reversed(Builder& b, ir::ValueId value, int axis);
// Along a new first axis.
ir::ValueId stacked(Builder& b, const Results& parts);
// Moves an axis, and keeps the order of the others.
ir::ValueId with_axis_at(Builder& b, ir::ValueId value, int from, int to);

}  // namespace convc
