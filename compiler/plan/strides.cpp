#include "compiler/plan/strides.h"

#include <algorithm>
#include <numeric>

namespace convc {

using ir::Dim;
using ir::Shape;

AxisOrder row_major(int rank) {
  AxisOrder order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

AxisOrder order_of(const Shape& strides, const ir::Symbols& typical) {
  std::vector<std::int64_t> steps = ir::sizes_at(strides, typical);
  for (std::int64_t& step : steps) step = step == 0 ? INT64_MAX : std::abs(step);
  AxisOrder order = row_major(static_cast<int>(strides.size()));
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return steps[a] < steps[b]; });
  return order;
}

Location dense(int buffer, const Shape& shape, const AxisOrder& order) {
  Location placement{buffer, 0, Shape(shape.size())};
  Dim stride = 1;
  for (const int axis : order) {
    if (shape[axis] != 1) placement.strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return placement;
}

Location view_of(const Location& source, ir::Formula view, const Shape& shape) {
  Location placement{source.buffer, source.offset, Shape(shape.size())};
  for (std::size_t axis = 0; axis < source.strides.size(); ++axis) {
    const ir::Affine position = ir::as_affine(view->arguments[axis]).value();
    placement.offset = placement.offset + position.offset * source.strides[axis];
    for (const auto& [along, step] : position.steps) {
      if (shape[along] != 1)
        placement.strides[along] = placement.strides[along] + source.strides[axis] * step;
    }
  }
  return placement;
}

// Both shapes are cut into runs of axes with equally many elements. Each run of the source must be
// one even stretch of memory.
std::optional<Location> reshaped(const Location& source, const Shape& from, const Shape& to,
                                 const ir::Symbols& typical) {
  Location placement{source.buffer, source.offset, Shape(to.size())};
  int next = static_cast<int>(from.size()) - 1;
  Dim held = 1;   // elements of the source's run
  Dim taken = 1;  // of those, by the result's axes so far
  Dim unit;       // the run's stride
  const auto extend_run = [&] {
    while (next >= 0 && from[next] == 1) --next;
    if (next < 0 || (held != 1 && source.strides[next] != unit * held)) return false;
    if (held == 1) unit = source.strides[next];
    held = held * from[next--];
    return true;
  };
  for (std::size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    if (held == taken) held = taken = 1;
    if (held == 1 && !extend_run()) return std::nullopt;
    placement.strides[axis] = unit * taken;
    taken = taken * to[axis];
    while (held.at(typical) < taken.at(typical)) {
      if (!extend_run()) return std::nullopt;
    }
  }
  // Sizes that agree only at run time leave the last run open, and it must then cover the rest.
  while (std::any_of(from.begin(), from.begin() + next + 1,
                     [](const Dim& size) { return size != 1; })) {
    if (!extend_run()) return std::nullopt;
  }
  return placement;
}

}  // namespace convc
