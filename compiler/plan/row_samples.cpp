#include "compiler/plan/row_samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/reference/interpreter.h"
#include "core/support/error.h"

namespace convc {
namespace {

constexpr std::int64_t kMostSamples = 1 << 24;
constexpr std::int64_t kEnoughOfAnAxis = 64;
// A resize's weights come from the fraction of a place, and so repeat only up to its rounding.
constexpr double kErrorOfFractions = 0.01;

}  // namespace

bool Samples::equals(std::int64_t row, const Samples& other, std::int64_t other_row,
                     std::int64_t more) const {
  for (std::int64_t i = 0; i < each; ++i) {
    const double moved = values.get(row * each + i) + static_cast<double>(more),
                 theirs = other.values.get(other_row * each + i);
    if (theirs != moved && !(std::abs(theirs - moved) < tolerance)) return false;
  }
  return true;
}

Samples sample_rows(const ir::Graph& graph, const ir::Node& node, ir::Formula formula, int own_axis,
                    const ir::Symbols& symbols) {
  ir::Shape extents = graph.values[node.output].shape;
  const auto rank = static_cast<int>(extents.size());
  if (const auto* reduce = node.as<ir::Reduce>())
    extents.insert(extents.end(), reduce->extents.begin(), reduce->extents.end());
  const std::int64_t rows = extents[own_axis].at(symbols);
  ir::Formulas position(extents.size(), ir::index(0));
  ir::Shape shape = {rows};
  double tolerance = 0;
  for (const ir::Formula& part : ir::parts_of({formula})) {
    if (part.is(ir::Operation::Floor)) tolerance = kErrorOfFractions;
    if (!part.is(ir::Operation::Index) || part->subject == own_axis) continue;
    position[part->subject] = ir::index(static_cast<int>(shape.size()));
    shape.emplace_back(std::min(extents[part->subject].at(symbols),
                                part->subject < rank ? kEnoughOfAnAxis : kMostSamples));
  }
  const std::int64_t count = ir::element_count(shape).at({});
  if (count > kMostSamples)
    throw InputError(fmt::format("node {:?} reaches too far", node.origins.front()));
  ir::Graph table;
  const ir::Node entry{
      ir::Map{ir::at(formula, position)}, table.add_value({"", formula->type, shape}), {}};
  return {evaluate(table, entry, symbols, {}), rows, count / rows, tolerance};
}

}  // namespace convc
