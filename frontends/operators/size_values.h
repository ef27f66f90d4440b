// Arithmetic on numbers that follow from the inputs' sizes alone. It gives what the same operations
// give for fixed sizes: integers wrap around, and floats are rounded.
#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"

namespace convc {

// `under` is positive.
struct Ratio {
  ir::Dim over;
  ir::Dim under = 1;
};

struct SizeValue {
  // An integer or a boolean itself; of a float, its bits as Dim::real() takes them.
  ir::Dim exact;
  // Of a float, what it would be if nothing were rounded.
  std::optional<Ratio> ratio{};
  // The planner needs plain Dims, such as 2 * width, to see that sizes agree or repeat. So a wrap
  // or a rounding that no ordinary size meets is left out, and these say where that is right.
  std::vector<ir::Requirement> assumptions{};

  static SizeValue of(DType type, Number number);
};
using SizeValues = std::vector<SizeValue>;

// The result of a part that is no leaf or load. Empty if no Dim can express it.
std::optional<SizeValue> calculate_size(ir::Formula part, const SizeValues& arguments,
                                        const ir::Symbols& typical);

}  // namespace convc
