#include "compiler/onnx/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "core/reference/interpreter.h"

namespace convc {
namespace {

using ir::Dim;
using ir::Formula;
using ir::Shape;
using ir::ValueId;
using Kind = ir::Requirement::Kind;

Formula identity_of(ir::Reducer reducer, DType type) {
  if (finds_index(reducer)) throw InputError("an empty axis has no extreme element");
  if (reducer == ir::Reducer::Sum || reducer == ir::Reducer::Product) {
    return ir::constant(type, reducer == ir::Reducer::Sum ? 0 : 1);
  }
  Array extreme = Array::zeros(type, {1});
  extreme.set(0, reducer == ir::Reducer::Min ? HUGE_VAL : type == DType::Bool ? 0 : -HUGE_VAL);
  return ir::constant(type, extreme.get(0));
}

Shape without_ones(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), Dim(1)), shape.end());
  return shape;
}

Formula list_formula(const Shape& shape, DType type, const std::vector<Dim>& elements) {
  Formula flat = ir::size(0);
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    if (shape[axis] != 1) flat = flat * ir::size(shape[axis]) + ir::index(axis);
  }
  Formula formula = ir::constant(type, 0);
  for (std::size_t i = elements.size(); i-- > 0;) {
    const auto fixed = elements[i].constant();
    const Formula element = fixed ? ir::constant(type, static_cast<double>(*fixed))
                                  : ir::cast(type, ir::size(elements[i]));
    formula = i + 1 == elements.size()
                  ? element
                  : select(less(flat, static_cast<double>(i + 1)), element, formula);
  }
  return formula;
}

}  // namespace

void Builder::begin_node(const std::string& op, const std::string& label) {
  label_ = label;
  place_ = fmt::format("{} node {:?}", op, label);
}

// Nodes are added in the order of their results' numbers.
std::optional<ir::Node> Builder::producer(ValueId value) const {
  const auto node = std::partition_point(graph.nodes.begin(), graph.nodes.end(),
                                         [&](const ir::Node& each) { return each.output < value; });
  return node != graph.nodes.end() && node->output == value ? std::optional(*node) : std::nullopt;
}

std::optional<Ratios> Builder::known(ValueId value) const {
  if (const auto found = size_lists_.find(value); found != size_lists_.end()) return found->second;
  const Array* array = constant(value);
  if (array == nullptr || array->count() > 64 * kLongestSizeList) return std::nullopt;
  Ratios elements;
  for (std::int64_t i = 0; i < array->count(); ++i) {
    const std::optional<Ratio> element = ratio_of(array->get(i));
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

void Builder::require(const Dim& actual, Kind kind, const Dim& wanted, const std::string& what) {
  const Dim excess = actual - wanted;
  if ((kind == Kind::AtMost || excess.lowest() >= 0) &&
      (kind == Kind::AtLeast || excess.highest() <= 0))
    return;
  ir::Requirement requirement{actual, kind, wanted, what};
  const std::string fault = requirement.fault(graph.typical);
  if (excess.constant()) throw InputError(fault);
  const bool fixes_symbol = kind == Kind::Equal && ((actual.as_symbol() && wanted.constant()) ||
                                                    (wanted.as_symbol() && actual.constant()));
  if (!fault.empty() || fixes_symbol) {
    throw UnmetRequirement(fault + " at the typical sizes; give others with --typical or --shape",
                           requirement);
  }
  const bool is_new =
      std::none_of(graph.requirements.begin(), graph.requirements.end(), [&](const auto& earlier) {
        return earlier.kind == kind && earlier.actual == actual && earlier.wanted == wanted;
      });
  requirement.subject = place_ + ": " + what;
  if (is_new) graph.requirements.push_back(requirement);
}

ValueId Builder::add(ir::Primitive primitive, DType type, const Shape& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0)
      require_positive(shape[axis], fmt::format("the size of its result's axis {}", axis));
  }
  require(ir::element_count(shape), Kind::AtMost, INT_MAX, "the number of its result's elements");
  ir::Node node{std::move(primitive), graph.add_value({label_, type, shape}), {label_}};
  if (fold_constant(node)) return node.output;
  fold_size_list(node);
  if (constant(node.output) != nullptr) return node.output;
  graph.nodes.push_back(node);
  return node.output;
}

bool Builder::fold_constant(const ir::Node& node) {
  ir::Value& output = graph.values[node.output];
  const auto count = ir::element_count(output.shape).constant();
  if (!count) return false;
  const std::vector<ValueId> inputs = ir::inputs_of(node);
  const ir::Formulas parts = ir::parts_of(ir::formulas_of(node));
  const auto* reduction = node.as<ir::Reduce>();
  const auto terms = reduction != nullptr ? ir::element_count(reduction->extents).constant() : 1;
  const bool is_known =
      terms &&
      std::all_of(inputs.begin(), inputs.end(),
                  [&](ValueId v) { return constant(v) != nullptr; }) &&
      std::none_of(parts.begin(), parts.end(), [](Formula f) { return f.is(ir::Operation::Size); });
  if (!is_known && *count != 0) return false;
  if (*count > kLargestFoldedConstant) {
    throw InputError(
        fmt::format("its constant result has {} elements, over the limit of 2^27", *count));
  }
  // A layer's multiplications are about sixteen times cheaper than a formula.
  const auto* layer = node.as<ir::Convolution>();
  folding_work_ +=
      layer != nullptr ? layer->problem.operations() / 32 : 1.0 * *count * terms.value_or(1);
  if (folding_work_ > kMostFoldingWork) {
    throw InputError("folding the model's constants takes more than the limit of 2^29 operations");
  }
  output.constant = std::make_shared<const Array>(ir::evaluate(
      graph, node, graph.typical, [&](ValueId v) -> const Array& { return *constant(v); }));
  return true;
}

void Builder::fold_size_list(ir::Node& node) {
  const auto elements = fold_sizes(graph, node, [&](ValueId value) { return known(value); });
  if (!elements) return;
  ir::Value& output = graph.values[node.output];
  std::vector<Dim> whole;
  for (const Ratio& element : *elements) {
    if (element.under == 1) whole.push_back(element.over);
  }
  size_lists_[node.output] = *elements;
  if (whole.size() < elements->size()) return;
  node.primitive = ir::Map{list_formula(output.shape, output.type, whole)};
  fold_constant(node);
}

ValueId Builder::map(const Shape& shape, Formula formula) {
  ir::Formulas position = ir::indices(static_cast<int>(shape.size()));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) position[axis] = ir::size(0);
  }
  formula = ir::at(formula, position);
  if (formula.is(ir::Operation::Load) && formula->arguments == position &&
      this->shape(formula->subject) == shape) {
    return formula->subject;
  }
  if (const auto same = maps_.find({formula, shape}); same != maps_.end()) return same->second;
  const ValueId value = add(ir::Map{formula}, formula->type, shape);
  return maps_[{formula, shape}] = value;
}

ValueId Builder::reduce(const Shape& shape, ir::Reduce reduce) {
  const int rank = static_cast<int>(shape.size());
  const DType total_type = finds_index(reduce.reducer) ? DType::S32 : reduce.term->type;
  if (!reduce.finish.defined()) reduce.finish = ir::total(total_type);
  ir::Formulas position;
  for (int axis = 0; axis < rank; ++axis)
    position.push_back(shape[axis] == 1 ? ir::size(0) : ir::index(axis));
  int next = rank;
  for (const Dim& extent : reduce.extents)
    position.push_back(extent == 1 ? ir::size(0) : ir::index(next++));
  reduce = {reduce.reducer, without_ones(reduce.extents), ir::at(reduce.term, position),
            ir::at(reduce.finish, position)};
  const bool is_empty = ir::element_count(reduce.extents) == 0;
  if (!is_empty && !reduce.extents.empty()) return add(reduce, reduce.finish->type, shape);

  Formula total = finds_index(reduce.reducer) ? ir::size(0) : reduce.term;
  if (is_empty) total = identity_of(reduce.reducer, total_type);
  return map(shape, ir::transform(reduce.finish, [&](Formula part) {
               return part.is(ir::Operation::Total) ? total : part;
             }));
}

ValueId Builder::reduce_axes(ir::Reducer reducer, const Shape& shape, const std::vector<int>& axes,
                             Formula term, Formula finish) {
  Shape kept = shape;
  Shape extents;
  ir::Formulas position = ir::indices(static_cast<int>(shape.size()));
  for (const int axis : axes) {
    position[axis] = ir::index(static_cast<int>(shape.size() + extents.size()));
    extents.push_back(std::exchange(kept[axis], 1));
  }
  return reduce(kept, {reducer, extents, ir::at(term, position), finish});
}

ValueId Builder::reshape(ValueId value, const Shape& to) {
  const ValueId result = reshape_elements(value, to);
  const auto found = dequantized.find(value);
  if (found == dequantized.end() || result == value) return result;
  const auto [integers, scaling] = found->second;
  if (ir::element_count(shape(scaling.scale)) * ir::element_count(shape(scaling.zero_point)) == 1)
    dequantized[result] = {reshape(integers, to), scaling};
  return result;
}

ValueId Builder::reshape_elements(ValueId value, const Shape& to) {
  const Shape from = shape(value);
  if (from == to) return value;
  require_equal(ir::element_count(from), ir::element_count(to),
                fmt::format("the number of elements to reshape to {}", text(to)));
  if (constant(value) != nullptr || without_ones(from) != without_ones(to)) {
    return add(ir::Reshape{value}, type(value), to);
  }
  ir::Formulas position(from.size(), ir::size(0));
  int next = 0;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) continue;
    while (to[next] == 1) ++next;
    position[axis] = ir::index(next++);
  }
  return map(to, graph.element(value, position));
}

ValueId Builder::transpose(ValueId value, const std::vector<int>& order) {
  Shape result;
  ir::Formulas position(order.size());
  for (const int axis : order) {
    position.at(axis) = ir::index(static_cast<int>(result.size()));
    result.push_back(shape(value).at(axis));
  }
  const ValueId moved = map(result, graph.element(value, position));
  if (const auto found = dequantized.find(value);
      found != dequantized.end() && found->second.scaling.block == 0) {
    auto [integers, scaling] = found->second;
    scaling.axis =
        static_cast<int>(std::find(order.begin(), order.end(), scaling.axis) - order.begin());
    dequantized[moved] = {transpose(integers, order), scaling};
  }
  return moved;
}

ValueId Builder::size_list(const Shape& shape, DType type, const std::vector<Dim>& elements) {
  return map(shape, list_formula(shape, type, elements));
}

Shape Builder::broadcast(const std::vector<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) {
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    for (std::size_t axis = result.size() - shape.size(), own = 0; own < shape.size();
         ++axis, ++own) {
      const Dim a = result[axis];
      const Dim& b = shape[own];
      if (a == b || b == 1) continue;
      result[axis] = a == 1 || b.constant() ? b : a;
      if (a == 1) continue;
      const std::string what = fmt::format("the size of axis {} of one of its inputs", axis);
      if (!a.as_symbol() && !b.as_symbol()) {
        require_equal(b, a, what);
        continue;
      }
      if (!result[axis].constant()) result[axis] = max(a, b);
      for (const Dim& size : {a, b})
        require_equal(size, 1 + min(size - 1, 1) * (result[axis] - 1), what);
    }
  }
  return result;
}

Formula Builder::spread(ValueId value, const Shape& to) const {
  const Shape from = shape(value);
  const int skipped = static_cast<int>(to.size() - from.size());
  if (skipped < 0)
    throw InputError(fmt::format("{} cannot be broadcast to {}", text(from), text(to)));
  ir::Formulas position = ir::indices(static_cast<int>(from.size()), skipped);
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const Dim& wanted = to[axis + skipped];
    const bool must_be_equal =
        std::any_of(graph.requirements.begin(), graph.requirements.end(), [&](const auto& r) {
          return r.kind == Kind::Equal &&
                 std::minmax(r.actual, r.wanted) == std::minmax(from[axis], wanted);
        });
    if (from[axis] == wanted || from[axis] == 1 || must_be_equal) continue;
    if (from[axis].constant() && wanted.constant()) {
      throw InputError(fmt::format("{} cannot be broadcast to {}", text(from), text(to)));
    }
    position[axis] = min(position[axis], ir::size(from[axis] - 1));
  }
  return graph.element(value, position);
}

}  // namespace convc
