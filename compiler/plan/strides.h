// A tensor as an offset and strides into a buffer, and the views that can be taken of it.
#pragma once

#include <optional>
#include <vector>

#include "core/graph/formula.h"

namespace convc {

// In elements. The stride of an axis of size 1 is 0.
struct Location {
  int buffer = 0;
  ir::Dim offset;
  ir::Shape strides;

  bool operator==(const Location& other) const {
    return buffer == other.buffer && offset == other.offset && strides == other.strides;
  }
};

// Axes, from the one whose elements are neighbours outwards.
using AxisOrder = std::vector<int>;

AxisOrder row_major(int rank);
// Axes that have no stride come last.
AxisOrder order_of(const ir::Shape& strides, const ir::Symbols& typical);
Location dense(int buffer, const ir::Shape& shape, const AxisOrder& order);

// For a formula that ir::is_view(), over a result of this shape.
Location view_of(const Location& source, ir::Formula view, const ir::Shape& shape);

// Empty where the elements would have to move.
std::optional<Location> reshaped(const Location& source, const ir::Shape& from, const ir::Shape& to,
                                 const ir::Symbols& typical);

}  // namespace convc
