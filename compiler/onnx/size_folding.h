// Short tensors whose elements follow from the inputs' sizes alone, such as what Shape gives and
// what exporters compute from that. They are worked out by running nodes on Dims.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/graph/graph.h"

namespace convc {

// A float that was computed from sizes is held as an exact fraction. `under` is positive.
struct Ratio {
  ir::Dim over;
  ir::Dim under = 1;
};
using Ratios = std::vector<Ratio>;

constexpr std::int64_t kLongestSizeList = 64;

// For a float, the simplest fraction that rounds to it. Empty for infinity and NaN.
std::optional<Ratio> ratio_of(double number);

// The node's elements, where `known` has those of all its inputs and its arithmetic is rational.
std::optional<Ratios> fold_sizes(const ir::Graph& graph, const ir::Node& node,
                                 const std::function<std::optional<Ratios>(ir::ValueId)>& known);

}  // namespace convc
