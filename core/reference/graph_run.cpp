// Goes through a graph's nodes as its Marks direct.
#include <fmt/format.h>

#include <algorithm>

#include "core/reference/interpreter.h"
#include "core/support/error.h"
#include "runtime/src/reals.h"

namespace convc::ir {
namespace {

void check_indices(const Array& indices, const IndexedAxis& axis, const Symbols& symbols) {
  const std::int64_t size = axis.size.at(symbols);
  for (std::int64_t i = 0, count = indices.count(); i < count; ++i) {
    const auto index = static_cast<std::int64_t>(indices.number(i));
    if (index >= -size && index < size) continue;
    throw InputError(
        fmt::format("{}: the index {} is outside an axis of size {}", axis.reader, index, size));
  }
}

class GraphRun {
 public:
  GraphRun(const Graph& graph, const std::vector<Array>& inputs, std::uint64_t seed,
           const NodeEvaluator& evaluator)
      : graph_(graph),
        evaluator_(evaluator),
        stretches_(stretches_of(graph)),
        symbols_(symbols_for(graph, inputs)) {
    for (std::size_t i = 0; i < inputs.size(); ++i) arrays_[graph.inputs[i].value] = inputs[i];
    for (int part = 0; part < 2 && graph.seed_symbol >= 0; ++part)
      symbols_[graph.seed_symbol + part] = convc_rt_seed_part(seed, part);
    for (const auto& [symbol, late] : graph.late) symbols_[symbol] = late.start.at(symbols_);
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
      for (const ValueId input : inputs_of(graph.nodes[i])) last_readers_[input] = i;
    }
    for (const Port& output : graph.outputs) last_readers_.erase(output.value);
  }

  std::vector<Array> outputs() {
    run(0, graph_.nodes.size());
    std::vector<Array> outputs;
    for (const Port& output : graph_.outputs) {
      // A tensor that is always empty is a constant, whatever its other sizes are.
      outputs.emplace_back(array_of(output.value)).sizes = sizes_of(output.value);
    }
    return outputs;
  }

 private:
  [[nodiscard]] const Array& array_of(ValueId value) const {
    return graph_.values[value].constant ? *graph_.values[value].constant : arrays_.at(value);
  }
  [[nodiscard]] std::vector<std::int64_t> sizes_of(ValueId value) const {
    return sizes_at(graph_.values[value].shape, symbols_);
  }

  void check_after(std::size_t mark) const {
    for (const Requirement& requirement : graph_.requirements) {
      if (requirement.mark != stretches_[mark].mark + 1) continue;
      if (const std::string fault = requirement.fault(symbols_); !fault.empty())
        throw InputError(fault);
    }
  }

  void run(std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      const Node& node = graph_.nodes[i];
      const auto* mark = node.as<Mark>();
      if (const auto* passage = node.as<Passage>()) {
        pass(*passage, node.output);
      } else if (mark == nullptr) {
        compute(i);
      } else if (mark->kind == Mark::Kind::Begin) {
        i = repeat(i);
      } else if (mark->kind == Mark::Kind::Read) {
        const Array& list = array_of(mark->input);
        for (std::int64_t k = 0; k < list.count(); ++k)
          symbols_[mark->symbol + k] = static_cast<std::int64_t>(list.get(k));
        check_after(i);
      }
    }
  }

  void compute(std::size_t place) {
    const Node& node = graph_.nodes[place];
    const Array& result = arrays_[node.output] = evaluator_(
        graph_, node, symbols_, [this](ValueId value) -> const Array& { return array_of(value); });
    if (const auto& axis = graph_.values[node.output].indexed)
      check_indices(result, *axis, symbols_);
    for (const ValueId input : inputs_of(node)) {
      const auto last = last_readers_.find(input);
      if (stretches_[place].depth == 0 && last != last_readers_.end() && last->second == place)
        arrays_.erase(input);
    }
  }

  void pass(const Passage& passage, ValueId output) {
    const Array& given = array_of(passage.input);
    Array& result = arrays_[output];
    if (passage.kind != Passage::Kind::Stack) result = given;
    if (passage.kind == Passage::Kind::Stack)
      result.bytes.insert(result.bytes.end(), given.bytes.begin(), given.bytes.end());
  }

  // Returns the place of its End.
  std::size_t repeat(std::size_t begin) {
    const Mark& loop = *graph_.nodes[begin].as<Mark>();
    std::vector<std::pair<ValueId, Passage>> exits;
    std::size_t end = begin + 1;
    for (;; ++end) {
      const auto* passage = graph_.nodes[end].as<Passage>();
      const auto* mark = graph_.nodes[end].as<Mark>();
      if (passage != nullptr && passage->counter == loop.symbol)
        exits.emplace_back(graph_.nodes[end].output, *passage);
      if (mark != nullptr && mark->symbol == loop.symbol) break;
    }
    for (const auto& [value, exit] : exits)
      arrays_[value] =
          exit.carry == kNoValue ? Array{graph_.values[value].type, {}, {}} : array_of(exit.carry);

    const ValueId goes_on = graph_.nodes[end].as<Mark>()->input;
    const std::int64_t trips = loop.trips.at(symbols_);
    std::int64_t& counter = symbols_[loop.symbol] = 0;
    for (bool is_wanted = true; is_wanted && counter < trips; ++counter) {
      if ((goes_on == kNoValue ? trips - 1 : counter) >= kMostTrips) {
        throw InputError(fmt::format("node {:?}: its loop passes the limit of 2^24 trips",
                                     graph_.nodes[begin].origins.front()));
      }
      check_after(begin);
      run(begin + 1, end);
      is_wanted = goes_on == kNoValue || array_of(goes_on).get(0) != 0;
      for (const auto& [value, exit] : exits) {
        if (exit.carry != kNoValue) arrays_[exit.carry] = arrays_[value];
      }
    }
    for (const auto& exit : exits) arrays_[exit.first].sizes = sizes_of(exit.first);
    check_after(end);
    return end;
  }

  const Graph& graph_;
  const NodeEvaluator& evaluator_;
  const std::vector<Stretch> stretches_;
  Symbols symbols_;
  std::map<ValueId, Array> arrays_;
  std::map<ValueId, std::size_t> last_readers_;
};

}  // namespace

Symbols symbols_for(const Graph& graph, const std::vector<Array>& inputs) {
  std::vector<std::vector<std::int64_t>> sizes;
  for (const Port& port : graph.inputs) {
    const Array& input = inputs.at(sizes.size());
    const DType type = graph.values[port.value].type;
    if (input.dtype != type) {
      throw InputError(
          fmt::format("input {:?} has type {}, but the model takes {}; convert it with astype()",
                      port.name, name_of(input.dtype), name_of(type)));
    }
    sizes.push_back(input.sizes);
  }
  return graph.symbols_for(sizes);
}

std::vector<Array> run_graph(const Graph& graph, const std::vector<Array>& inputs,
                             std::uint64_t seed, const NodeEvaluator& evaluator) {
  return GraphRun(graph, inputs, seed, evaluator).outputs();
}

}  // namespace convc::ir
