// The loop in which a kernel forms its products.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/analysis/assembly.h"

namespace convc {

struct InstructionMix {
  explicit InstructionMix(const std::vector<Instruction>& instructions);

  std::map<InstructionKind, int> counts;
  int products = 0;
  int vector_spills = 0;  // stores and reloads
  int scalar_spills = 0;
};

struct HotLoop {
  std::string name;
  std::vector<Instruction> body;
  // Where partial sums are narrow: how often the body runs for one of them, and what runs once.
  int iterations = 1;
  std::vector<Instruction> around;
  // One pass over all of that, in the order of execution.
  std::vector<Instruction> trace;
};

// The constant trip counts of the lowered statement's loops, by name.
using TripCounts = std::map<std::string, int>;

// The innermost loop of the reduction, or where that is wholly unrolled the loop with the most
// products. `with_run` adds the loop around the reduction, which moves its sums to F32.
std::optional<HotLoop> find_hot_loop(const Assembly& assembly, const TripCounts& trips,
                                     bool with_run);

}  // namespace convc
