#include "frontends/operators/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "core/reference/interpreter.h"
#include "runtime/src/reals.h"

namespace convc {
namespace {

using ir::Dim;
using ir::Formula;
using ir::Shape;
using ir::ValueId;
using Kind = ir::Requirement::Kind;

// A rehearsal folds this much work, and then only constants that are short enough to decide sizes.
constexpr double kQuickFoldingWork = 1 << 21;
constexpr std::int64_t kLongestKnownList = 64 * kLongestSizeList;
// Exporters write the largest int64 for "to the end". This is as far, and leaves room to add.
constexpr std::int64_t kFarthest = std::int64_t{1} << 40;

Shape without_ones(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), Dim(1)), shape.end());
  return shape;
}

// The elements are as SizeValue::exact has them.
Formula list_formula(const Shape& shape, DType type, const std::vector<Dim>& elements) {
  Formula flat = ir::size(0);
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    if (shape[axis] != 1) flat = flat * ir::size(shape[axis]) + ir::index(axis);
  }
  Formula formula = ir::constant(type, 0);
  for (std::size_t i = elements.size(); i-- > 0;) {
    const auto fixed = elements[i].constant();
    const Formula element =
        fixed ? ir::constant(type, is_floating(type) ? convc_rt_real_value(*fixed)
                                                     : static_cast<Number>(*fixed))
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

std::optional<SizeValues> Builder::known(ValueId value) const {
  if (const auto found = size_lists_.find(value); found != size_lists_.end()) return found->second;
  const Array* array = constant(value);
  if (array == nullptr || array->count() > kLongestKnownList) return std::nullopt;
  SizeValues elements;
  for (std::int64_t i = 0; i < array->count(); ++i)
    elements.push_back(SizeValue::of(array->dtype, array->number(i)));
  return elements;
}

Dim Builder::as_size(const SizeValue& element) {
  for (const ir::Requirement& r : element.assumptions)
    require(r.actual, r.kind, r.wanted, r.subject);
  const auto fixed = element.exact.constant();
  return fixed ? std::clamp(*fixed, -kFarthest, kFarthest) : element.exact;
}

void Builder::require_source(const Dim& source, const Dim& result, const std::string& what) {
  if (source != result) require(source, Kind::AtLeast, min(result, 1), what);
}

void Builder::require_window(const Dim& input, const Dim& output, int axis) {
  require_source(output, input, fmt::format("the size of its result's axis {}", axis));
  require_source(input, output, fmt::format("the size of its input's axis {}", axis));
}

void Builder::require(const Dim& actual, Kind kind, const Dim& wanted, const std::string& what) {
  const Dim excess = actual - wanted;
  if ((kind == Kind::AtMost || excess.lowest() >= 0) &&
      (kind == Kind::AtLeast || excess.highest() <= 0))
    return;
  if (is_tolerant && !excess.constant()) return;
  ir::Requirement requirement{actual, kind, wanted, what};
  const std::string fault = requirement.fault(graph.typical);
  if (excess.constant()) throw SizeFault(fault);
  const bool is_late = graph.mark_of(excess) != ir::kNoMark;
  const bool fixes_symbol = kind == Kind::Equal && ((actual.as_symbol() && wanted.constant()) ||
                                                    (wanted.as_symbol() && actual.constant()));
  if (is_late || !loops_.empty()) {
    requirement.mark = static_cast<int>(marks_in_force_.size()) - 1;
    if (!is_late && !fault.empty() && loops_.back().is_typically_run) wishes.push_back(requirement);
  } else if (!fault.empty() || fixes_symbol) {
    throw UnmetRequirement(fault + " at the typical sizes; give others with --typical or --shape",
                           requirement);
  }
  requirement.subject = place_ + ": " + what;
  const auto says_the_same = [&](const ir::Requirement& r) {
    return r == requirement && is_in_force(r);
  };
  if (std::none_of(graph.requirements.begin(), graph.requirements.end(), says_the_same))
    graph.requirements.push_back(requirement);
}

bool Builder::is_in_force(const ir::Requirement& requirement) const {
  return requirement.mark == ir::kNoMark || marks_in_force_[requirement.mark];
}

ValueId Builder::append(ir::Primitive primitive, DType type, const Shape& shape) {
  require(ir::element_count(shape), Kind::AtMost, INT_MAX, "the number of its result's elements");
  graph.nodes.push_back({std::move(primitive), graph.add_value({label_, type, shape}), {label_}});
  return graph.nodes.back().output;
}

ValueId Builder::add(ir::Primitive primitive, DType type, const Shape& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    require(shape[axis], Kind::AtLeast, 0, fmt::format("the size of its result's axis {}", axis));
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
                  [&](ValueId v) { return constant(v) != nullptr || put_off_.count(v) > 0; }) &&
      std::none_of(parts.begin(), parts.end(), [](Formula f) { return f.is(ir::Operation::Size); });
  if (!is_known && *count != 0) return false;
  if (*count > kLargestFoldedConstant) {
    throw FoldingLimit(
        fmt::format("its constant result has {} elements, over the limit of 2^27", *count));
  }
  // A layer's multiplications are about sixteen times cheaper than a formula. A reduction of what
  // was put off may be a layer once that is folded.
  const auto* layer = node.as<ir::Convolution>();
  const bool waits = *count != 0 && std::any_of(inputs.begin(), inputs.end(),
                                                [&](ValueId v) { return put_off_.count(v) > 0; });
  const double work = layer != nullptr ? layer->problem.operations() / 32
                                       : 1.0 * *count * terms.value_or(1) /
                                             (waits && reduction != nullptr ? 16 : 1);
  folding_work_ += work;
  if (folding_work_ > kMostFoldingWork) {
    throw FoldingLimit(
        "folding the model's constants takes more than the limit of 2^29 operations");
  }
  if (waits || (rehearses && folding_work_ > kQuickFoldingWork && work > kLongestKnownList)) {
    put_off_.insert(node.output);
    return false;
  }
  output.constant = std::make_shared<const Array>(ir::evaluate(
      graph, node, graph.typical, [&](ValueId v) -> const Array& { return *constant(v); }));
  return true;
}

void Builder::fold_size_list(ir::Node& node) {
  const auto elements = fold_sizes(graph, node, [&](ValueId value) { return known(value); });
  if (!elements) return;
  size_lists_[node.output] = *elements;
  // Where the Dims are sure and a kernel's parameters can hold them, they replace the arithmetic.
  ir::Value& output = graph.values[node.output];
  std::vector<Dim> dims;
  for (const SizeValue& element : *elements) {
    const Dim& dim = element.exact;
    const bool fits =
        !is_floating(output.type) && dim.lowest() >= INT_MIN && dim.highest() <= INT_MAX;
    if (!element.assumptions.empty() || (!dim.constant() && !fits)) return;
    dims.push_back(dim);
  }
  node.primitive = ir::Map{list_formula(output.shape, output.type, dims)};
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
  if (finds_index(reduce.reducer))
    require_source(ir::element_count(reduce.extents), ir::element_count(shape),
                   "the size of the axis that it searches");
  const bool is_empty = ir::element_count(reduce.extents) == 0;
  if (!is_empty && !reduce.extents.empty()) return add(reduce, reduce.finish->type, shape);

  Formula total = finds_index(reduce.reducer) ? ir::size(0) : reduce.term;
  if (is_empty) total = ir::constant(total_type, identity_of(reduce.reducer, total_type));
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
  const auto is_broadcast = [&](const Scaling& s) {
    return s.axis == ir::kNoAxis && rank(s.scale) + rank(s.zero_point) > 1;
  };
  if (const auto found = dequantized.find(value); found != dequantized.end() &&
                                                  found->second.scaling.block == 0 &&
                                                  !is_broadcast(found->second.scaling)) {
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
      const bool is_spread = (a.at(graph.typical) == 1) != (b.at(graph.typical) == 1);
      if (!a.as_symbol() && !b.as_symbol() && !is_read(a) && !is_read(b) && !is_spread) {
        require_equal(b, a, fmt::format("the size of axis {} of one of its inputs", axis));
        continue;
      }
      if (!result[axis].constant()) result[axis] = max(a, b) * min(min(a, b), 1);
      for (const Dim& size : {a, b}) require_one_or(size, result[axis], axis);
    }
  }
  return result;
}

void Builder::require_one_or(const Dim& size, const Dim& wanted, std::size_t axis) {
  if (size == wanted) return;
  const Dim is_one = min(size, 1) * 2 - min(size, 2);
  require_equal(size, wanted + is_one * (1 - wanted),
                fmt::format("the size of axis {} of one of its inputs", axis));
}

Formula Builder::spread(ValueId value, const Shape& to) {
  const Shape from = shape(value);
  const int skipped = static_cast<int>(to.size() - from.size());
  if (skipped < 0)
    throw SizeFault(fmt::format("{} cannot be broadcast to {}", text(from), text(to)));
  ir::Formulas position = ir::indices(static_cast<int>(from.size()), skipped);
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const Dim& wanted = to[axis + skipped];
    const bool must_be_equal =
        std::any_of(graph.requirements.begin(), graph.requirements.end(), [&](const auto& r) {
          return r.kind == Kind::Equal && is_in_force(r) &&
                 std::minmax(r.actual, r.wanted) == std::minmax(from[axis], wanted);
        });
    if (from[axis] == wanted || from[axis] == 1 || must_be_equal) continue;
    if (from[axis].constant() && wanted.constant()) {
      throw SizeFault(fmt::format("{} cannot be broadcast to {}", text(from), text(to)));
    }
    require_one_or(from[axis], wanted, axis + skipped);
    position[axis] = min(position[axis], ir::size(from[axis] - 1));
  }
  return graph.element(value, position);
}

}  // namespace convc
