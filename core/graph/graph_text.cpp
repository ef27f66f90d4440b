// A graph as `convc explain` shows it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/graph/graph.h"

namespace convc::ir {

std::string_view kind_of(const Node& node) {
  constexpr std::string_view kRoutines[] = {"rank", "find", "suppress", "scatter", "pool tiles"};
  constexpr std::string_view kMarks[] = {"begin loop", "end loop", "read sizes", "place tile"};
  constexpr std::string_view kPassages[] = {"carry", "last", "stack"};
  using Name = std::string_view;
  return std::visit(
      Overloaded{[](const Map&) { return Name("map"); },
                 [](const Reduce&) { return Name("reduce"); },
                 [](const Convolution& layer) {
                   return Name(layer.problem.op == Op::Conv ? "conv" : "conv_transpose");
                 },
                 [](const Reshape&) { return Name("reshape"); },
                 [](const Concat&) { return Name("concat"); },
                 [&](const Routine& routine) { return kRoutines[static_cast<int>(routine.kind)]; },
                 [&](const Mark& mark) { return kMarks[static_cast<int>(mark.kind)]; },
                 [&](const Passage& passage) { return kPassages[static_cast<int>(passage.kind)]; }},
      node.primitive);
}

std::string node_text(const Graph& graph, const Node& node) {
  const auto name = [&](ValueId value) { return graph.values[value].name; };
  const auto text = [&](Formula formula) {
    return formula_text(formula, name, graph.symbol_names);
  };
  const auto then = [&](Formula finish) {
    return finish.is(Operation::Total) ? "" : ", then " + text(finish);
  };
  std::vector<std::string> inputs;
  for (const ValueId input : inputs_of(node)) inputs.push_back(name(input));
  std::string plain(kind_of(node));
  if (!inputs.empty()) plain += fmt::format(" of {}", fmt::join(inputs, ", "));
  constexpr const char* kReducers[] = {"sum",       "product",  "min",       "max",
                                       "first min", "last min", "first max", "last max"};
  const std::string body = std::visit(
      Overloaded{[&](const Map& map) { return text(map.formula); },
                 [&](const Reduce& reduce) {
                   return fmt::format("{} over {} of {}{}",
                                      kReducers[static_cast<int>(reduce.reducer)],
                                      shape_text(reduce.extents, graph.symbol_names),
                                      text(reduce.term), then(reduce.finish));
                 },
                 [&](const Convolution& layer) {
                   const Problem& p = layer.problem;
                   return fmt::format("{} {}x{} of {}{}", kind_of(node), p.height.kernel,
                                      p.width.kernel, inputs[0], then(layer.finish));
                 },
                 [&](const Reshape&) { return plain; }, [&](const Concat&) { return plain; },
                 [&](const Routine& routine) {
                   return fmt::format("{}, with option {}", plain, routine.option);
                 },
                 [&](const Mark& mark) {
                   const std::string with =
                       fmt::format("{}, for {}", plain, graph.symbol_names[mark.symbol]);
                   return mark.kind == Mark::Kind::Begin
                              ? with + " below " + mark.trips.text(graph.symbol_names)
                              : with;
                 },
                 [&](const Passage&) { return plain; }},
      node.primitive);
  return fmt::format("{}{} = {}", name(node.output),
                     shape_text(graph.values[node.output].shape, graph.symbol_names), body);
}

std::string graph_text(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) text += node_text(graph, node) + "\n";
  return text;
}

}  // namespace convc::ir
