// Whether a model is local along one of its open sizes, and how far each node then reaches. Streams
// and tiles both follow from this.
//
// A model is local if, away from the ends, moving its input by one period moves every tensor by a
// whole number of rows, and if what happens at one end does not depend on where the other is.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/graph/graph.h"

namespace convc {

// Output rows a to b read the rows (a * scale + low) / divisor to (b * scale + high) / divisor.
struct RowRule {
  int scale = 1, divisor = 1, low = 0, high = 0;

  [[nodiscard]] bool is_identity() const {
    return scale == 1 && divisor == 1 && low == 0 && high == 0;
  }
};

struct Locality {
  // A tensor whose size moves with the input's. Its elements along `axis` are its rows.
  struct Track {
    int axis = 0;
    std::int64_t per_period = 1;
    std::int64_t head = 0, tail = 0;  // rows at each end that have formulas of their own
  };
  struct Reach {
    RowRule rule;
    std::int64_t least = 1;  // rows that must exist before any is read, as under a reflecting pad
  };

  std::vector<int> symbols;  // which all have the same value
  std::int64_t period = 1;
  std::map<ir::ValueId, Track> tracks;
  std::map<std::pair<ir::ValueId, ir::ValueId>, Reach> reaches;  // by the result and what it reads
  // By the result: numbers that grow with the row of an endless input, such as a mean's divisor.
  std::map<ir::ValueId, std::set<ir::Formula>> counted;

  // In steps of the input. An output depends on the inputs from `back` before its place to `ahead`
  // after it. It is the same in any part of the input that has `before` and `after` more than that
  // place.
  std::int64_t back = 0, ahead = 0, before = 0, after = 0;

  [[nodiscard]] ir::Symbols with_length(ir::Symbols others, std::int64_t length) const;
};

// Throws InputError, naming the first node that is not local. An endless input's start must not
// depend on its length at all.
Locality locality_of(const ir::Graph& graph, const std::vector<int>& symbols, bool is_endless);

// Puts the formulas of tensors that read nothing, such as a resize's places and weights, into their
// readers. Locality is judged on the result.
void inline_tables(ir::Graph& graph);

// Has those numbers read their row from a loop that counts, since a stream's own rows wrap around.
void count_rows(const Locality& locality, ir::Graph& graph);

// A Reshape or a Concat as a Map, and any other node as it is.
ir::Node without_views(const ir::Graph& graph, ir::Node node);

}  // namespace convc
