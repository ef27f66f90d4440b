// What the attributes of a Conv, ConvTranspose or QLinearConv node say, in any number of
// dimensions.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/layer/problem.h"

namespace onnx {
class NodeProto;
}

namespace convc {

// These throw InputError for a malformed node. `weights` are the sizes of its weights.

// An F32 Problem with only its op, channels, groups and weights layout set.
Problem read_channels(const onnx::NodeProto& node, Op op, const std::vector<int>& weights);

// What output_shape asks of an axis whose size comes at run time. No padding can say that, so the
// Axis is left with all the results that it can have, of which the last `spare` hold only the bias.
struct Crop {
  int axis = 0;  // among the spatial ones
  int size = 0, spare = 0;
  bool keeps_odd_first = false;  // the odd element goes from the end
};

// Completes one Axis for each spatial axis, whose `size` and `dynamic` are set already.
void read_windows(const onnx::NodeProto& node, Op op, const std::vector<int>& weights,
                  std::vector<Axis>& axes, std::vector<Crop>* crops = nullptr);

int checked_int(std::int64_t value, std::int64_t lowest, const std::string& what);

}  // namespace convc
