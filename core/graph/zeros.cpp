#include "core/graph/zeros.h"

#include <algorithm>

namespace convc::ir {
namespace {

constexpr float kAfterRelu = 0.5F;
// Training leaves each of many channels more selective.
constexpr int kManyChannels = 256;
constexpr float kInWideLayers = 1.2F;
// Neighbours are alike, so the largest of a few is zero more often than chance would have it.
constexpr float kKeptByPool = 0.7F;
constexpr std::int64_t kLargestPool = 9;

float zeros_of(Formula formula, float of_total, const std::vector<float>& known) {
  if (formula.is_load()) return known[formula->subject];
  if (formula.is(Operation::Total)) return of_total;
  const Formulas& sides = formula->arguments;
  if (formula.is(Operation::Max) && (sides[0].is_constant(0) || sides[1].is_constant(0)))
    return kAfterRelu;
  const bool is_capped =
      formula.is(Operation::Min) && sides[1].is(Operation::Constant) && sides[1]->number > 0;
  if (!is_capped && !formula.is(Operation::Mul)) return 0;
  // A gate keeps the zeros of its first side.
  return zeros_of(sides[0], of_total, known);
}

}  // namespace

std::vector<float> expected_zeros(const Graph& graph) {
  std::vector<float> zeros(graph.values.size());
  const auto of_layer = [&](const Convolution& layer) -> float {
    const float share = zeros_of(layer.finish, 0, zeros);
    return layer.problem.out_channels >= kManyChannels ? share * kInWideLayers : share;
  };
  const auto of_reduction = [&](const Reduce& reduce) {
    const bool is_pool = reduce.reducer == Reducer::Max &&
                         element_count(reduce.extents).at(graph.typical) <= kLargestPool;
    return zeros_of(reduce.finish, is_pool ? kKeptByPool * zeros_of(reduce.term, 0, zeros) : 0,
                    zeros);
  };
  const auto of_parts = [&](const Concat& concat) {
    float share = 1;
    for (const ValueId input : concat.inputs) share = std::min(share, zeros[input]);
    return share;
  };
  for (const Node& node : graph.nodes) {
    zeros[node.output] = std::visit(
        Overloaded{[&](const Map& map) { return zeros_of(map.formula, 0, zeros); }, of_layer,
                   of_reduction, [&](const Reshape& reshape) { return zeros[reshape.input]; },
                   of_parts, [](const Routine&) { return 0.0F; }, [](const Mark&) { return 0.0F; },
                   [](const Passage&) { return 0.0F; }},
        node.primitive);
  }
  return zeros;
}

}  // namespace convc::ir
