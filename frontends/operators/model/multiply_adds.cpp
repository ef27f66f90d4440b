#include "frontends/operators/model/multiply_adds.h"

#include <algorithm>

namespace convc {
namespace {

double typical_count(const ir::Graph& graph, const ir::Shape& shape) {
  double count = 1;
  for (const ir::Dim& size : shape) count *= std::max<double>(size.at(graph.typical), 0);
  return count;
}

}  // namespace

double multiply_adds(const ir::Graph& graph, const ir::Node& node) {
  const auto of_reduction = [&](const ir::Reduce& reduce) {
    if (reduce.reducer != ir::Reducer::Sum || !reduce.term.is(ir::Operation::Mul)) return 0.0;
    return typical_count(graph, graph.values[node.output].shape) *
           typical_count(graph, reduce.extents);
  };
  return std::visit(
      ir::Overloaded{[](const ir::Convolution& layer) { return layer.problem.operations() / 2; },
                     of_reduction, [](const ir::Map&) { return 0.0; },
                     [](const ir::Reshape&) { return 0.0; }, [](const ir::Concat&) { return 0.0; },
                     [](const ir::Routine&) { return 0.0; }, [](const ir::Mark&) { return 0.0; },
                     [](const ir::Passage&) { return 0.0; }},
      node.primitive);
}

double multiply_adds(const SourceModel& model, const Translation& translation,
                     const SourceNode& node) {
  const ir::Graph& graph = translation.builder.graph;
  double total = 0;
  if (const auto added = translation.primitives.find(&node);
      added != translation.primitives.end()) {
    for (std::size_t i = added->second.first; i < added->second.second; ++i)
      total += multiply_adds(graph, graph.nodes[i]);
    return total;
  }
  for (const std::string& input : node.inputs) {
    const auto stored = model.stored.find(input);
    if (stored != model.stored.end() && stored->second.sizes.size() > 1)
      total += element_count(stored->second);
  }
  const std::optional<ir::ValueId> input = translation.find(node.input(0));
  if (!input || graph.values[*input].shape.empty()) return total;
  const ir::Shape& shape = graph.values[*input].shape;
  return total * typical_count(graph, {shape.begin(), shape.end() - 1});
}

double element_count(const StoredTensor& tensor) {
  double count = 1;
  for (const std::int64_t size : tensor.sizes) count *= std::max<double>(size, 0);
  return count;
}

}  // namespace convc
