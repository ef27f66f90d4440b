#include "compiler/onnx/size_folding.h"

#include <algorithm>
#include <cmath>

namespace convc {
namespace {

using ir::Dim;
using ir::Formula;
using ir::Operation;
using Position = std::vector<std::int64_t>;

// Exporters write the largest int64 for "to the end". This is as far, and leaves room to add.
constexpr double kFarthest = 0x1p40;

Ratio reduced(const Dim& over, const Dim& under) {
  if (const auto whole = divide_exactly(over, under)) return {*whole};
  return under.highest() < 0 ? Ratio{over * -1, under * -1} : Ratio{over, under};
}

Ratio sum(const Ratio& a, const Ratio& b, int sign) {
  return reduced(a.over * b.under + b.over * a.under * sign, a.under * b.under);
}

Ratio product(const Ratio& a, const Ratio& b) {
  return reduced(a.over * b.over, a.under * b.under);
}

Dim truncated(const Ratio& a) {
  return max(a.over, 0) / a.under - max(a.over * -1, 0) / a.under;
}

Dim is_positive(const Ratio& a) {
  return min(max(a.over, 0), 1);
}

std::optional<Ratio> calculate(Operation operation, DType type, const Ratios& x) {
  const Ratio& a = x.front();
  const Ratio& b = x.back();
  const auto differs = [](const Ratio& p, const Ratio& q) {
    return is_positive(sum(p, q, -1)) + is_positive(sum(q, p, -1));
  };
  switch (operation) {
    case Operation::Cast:
      if (type == DType::Bool) return Ratio{differs(a, {0})};
      if (size_of(type) < 4) return std::nullopt;
      return type == DType::F32 || a.under == 1 ? a : Ratio{truncated(a)};
    case Operation::Neg:
      return Ratio{a.over * -1, a.under};
    case Operation::Abs:
      return Ratio{max(a.over, a.over * -1), a.under};
    case Operation::Floor:
      return Ratio{a.over / a.under};
    case Operation::Ceil:
      return Ratio{divide_up(a.over, a.under)};
    case Operation::Round: {
      const Dim up = (a.over * 2 + a.under) / (a.under * 2);
      const Dim is_tie = 1 - is_positive({a.over * 2 + a.under - up * a.under * 2});
      return Ratio{up - is_tie * (up - up / 2 * 2)};
    }
    case Operation::Not:
      return Ratio{1 - a.over};
    case Operation::Add:
      return sum(a, b, 1);
    case Operation::Sub:
      return sum(a, b, -1);
    case Operation::And:
    case Operation::Mul:
      return product(a, b);
    case Operation::Div: {
      if (b.over == 0) return std::nullopt;
      const Ratio quotient = reduced(a.over * b.under, a.under * b.over);
      return type == DType::F32 || quotient.under == 1 ? quotient : Ratio{truncated(quotient)};
    }
    case Operation::FloorDiv:
      return Ratio{a.over / b.over};
    case Operation::Min:
      return reduced(min(a.over * b.under, b.over * a.under), a.under * b.under);
    case Operation::Or:
    case Operation::Max:
      return reduced(max(a.over * b.under, b.over * a.under), a.under * b.under);
    case Operation::Less:
      return Ratio{is_positive(sum(b, a, -1))};
    case Operation::LessEqual:
      return Ratio{1 - is_positive(sum(a, b, -1))};
    case Operation::Equal:
      return Ratio{1 - differs(a, b)};
    case Operation::Select:
      return sum(b, product(a, sum(x[1], b, -1)), 1);
    default:
      return std::nullopt;
  }
}

Position position_at(std::int64_t flat, const Position& sizes) {
  Position position(sizes.size());
  for (std::size_t axis = sizes.size(); axis-- > 0; flat /= sizes[axis])
    position[axis] = flat % sizes[axis];
  return position;
}

class SizeFolder {
 public:
  SizeFolder(const ir::Graph& graph, std::map<ir::ValueId, Ratios> inputs)
      : graph_(graph), inputs_(std::move(inputs)) {}

  [[nodiscard]] std::optional<Ratio> element(const ir::Node& node, std::int64_t flat) const {
    Position position = position_at(flat, sizes_of(node.output));
    if (const auto* map = node.as<ir::Map>()) return run(map->formula, position, {});
    if (const auto* reduce = node.as<ir::Reduce>()) return run_reduction(*reduce, position);
    if (const auto* reshape = node.as<ir::Reshape>()) return inputs_.at(reshape->input).at(flat);
    if (const auto* concat = node.as<ir::Concat>()) {
      for (const ir::ValueId input : concat->inputs) {
        if (const auto found = look_up(input, position)) return found;
        position[concat->axis] -= sizes_of(input)[concat->axis];
      }
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] Position sizes_of(ir::ValueId value) const {
    return ir::sizes_at(graph_.values[value].shape, {});
  }

  [[nodiscard]] std::optional<Ratio> look_up(ir::ValueId value, const Position& position) const {
    const Position sizes = sizes_of(value);
    std::int64_t flat = 0;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (position[axis] < 0 || position[axis] >= sizes[axis]) return std::nullopt;
      flat = flat * sizes[axis] + position[axis];
    }
    return inputs_.at(value).at(flat);
  }

  [[nodiscard]] std::optional<Ratio> run(Formula formula, const Position& position,
                                         const Ratio& total) const {
    std::map<Formula, Ratio> values;
    for (const Formula& part : ir::parts_of({formula})) {
      Ratios x;
      for (const Formula& argument : part->arguments) x.push_back(values.at(argument));
      std::optional<Ratio> value;
      if (part.is_load()) {
        Position place;
        for (std::size_t axis = 0; axis < ir::position_of(part).size(); ++axis) {
          if (!x[axis].over.constant()) return std::nullopt;
          place.push_back(*x[axis].over.constant());
        }
        value = look_up(part->subject, place);
        if (!value && part.is(Operation::LoadOr)) value = x.back();
      } else if (!x.empty()) {
        value = calculate(part->operation, part->type, x);
      } else if (part.is(Operation::Constant)) {
        value = ratio_of(part->number);
      } else if (part.is(Operation::Index)) {
        value = Ratio{position.at(part->subject)};
      } else {
        value = part.is(Operation::Size) ? Ratio{part->size} : total;
      }
      if (!value) return std::nullopt;
      values[part] = *value;
    }
    return values.at(formula);
  }

  [[nodiscard]] std::optional<Ratio> run_reduction(const ir::Reduce& reduce,
                                                   const Position& position) const {
    constexpr Operation kCombine[] = {Operation::Add, Operation::Mul, Operation::Min,
                                      Operation::Max};
    const auto count = ir::element_count(reduce.extents).constant();
    if (!count || *count > kLongestSizeList || finds_index(reduce.reducer)) return std::nullopt;
    std::optional<Ratio> total;
    for (std::int64_t flat = 0; flat < *count; ++flat) {
      Position all = position;
      for (const std::int64_t r : position_at(flat, ir::sizes_at(reduce.extents, {})))
        all.push_back(r);
      const std::optional<Ratio> term = run(reduce.term, all, {});
      if (!term) return std::nullopt;
      total = total ? calculate(kCombine[static_cast<int>(reduce.reducer)], reduce.term->type,
                                {*total, *term})
                    : term;
    }
    return total ? run(reduce.finish, position, *total) : std::nullopt;
  }

  const ir::Graph& graph_;
  std::map<ir::ValueId, Ratios> inputs_;
};

}  // namespace

std::optional<Ratio> ratio_of(double number) {
  if (!std::isfinite(number)) return std::nullopt;
  if (number == std::trunc(number)) {
    return Ratio{static_cast<std::int64_t>(std::clamp(number, -kFarthest, kFarthest))};
  }
  // The convergents of its continued fraction.
  std::array<double, 2> over = {0, 1};
  std::array<double, 2> under = {1, 0};
  for (double rest = number; under[1] < 0x1p26;) {
    const double whole = std::floor(rest);
    over = {over[1], whole * over[1] + over[0]};
    under = {under[1], whole * under[1] + under[0]};
    if (under[1] < 0x1p26 && static_cast<float>(over[1] / under[1]) == static_cast<float>(number)) {
      return Ratio{static_cast<std::int64_t>(over[1]), static_cast<std::int64_t>(under[1])};
    }
    rest = 1 / (rest - whole);
  }
  return std::nullopt;
}

std::optional<Ratios> fold_sizes(const ir::Graph& graph, const ir::Node& node,
                                 const std::function<std::optional<Ratios>(ir::ValueId)>& known) {
  const auto count = ir::element_count(graph.values[node.output].shape).constant();
  if (!count || *count > kLongestSizeList) return std::nullopt;
  std::map<ir::ValueId, Ratios> inputs;
  for (const ir::ValueId input : ir::inputs_of(node)) {
    const std::optional<Ratios> elements = known(input);
    if (!elements) return std::nullopt;
    inputs[input] = *elements;
  }
  const SizeFolder folder(graph, std::move(inputs));
  Ratios elements;
  for (std::int64_t flat = 0; flat < *count; ++flat) {
    const std::optional<Ratio> element = folder.element(node, flat);
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

}  // namespace convc
