// Short tensors whose elements follow from the inputs' sizes alone, such as what Shape gives and
// what exporters compute from that. They are worked out by running nodes on Dims.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "frontends/operators/size_values.h"

namespace convc {

constexpr std::int64_t kLongestSizeList = 64;

// The node's elements, where `known` has those of all its inputs and Dims can express its
// arithmetic.
std::optional<SizeValues> fold_sizes(
    const ir::Graph& graph, const ir::Node& node,
    const std::function<std::optional<SizeValues>(ir::ValueId)>& known);

}  // namespace convc
