// Gives a stream lines that hold the numbers of their own rows, counted from its start.
#include <algorithm>

#include "compiler/plan/locality.h"

namespace convc {
namespace {

// The count stays here, so that a formula which adds to it remains within S32.
constexpr int kLastCount = 1 << 30;

// Adds a loop before all other nodes, and gives its result of [rows, 1].
ir::ValueId add_counter(ir::Graph& graph, const ir::Dim& rows, const std::string& origin) {
  using ir::Mark;
  using ir::Passage;
  for (auto& entry : graph.late) entry.second.mark += 2;
  for (ir::Requirement& requirement : graph.requirements) {
    if (requirement.mark != ir::kNoMark) requirement.mark += 2;
  }
  const int trip = graph.add_symbol(origin + "#row", 0).as_symbol().value();
  graph.late[trip] = {0, rows};

  std::vector<ir::Node> nodes;
  const auto add = [&](const ir::Primitive& primitive, DType type, const ir::Shape& shape) {
    nodes.push_back({primitive, graph.add_value({origin, type, shape}), {origin}});
    return nodes.back().output;
  };
  const ir::ValueId zero = add(ir::Map{ir::constant(DType::S32, 0)}, DType::S32, {1});
  const ir::ValueId count = add(Passage{Passage::Kind::Carry, trip, zero}, DType::S32, {1});
  add(Mark{Mark::Kind::Begin, trip, rows}, DType::U8, {rows});
  const ir::ValueId next = add(ir::Map{min(graph.element(count) + 1, kLastCount)}, DType::S32, {1});
  add(Passage{Passage::Kind::Last, trip, next, count}, DType::S32, {1});
  const ir::ValueId counts = add(Passage{Passage::Kind::Stack, trip, count}, DType::S32, {rows, 1});
  add(Mark{Mark::Kind::End, trip}, DType::U8, {0});
  graph.nodes.insert(graph.nodes.begin(), nodes.begin(), nodes.end());
  return counts;
}

}  // namespace

void count_rows(const Locality& locality, ir::Graph& graph) {
  std::vector<ir::ValueId> counters;
  for (const auto& entry : locality.counted) {
    const auto is_reader = [&](const ir::Node& node) { return node.output == entry.first; };
    const auto reader = [&] {
      return std::find_if(graph.nodes.begin(), graph.nodes.end(), is_reader);
    };
    const int axis = locality.tracks.at(entry.first).axis;
    const ir::Dim rows = graph.values[entry.first].shape[axis];
    auto counter = std::find_if(counters.begin(), counters.end(), [&](ir::ValueId value) {
      return graph.values[value].shape[0] == rows;
    });
    if (counter == counters.end())
      counter = counters.insert(counter, add_counter(graph, rows, reader()->origins.front()));

    const ir::Formula row = ir::index(axis), count = graph.element(*counter, {row, ir::size(0)});
    const auto counting = [&](ir::Formula number) {
      if (entry.second.count(number) == 0) return number;
      return ir::transform(number, [&](ir::Formula part) { return part == row ? count : part; });
    };
    for (ir::Formula* formula : ir::contents_of(*reader()).formulas) {
      if (formula->defined()) *formula = ir::transform(*formula, counting);
    }
  }
}

}  // namespace convc
