#include "frontends/operators/size_folding.h"

#include <algorithm>

namespace convc {
namespace {

using ir::Formula;
using ir::Operation;
using Position = std::vector<std::int64_t>;

Position position_at(std::int64_t flat, const Position& sizes) {
  Position position(sizes.size());
  for (std::size_t axis = sizes.size(); axis-- > 0; flat /= sizes[axis])
    position[axis] = flat % sizes[axis];
  return position;
}

class SizeFolder {
 public:
  SizeFolder(const ir::Graph& graph, std::map<ir::ValueId, SizeValues> inputs)
      : graph_(graph), inputs_(std::move(inputs)) {}

  [[nodiscard]] std::optional<SizeValue> element(const ir::Node& node, std::int64_t flat) const {
    Position position = position_at(flat, sizes_of(node.output));
    using Element = std::optional<SizeValue>;
    const auto of_concat = [&](const ir::Concat& concat) -> Element {
      for (const ir::ValueId input : concat.inputs) {
        if (const auto found = look_up(input, position)) return found;
        position[concat.axis] -= sizes_of(input)[concat.axis];
      }
      return std::nullopt;
    };
    return std::visit(
        ir::Overloaded{
            [&](const ir::Map& map) { return run(map.formula, position, {}); },
            [&](const ir::Reduce& reduce) { return run_reduction(reduce, position); },
            [&](const ir::Reshape& reshape) { return Element(inputs_.at(reshape.input).at(flat)); },
            of_concat, [](const ir::Convolution&) { return Element(); },
            [](const ir::Routine&) { return Element(); }, [](const ir::Mark&) { return Element(); },
            [](const ir::Passage&) { return Element(); }},
        node.primitive);
  }

 private:
  [[nodiscard]] Position sizes_of(ir::ValueId value) const {
    return ir::sizes_at(graph_.values[value].shape, {});
  }

  [[nodiscard]] std::optional<SizeValue> look_up(ir::ValueId value,
                                                 const Position& position) const {
    const Position sizes = sizes_of(value);
    std::int64_t flat = 0;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (position[axis] < 0 || position[axis] >= sizes[axis]) return std::nullopt;
      flat = flat * sizes[axis] + position[axis];
    }
    return inputs_.at(value).at(flat);
  }

  [[nodiscard]] std::optional<SizeValue> run(Formula formula, const Position& position,
                                             const SizeValue& total) const {
    std::map<Formula, SizeValue> values;
    for (const Formula& part : ir::parts_of({formula})) {
      SizeValues x;
      for (const Formula& argument : part->arguments) x.push_back(values.at(argument));
      std::optional<SizeValue> value;
      if (part.is_load()) {
        Position place;
        for (std::size_t axis = 0; axis < ir::position_of(part).size(); ++axis) {
          if (!x[axis].exact.constant() || !x[axis].assumptions.empty()) return std::nullopt;
          place.push_back(*x[axis].exact.constant());
        }
        value = look_up(part->subject, place);
        if (!value && part.is(Operation::LoadOr)) value = x.back();
      } else if (!x.empty()) {
        value = calculate_size(part, x, graph_.typical);
      } else if (part.is(Operation::Constant)) {
        value = SizeValue::of(part->type, part->number);
      } else if (part.is(Operation::Index)) {
        value = SizeValue{position.at(part->subject)};
      } else {
        value = part.is(Operation::Size) ? SizeValue{part->size} : total;
      }
      if (!value) return std::nullopt;
      values[part] = *value;
    }
    return values.at(formula);
  }

  [[nodiscard]] std::optional<SizeValue> run_reduction(const ir::Reduce& reduce,
                                                       const Position& position) const {
    constexpr Operation kCombine[] = {Operation::Add, Operation::Mul, Operation::Min,
                                      Operation::Max};
    const auto count = ir::element_count(reduce.extents).constant();
    if (!count || *count > kLongestSizeList || finds_index(reduce.reducer)) return std::nullopt;
    const Formula held = ir::total(reduce.term->type);
    const Formula combined = ir::apply(kCombine[static_cast<int>(reduce.reducer)], {held, held});
    std::optional<SizeValue> total;
    for (std::int64_t flat = 0; flat < *count; ++flat) {
      Position all = position;
      for (const std::int64_t r : position_at(flat, ir::sizes_at(reduce.extents, {})))
        all.push_back(r);
      const std::optional<SizeValue> term = run(reduce.term, all, {});
      if (!term) return std::nullopt;
      total = total ? calculate_size(combined, {*total, *term}, graph_.typical) : term;
      if (!total) return std::nullopt;
    }
    return total ? run(reduce.finish, position, *total) : std::nullopt;
  }

  const ir::Graph& graph_;
  std::map<ir::ValueId, SizeValues> inputs_;
};

}  // namespace

std::optional<SizeValues> fold_sizes(
    const ir::Graph& graph, const ir::Node& node,
    const std::function<std::optional<SizeValues>(ir::ValueId)>& known) {
  const auto count = ir::element_count(graph.values[node.output].shape).constant();
  if (!count || *count > kLongestSizeList) return std::nullopt;
  std::map<ir::ValueId, SizeValues> inputs;
  for (const ir::ValueId input : ir::inputs_of(node)) {
    const std::optional<SizeValues> elements = known(input);
    if (!elements) return std::nullopt;
    inputs[input] = *elements;
  }
  const SizeFolder folder(graph, std::move(inputs));
  SizeValues elements;
  for (std::int64_t flat = 0; flat < *count; ++flat) {
    const std::optional<SizeValue> element = folder.element(node, flat);
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

}  // namespace convc
