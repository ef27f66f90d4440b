// Reshapes and concatenations as formulas.
#include <algorithm>
#include <utility>

#include "compiler/plan/locality.h"

namespace convc {
namespace {

using ir::Formula;

// Axes are taken in the shortest runs that hold the same elements on both sides, so that an index
// depends on as few others as it can.
Formula reshaping(const ir::Graph& graph, ir::ValueId input, const ir::Shape& to) {
  const ir::Shape& from = graph.values[input].shape;
  ir::Formulas position(from.size(), ir::size(0));
  for (std::size_t in = 0, out = 0; in < from.size();) {
    const std::size_t first = in;
    ir::Dim taken = from[in++], given = 1;
    Formula flat = ir::size(0);
    while (taken != given && (in < from.size() || out < to.size())) {
      if (out < to.size() &&
          (in == from.size() || given.at(graph.typical) <= taken.at(graph.typical))) {
        if (to[out] != 1)
          flat = given == 1 ? ir::index(static_cast<int>(out))
                            : flat * ir::size(to[out]) + ir::index(static_cast<int>(out));
        given = given * to[out++];
      } else {
        taken = taken * from[in++];
      }
    }
    for (std::size_t axis = in - 1; axis > first; --axis) {
      position[axis] = floor_mod(flat, ir::size(from[axis]));
      flat = floor_div(flat, ir::size(from[axis]));
    }
    position[first] = flat;
  }
  return graph.element(input, position);
}

Formula joining(const ir::Graph& graph, const ir::Concat& concat, const ir::Shape& shape) {
  Formula formula;
  ir::Dim end = shape[concat.axis];
  for (auto input = concat.inputs.rbegin(); input != concat.inputs.rend(); ++input) {
    const ir::Dim length = graph.values[*input].shape[concat.axis];
    ir::Formulas position = ir::indices(static_cast<int>(shape.size()));
    position[concat.axis] =
        clamp(ir::index(concat.axis) - ir::size(end - length), 0, ir::size(length - 1));
    const Formula element = graph.element(*input, position);
    formula = formula.defined()
                  ? select(less(ir::index(concat.axis), ir::size(end)), element, formula)
                  : element;
    end = end - length;
  }
  return formula;
}

}  // namespace

ir::Node without_views(const ir::Graph& graph, ir::Node node) {
  const ir::Shape& shape = graph.values[node.output].shape;
  using ir::Primitive;
  node.primitive =
      std::visit(ir::Overloaded{[](const ir::Map& map) -> Primitive { return map; },
                                [](const ir::Reduce& reduce) -> Primitive { return reduce; },
                                [](const ir::Convolution& layer) -> Primitive { return layer; },
                                [](const ir::Routine& routine) -> Primitive { return routine; },
                                [](const ir::Mark& mark) -> Primitive { return mark; },
                                [](const ir::Passage& passage) -> Primitive { return passage; },
                                [&](const ir::Reshape& reshape) -> Primitive {
                                  return ir::Map{reshaping(graph, reshape.input, shape)};
                                },
                                [&](const ir::Concat& concat) -> Primitive {
                                  return ir::Map{joining(graph, concat, shape)};
                                }},
                 node.primitive);
  return node;
}

void inline_tables(ir::Graph& graph) {
  std::map<ir::ValueId, ir::Formula> tables;
  const auto look_up = [&](ir::Formula& formula) {
    if (!formula.defined()) return;
    formula = ir::transform(formula, [&](ir::Formula part) {
      const auto table = part.is_load() ? tables.find(part->subject) : tables.end();
      return table == tables.end() ? part : ir::at(table->second, part->arguments);
    });
  };
  for (ir::Node& node : graph.nodes) {
    for (ir::Formula* formula : ir::contents_of(node).formulas) look_up(*formula);
    const auto* map = node.as<ir::Map>();
    if (map != nullptr && ir::inputs_of(node).empty() && !graph.values[node.output].indexed)
      tables[node.output] = map->formula;
  }
  for (const ir::Port& output : graph.outputs) tables.erase(output.value);
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId input : ir::inputs_of(node)) tables.erase(input);
  }
  const auto is_unread = [&](const ir::Node& node) { return tables.count(node.output) > 0; };
  graph.nodes.erase(std::remove_if(graph.nodes.begin(), graph.nodes.end(), is_unread),
                    graph.nodes.end());
}

}  // namespace convc
