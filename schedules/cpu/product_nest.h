// The loops of a product of two run-time matrices.
#pragma once

#include "generators/ops/stages.h"
#include "schedules/cpu/cpu.h"

namespace convc {

// Does nothing, and says so, unless the output has rows that share whole vectors of one factor.
bool arrange_product(const Cpu& cpu, const OpProblem& problem, OpStages& stages);

}  // namespace convc
