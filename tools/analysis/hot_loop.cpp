#include "tools/analysis/hot_loop.h"

#include <utility>

namespace convc {
namespace {

bool is_loop_of(const Loop& loop, const std::string& stage) {
  return loop.name.rfind(stage + ".", 0) == 0;
}

// Winograd's transforms multiply too, so the product's own stages come first.
int closeness_to_product(const Loop& loop) {
  if (is_loop_of(loop, "products")) return 3;
  if (is_loop_of(loop, "runs")) return 2;
  return is_loop_of(loop, "total") ? 1 : 0;
}

void append(std::vector<Instruction>& to, const std::vector<Instruction>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// Without those of the loops inside it.
std::vector<Instruction> own_instructions(const Assembly& assembly, const std::string& header) {
  std::vector<Instruction> instructions;
  for (const Block& block : assembly.blocks) {
    if (block.loop == header) append(instructions, block.instructions);
  }
  return instructions;
}

int trip_count(const Loop& loop, const TripCounts& trips) {
  int count = 1;
  // The longest name that fits comes last.
  for (const auto& [name, extent] : trips) {
    if (loop.name.rfind(name, 0) == 0) count = extent;
  }
  return count;
}

// Widens the trace from one iteration of `inner` to one iteration of the loop around it.
void enclose(const Assembly& assembly, const std::string& inner, int trips, HotLoop& hot) {
  const std::string& outer = assembly.loops.at(inner).parent;
  std::vector<Instruction> trace;
  for (const Block& block : assembly.blocks) {
    for (int i = 0; block.label == inner && i < trips; ++i) append(trace, hot.trace);
    if (block.loop == outer) append(trace, block.instructions);
  }
  hot.trace = std::move(trace);
  hot.iterations *= trips;
  append(hot.around, own_instructions(assembly, outer));
}

}  // namespace

InstructionMix::InstructionMix(const std::vector<Instruction>& instructions) {
  for (const Instruction& instruction : instructions) {
    ++counts[instruction.kind];
    products += instruction.products;
    if (instruction.is_spill) ++(instruction.uses_vectors ? vector_spills : scalar_spills);
  }
}

std::optional<HotLoop> find_hot_loop(const Assembly& assembly, const TripCounts& trips,
                                     bool with_run) {
  std::string header;
  std::pair<int, int> best{0, 0};
  for (const auto& [label, loop] : assembly.loops) {
    const int products = InstructionMix(own_instructions(assembly, label)).products;
    const std::pair rank{closeness_to_product(loop), products};
    if (products == 0 || rank <= best) continue;
    best = rank;
    header = label;
  }
  if (header.empty()) return std::nullopt;

  HotLoop hot;
  hot.name = assembly.loops.at(header).name;
  hot.trace = hot.body = own_instructions(assembly, header);
  while (with_run) {
    const Loop& loop = assembly.loops.at(header);
    if (!is_loop_of(loop, "products") || loop.parent.empty()) break;
    enclose(assembly, header, trip_count(loop, trips), hot);
    header = loop.parent;
  }
  return hot;
}

}  // namespace convc
