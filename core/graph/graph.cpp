#include "core/graph/graph.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>

#include "core/graph/arithmetic.h"
#include "core/support/error.h"

namespace convc::ir {

Number identity_of(Reducer reducer, DType type) {
  if (reducer == Reducer::Sum || reducer == Reducer::Product)
    return reducer == Reducer::Sum ? 0 : 1;
  const bool least =
      reducer == Reducer::Min || reducer == Reducer::FirstMin || reducer == Reducer::LastMin;
  return least ? greatest_of(type) : least_of(type);
}

std::string Requirement::fault(const Symbols& symbols) const {
  const std::int64_t a = actual.at(symbols);
  const std::int64_t b = wanted.at(symbols);
  if (a == b || (kind == Kind::AtLeast && a > b) || (kind == Kind::AtMost && a < b)) return {};
  constexpr const char* kWords[] = {"", "at least ", "at most "};
  return fmt::format("{} is {}, but must be {}{}", subject, a, kWords[static_cast<int>(kind)], b);
}

ValueId Graph::add_value(Value value) {
  if (value.rank() > kMaxRank) {
    throw InputError(
        fmt::format("a tensor of {} axes exceeds the limit of {}", value.rank(), kMaxRank));
  }
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::add_constant(const std::string& name, Array array) {
  const auto held = std::make_shared<const Array>(std::move(array));
  return add_value({name, held->dtype, {held->sizes.begin(), held->sizes.end()}, held});
}

Formula Graph::element(ValueId id, Formulas position) const {
  const Value& value = values[id];
  if (value.constant && value.constant->count() == 1) {
    return constant(computed_type(value.type), value.constant->number(0));
  }
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (value.shape[axis] == 1) position.at(axis) = size(0);
  }
  return load(id, computed_type(value.type), position);
}

Formula Graph::element(ValueId value) const {
  return element(value, indices(values[value].rank()));
}

std::int64_t Graph::typical_count(ValueId value) const {
  return element_count(values[value].shape).at(typical);
}

Symbols Graph::symbols_for(const std::vector<std::vector<std::int64_t>>& sizes) const {
  Symbols symbols(typical.size(), 1);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = values[inputs[i].value].shape;
    bool fits = sizes[i].size() == shape.size();
    std::vector<std::string> wanted;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<int> symbol = shape[axis].as_symbol();
      wanted.push_back(symbol ? "?" : shape[axis].text());
      if (!fits) continue;
      const std::int64_t given = sizes[i][axis];
      if (symbol) symbols[*symbol] = given;
      fits = symbol ? given >= 0 && given <= INT_MAX : shape[axis] == given;
    }
    if (fits) continue;
    throw InputError(fmt::format("input {:?} has shape [{}], but the model takes [{}]",
                                 inputs[i].name, fmt::join(sizes[i], ", "),
                                 fmt::join(wanted, ", ")));
  }
  for (const Requirement& requirement : requirements) {
    if (const std::string fault = requirement.fault(symbols); !fault.empty())
      throw InputError(fault);
  }
  return symbols;
}

Formulas formulas_of(const Node& node) {
  if (const auto* map = node.as<Map>()) return {map->formula};
  if (const auto* reduce = node.as<Reduce>()) return {reduce->term, reduce->finish};
  if (const auto* layer = node.as<Convolution>()) return {layer->finish};
  return {};
}

std::vector<ValueId> inputs_of(const Node& node) {
  std::vector<ValueId> inputs;
  const auto add = [&](ValueId value) {
    if (value != kNoValue && std::count(inputs.begin(), inputs.end(), value) == 0) {
      inputs.push_back(value);
    }
  };
  if (const auto* layer = node.as<Convolution>()) {
    for (const ValueId value : {layer->input, layer->weights, layer->bias}) add(value);
  } else if (const auto* reshape = node.as<Reshape>()) {
    add(reshape->input);
  } else if (const auto* concat = node.as<Concat>()) {
    for (const ValueId value : concat->inputs) add(value);
  }
  for (const Formula& part : parts_of(formulas_of(node))) {
    if (part.is_load()) add(part->subject);
  }
  return inputs;
}

void replace_input(Node& node, ValueId from, ValueId to) {
  const auto replace = [&](ValueId& value) { value = value == from ? to : value; };
  const auto replace_loads = [&](Formula& formula) {
    formula = transform(formula, [&](Formula part) {
      if (!part.is_load() || part->subject != from) return part;
      return Formula({part->operation, part->type, part->arguments, to});
    });
  };
  if (auto* map = std::get_if<Map>(&node.primitive)) {
    replace_loads(map->formula);
  } else if (auto* reduce = std::get_if<Reduce>(&node.primitive)) {
    replace_loads(reduce->term);
    replace_loads(reduce->finish);
  } else if (auto* layer = std::get_if<Convolution>(&node.primitive)) {
    for (ValueId* value : {&layer->input, &layer->weights, &layer->bias}) replace(*value);
    replace_loads(layer->finish);
  } else if (auto* reshape = std::get_if<Reshape>(&node.primitive)) {
    replace(reshape->input);
  } else {
    for (ValueId& value : std::get<Concat>(node.primitive).inputs) replace(value);
  }
}

bool is_exactly_rounded(const Node& node) {
  if (const auto* layer = node.as<Convolution>();
      layer != nullptr && !is_quantized(layer->problem.dtype))
    return false;
  if (const auto* reduce = node.as<Reduce>();
      reduce != nullptr && reduce->reducer <= Reducer::Product && is_floating(reduce->term->type) &&
      element_count(reduce->extents) != 2)
    return false;
  const Formulas formulas = formulas_of(node);
  return std::all_of(formulas.begin(), formulas.end(),
                     [](Formula each) { return is_exactly_rounded(each); });
}

bool is_view(Formula formula) {
  return formula.is(Operation::Load) &&
         std::all_of(formula->arguments.begin(), formula->arguments.end(),
                     [](Formula position) { return as_affine(position).has_value(); });
}

bool is_view(const Graph& graph, const Node& node) {
  const auto* map = node.as<Map>();
  return map != nullptr && is_view(map->formula) && !graph.values[node.output].indexed &&
         graph.values[map->formula->subject].type == graph.values[node.output].type;
}

std::optional<std::vector<int>> as_permutation(const Graph& graph, Formula formula,
                                               const Shape& output) {
  if (!formula.is(Operation::Load)) return std::nullopt;
  const Shape& shape = graph.values[formula->subject].shape;
  std::vector<int> axes(shape.size(), kNoAxis);
  Shape rest = output;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const Formula position = formula->arguments[axis];
    if (!position.is(Operation::Index) || position->subject >= static_cast<int>(rest.size()) ||
        rest[position->subject] != shape[axis]) {
      return std::nullopt;
    }
    axes[axis] = position->subject;
    rest[position->subject] = 1;
  }
  return element_count(rest) == 1 ? std::optional(axes) : std::nullopt;
}

Dim image_size(const Value& value, const ImageAxes& axes, ImageAxis axis) {
  return axes[axis] == kNoAxis ? 1 : value.shape[axes[axis]];
}

std::string node_text(const Graph& graph, const Node& node) {
  const auto name = [&](ValueId value) { return graph.values[value].name; };
  const auto text = [&](Formula formula) {
    return formula_text(formula, name, graph.symbol_names);
  };
  const auto then = [&](Formula finish) {
    return finish.is(Operation::Total) ? "" : ", then " + text(finish);
  };
  std::string body;
  if (const auto* map = node.as<Map>()) {
    body = text(map->formula);
  } else if (const auto* reduce = node.as<Reduce>()) {
    constexpr const char* kReducers[] = {"sum",       "product",  "min",       "max",
                                         "first min", "last min", "first max", "last max"};
    body = fmt::format("{} over {} of {}{}", kReducers[static_cast<int>(reduce->reducer)],
                       shape_text(reduce->extents, graph.symbol_names), text(reduce->term),
                       then(reduce->finish));
  } else if (const auto* layer = node.as<Convolution>()) {
    const Problem& p = layer->problem;
    body = fmt::format("{} {}x{} of {}{}", p.op == Op::Conv ? "conv" : "conv_transpose",
                       p.height.kernel, p.width.kernel, name(layer->input), then(layer->finish));
  } else {
    std::vector<std::string> names;
    for (const ValueId input : inputs_of(node)) names.push_back(name(input));
    body =
        fmt::format("{} of {}", node.as<Reshape>() ? "reshape" : "concat", fmt::join(names, ", "));
  }
  return fmt::format("{}{} = {}", name(node.output),
                     shape_text(graph.values[node.output].shape, graph.symbol_names), body);
}

std::string graph_text(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) text += node_text(graph, node) + "\n";
  return text;
}

}  // namespace convc::ir
