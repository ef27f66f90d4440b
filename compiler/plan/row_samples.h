// The values of a formula that reads no tensor, at each row of a node's result.
#pragma once

#include "core/graph/graph.h"

namespace convc {

struct Samples {
  Array values;
  std::int64_t rows = 0, each = 0;  // a row has one for every value of the other indices
  double tolerance = 0;

  // Whether the other's row has this row's values, plus `more`.
  [[nodiscard]] bool equals(std::int64_t row, const Samples& other, std::int64_t other_row,
                            std::int64_t more) const;
};

// The rows are along `own_axis`. Throws InputError if there would be too many values.
Samples sample_rows(const ir::Graph& graph, const ir::Node& node, ir::Formula formula, int own_axis,
                    const ir::Symbols& symbols);

}  // namespace convc
