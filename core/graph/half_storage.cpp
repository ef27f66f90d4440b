// Chooses the tensors and weights that are stored in F16. Tensors that may share memory, through a
// view, a Reshape, a Concat or a Passage, form a family, and a family has one type.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/graph/magnitudes.h"
#include "core/graph/rewrites.h"

namespace convc::ir {
namespace {

// Smaller constants are scales and shifts, which gain nothing from being rounded.
constexpr std::int64_t kLeastHalfConstant = 4096;
// A smaller layer on an F32 input would save few bytes, and could not read that input in place.
constexpr std::int64_t kLeastHalfStem = 1024;
// A sum that shrinks its input this much is a statistic, such as a variance, of any magnitude.
constexpr std::int64_t kLeastStatisticTerms = 16;
// Rounding loses more than this only where most elements are subnormal.
constexpr double kMostRoundingError = 1e-3;

// Empty where the elements are too large for F16, or too small.
std::optional<Array> as_halves(const Array& array, bool may_vanish = false) {
  Array halves = array.converted(DType::F16);
  double error = 0;
  double size = 0;
  for (std::int64_t i = 0, count = array.count(); i < count; ++i) {
    const double exact = array.get(i);
    if (!std::isfinite(exact)) continue;
    const double difference = halves.get(i) - exact;
    error += difference * difference;
    size += exact * exact;
  }
  const bool fits =
      may_vanish ? std::isfinite(error) : error <= kMostRoundingError * kMostRoundingError * size;
  return fits ? std::optional(std::move(halves)) : std::nullopt;
}

class HalfStorage {
 public:
  explicit HalfStorage(Graph& graph) : graph_(graph), parents_(graph.values.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  void run() {
    const auto count = static_cast<ValueId>(graph_.values.size());
    for (const Node& node : graph_.nodes) {
      if (!shares_memory(node)) continue;
      for (const ValueId input : inputs_of(node)) parents_[family(input)] = family(node.output);
    }
    for (const Node& node : graph_.nodes) {
      if (!is_kept(node)) continue;
      kept_.insert(family(node.output));
      wide_.insert(family(node.output));
      for (const ValueId input : inputs_of(node)) wide_.insert(family(input));
    }
    for (const ValueId value : beyond_half_range(graph_)) {
      kept_.insert(family(value));
      wide_.insert(family(value));
    }
    for (const std::vector<Port>* ports : {&graph_.inputs, &graph_.outputs}) {
      for (const Port& port : *ports) wide_.insert(family(port.value));
    }
    std::vector<Node> nodes;
    for (Node& node : graph_.nodes) {
      if (!shares_memory(node) && (!graph_.values[node.output].may_be_half || is_statistic(node)))
        wide_.insert(family(node.output));
      if (needs_f32(node)) {
        wide_.insert(family(node.output));
        for (const ValueId input : inputs_of(node)) wide_.insert(family(input));
      }
      auto* layer = std::get_if<Convolution>(&node.primitive);
      if (layer != nullptr && layer->problem.dtype == DType::F32 && !narrow_layer(node, *layer))
        widen_operands(node, *layer, nodes);
      nodes.push_back(std::move(node));
    }
    graph_.nodes = std::move(nodes);
    drop_unused_nodes(graph_);
    narrow_tensors(count);
  }

 private:
  ValueId family(ValueId value) {
    while (parents_[value] != value) value = parents_[value] = parents_[parents_[value]];
    return value;
  }

  [[nodiscard]] bool shares_memory(const Node& node) const {
    return node.as<Reshape>() != nullptr || node.as<Concat>() != nullptr ||
           node.as<Passage>() != nullptr || is_view(graph_, node);
  }

  // Routines have no F16, and a loop's state would be rounded on every trip.
  [[nodiscard]] static bool needs_f32(const Node& node) {
    const auto* passage = node.as<Passage>();
    return node.as<Routine>() != nullptr ||
           (passage != nullptr && passage->kind != Passage::Kind::Stack);
  }

  [[nodiscard]] bool is_kept(const Node& node) const {
    return std::any_of(node.origins.begin(), node.origins.end(), [&](const std::string& origin) {
      return graph_.kept_in_f32.count(origin) > 0;
    });
  }

  [[nodiscard]] bool is_statistic(const Node& node) const {
    const auto* reduce = node.as<Reduce>();
    if (reduce == nullptr || reduce->reducer > Reducer::Product) return false;
    const std::vector<ValueId> inputs = inputs_of(node);
    return std::any_of(inputs.begin(), inputs.end(), [&](ValueId input) {
      return graph_.typical_count(input) >=
             kLeastStatisticTerms * graph_.typical_count(node.output);
    });
  }

  bool is_wide_input(ValueId value) {
    return graph_.values[value].type == DType::F32 &&
           std::any_of(graph_.inputs.begin(), graph_.inputs.end(),
                       [&](const Port& port) { return family(port.value) == family(value); });
  }

  // An F16 layer may round its input, so none reads a tensor that is kept in F32.
  bool narrow_layer(const Node& node, Convolution& layer) {
    if (!layer.may_be_half || is_kept(node) || kept_.count(family(layer.input)) > 0 ||
        !graph_.values[layer.weights].constant)
      return false;
    if (is_wide_input(layer.input) && graph_.typical_count(layer.weights) < kLeastHalfStem)
      return false;
    const ValueId weights = half_copy(layer.weights, false);
    const ValueId bias = layer.bias == kNoValue ? kNoValue : half_copy(layer.bias, true);
    if (weights == kNoValue || (bias == kNoValue) != (layer.bias == kNoValue)) return false;
    layer.weights = weights;
    layer.bias = bias;
    layer.problem.dtype = layer.problem.weights_dtype = DType::F16;
    return true;
  }

  ValueId half_copy(ValueId value, bool may_vanish) {
    const auto [copy, is_new] = copies_.try_emplace(value, kNoValue);
    if (!is_new) return copy->second;
    if (auto halves = as_halves(*graph_.values[value].constant, may_vanish))
      copy->second = graph_.add_constant(graph_.values[value].name, std::move(*halves));
    return copy->second;
  }

  // An F32 layer reads only F32, so an F16 input of the model is copied first.
  void widen_operands(const Node& node, Convolution& layer, std::vector<Node>& before) {
    for (const ValueId operand : {layer.input, layer.weights, layer.bias}) {
      if (operand != kNoValue) wide_.insert(family(operand));
    }
    Value input = graph_.values[layer.input];
    if (input.type != DType::F16) return;
    input.type = DType::F32;
    const Map copy{graph_.element(layer.input)};
    layer.input = graph_.add_value(input);
    before.push_back({copy, layer.input, {node.origins.front()}});
  }

  void narrow_tensors(ValueId count) {
    std::map<ValueId, Array> constants;
    for (ValueId id = 0; id < count; ++id) {
      const Value& value = graph_.values[id];
      if (!value.constant || value.type != DType::F32 || wide_.count(family(id)) > 0) continue;
      const bool is_wanted = value.may_be_half && value.constant->count() >= kLeastHalfConstant;
      if (auto halves = is_wanted ? as_halves(*value.constant) : std::nullopt) {
        constants[id] = std::move(*halves);
      } else {
        wide_.insert(family(id));
      }
    }
    const auto narrows = [&](ValueId id) {
      return id < count && graph_.values[id].type == DType::F32 && wide_.count(family(id)) == 0;
    };
    for (auto& [id, halves] : constants) {
      if (!narrows(id)) continue;
      graph_.values[id].type = DType::F16;
      graph_.values[id].constant = std::make_shared<const Array>(std::move(halves));
    }
    for (const Node& node : graph_.nodes) {
      if (narrows(node.output)) graph_.values[node.output].type = DType::F16;
    }
  }

  Graph& graph_;
  std::vector<ValueId> parents_;
  std::set<ValueId> kept_;  // families that the user keeps in F32, or that F16 cannot hold
  std::set<ValueId> wide_;  // families that stay in F32 for any reason
  std::map<ValueId, ValueId> copies_;
};

}  // namespace

void store_halves(Graph& graph) {
  HalfStorage(graph).run();
}

}  // namespace convc::ir
