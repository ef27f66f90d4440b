// Operators that pick elements by indices in the data.
#include <algorithm>

#include "core/graph/arithmetic.h"
#include "core/support/error.h"
#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

// The size of an axis that any of these indices is sure to fit.
Number size_for(const Builder& b, ValueId indices) {
  if (const Array* given = b.constant(indices)) {
    Number needed = 0;
    for (std::int64_t i = 0; i < given->count(); ++i)
      needed = std::max({needed, given->number(i) + 1, -given->number(i)});
    return needed;
  }
  const std::optional<Node> node = b.producer(indices);
  const Number of_type = greatest_of(b.type(indices)) + 1;
  if (const auto* reshape = node ? node->as<Reshape>() : nullptr)
    return size_for(b, reshape->input);
  const auto* map = node ? node->as<Map>() : nullptr;
  if (map == nullptr) return of_type;
  const Formula source =
      map->formula.is(Operation::Cast) ? map->formula->arguments[0] : map->formula;
  const bool keeps_values =
      !is_floating(source->type) &&
      (source == map->formula || size_of(source->type) < size_of(map->formula->type));
  return source.is(Operation::Load) && keeps_values ? size_for(b, source->subject) : of_type;
}

Results gather(const Operator& op) {
  const int axis = axis_within(op.integer("axis", 0), op.rank(0));
  const Dim whole = op.shape(0)[axis];
  const ValueId checked = checked_indices(op, op.input(1), whole);
  const Formula chosen =
      index_within(op.builder.graph.element(checked, indices(op.rank(1), axis)), whole);
  Shape shape = op.shape(0);
  const Shape picked = op.shape(1);
  shape.insert(shape.erase(shape.begin() + axis), picked.begin(), picked.end());
  Formulas position;
  for (int i = 0; i < op.rank(0); ++i)
    position.push_back(i == axis ? chosen : index(i < axis ? i : i + op.rank(1) - 1));
  return {op.builder.map(shape, op.element(0, position))};
}

}  // namespace

// Indices that follow from constants and sizes are checked with the sizes, and others as they come.
ValueId checked_indices(const Operator& op, ValueId indices, const Dim& whole) {
  constexpr const char* kAxis = "the size of the axis that it indexes";
  Builder& b = op.builder;
  if (is_floating(b.type(indices)) || b.type(indices) == DType::Bool)
    throw InputError("its indices are not integers");
  b.require_source(whole, element_count(b.shape(indices)), kAxis);
  const auto needed = static_cast<std::int64_t>(std::min<Number>(size_for(b, indices), 0x1p62));
  if (b.constant(indices) != nullptr || whole.lowest() >= static_cast<double>(needed)) {
    b.require(whole, Requirement::Kind::AtLeast, needed, kAxis);
    return indices;
  }
  if (const std::optional<SizeValues> known = b.known(indices)) {
    for (const SizeValue& element : *known) {
      const Dim index = b.as_size(element);
      b.require(whole, Requirement::Kind::AtLeast, max(index + 1, index * -1), kAxis);
    }
    return indices;
  }
  const ValueId copy =
      b.add(Map{cast(DType::S64, b.graph.element(indices))}, DType::S64, b.shape(indices));
  b.graph.values[copy].indexed = {whole, b.place()};
  return copy;
}

// A device goes on after a bad index, so the position is clamped too.
Formula index_within(Formula index, const Dim& whole) {
  index = cast(DType::S32, index);
  if (index.is(Operation::Constant)) return index->number < 0 ? index + size(whole) : index;
  return clamp(select(less(index, 0), index + size(whole), index), 0, size(whole - 1));
}

Operators indexing_operators() {
  return {{"Gather", gather}};
}

}  // namespace convc
