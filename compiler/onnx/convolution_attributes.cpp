#include "compiler/onnx/convolution_attributes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "compiler/onnx/graph.h"
#include "core/support/error.h"

namespace convc {
namespace {

std::vector<int> per_axis(const Node& node, const std::string& name, std::size_t count,
                          int lowest) {
  const std::vector<std::int64_t> given = ints_attribute(node, name);
  if (!given.empty() && given.size() != count) {
    throw InputError(
        fmt::format("{} is [{}], but must have {} values", name, fmt::join(given, ", "), count));
  }
  std::vector<int> values(count, lowest);
  for (std::size_t i = 0; i < given.size(); ++i) values[i] = checked_int(given[i], lowest, name);
  return values;
}

Padding auto_pad_of(const Node& node, bool& is_valid) {
  const auto* attribute = find_attribute(node, "auto_pad");
  const std::string value = attribute != nullptr ? attribute->s() : "";
  is_valid = value == "VALID";
  if (value == "SAME_UPPER") return Padding::Same;
  if (value == "SAME_LOWER") return Padding::SameLower;
  if (is_valid || value.empty() || value == "NOTSET") return Padding::Explicit;
  throw InputError(fmt::format("auto_pad has the unknown value \"{}\"", value));
}

// ONNX crops the odd element at the beginning unless auto_pad is SAME_UPPER.
void crop_to(std::int64_t output_size, const Problem& problem, Padding padding, Axis& axis) {
  if (axis.dynamic)
    throw InputError("as a kernel, output_shape needs an input whose sizes are fixed");
  axis.pad_begin = axis.pad_end = 0;
  const std::int64_t excess =
      problem.output_size(axis) - checked_int(output_size, 1, "output_shape");
  if (excess < 0) {
    axis.output_padding =
        checked_int(axis.output_padding - excess, 0, "the padding of output_shape");
    return;
  }
  const int total = checked_int(excess, 0, "the padding of output_shape");
  axis.pad_begin = padding == Padding::Same ? total / 2 : total - total / 2;
  axis.pad_end = total - axis.pad_begin;
}

}  // namespace

int checked_int(std::int64_t value, std::int64_t lowest, const std::string& what) {
  if (value < lowest || value > std::numeric_limits<int>::max()) {
    throw InputError(fmt::format("{} is {}, outside {} to 2^31 - 1", what, value, lowest));
  }
  return static_cast<int>(value);
}

Problem read_channels(const Node& node, Op op, const std::vector<int>& weights) {
  Problem problem;
  problem.op = op;
  problem.weights_layout = op == Op::Conv ? WeightsLayout::OIHW : WeightsLayout::IOHW;
  problem.groups = checked_int(int_attribute(node, "group", 1), 1, "group");
  const int all_groups =
      checked_int(std::int64_t{weights[1]} * problem.groups, 1, "the number of channels");
  problem.in_channels = op == Op::Conv ? all_groups : weights[0];
  problem.out_channels = op == Op::Conv ? weights[0] : all_groups;
  if (weights[0] % problem.groups == 0) return problem;
  throw InputError(fmt::format("weights of sizes [{}] cannot be divided among {} groups",
                               fmt::join(weights, ", "), problem.groups));
}

void read_windows(const Node& node, Op op, const std::vector<int>& weights, std::vector<Axis>& axes,
                  std::vector<Crop>* crops) {
  Problem problem;
  problem.op = op;
  const std::size_t count = weights.size() - 2;
  const std::vector<int> strides = per_axis(node, "strides", count, 1);
  const std::vector<int> dilations = per_axis(node, "dilations", count, 1);
  const std::vector<int> pads = per_axis(node, "pads", 2 * count, 0);
  const std::vector<int> output_padding = per_axis(node, "output_padding", count, 0);
  const std::vector<std::int64_t> kernel = ints_attribute(node, "kernel_shape");
  if (!kernel.empty() &&
      !std::equal(kernel.begin(), kernel.end(), weights.begin() + 2, weights.end())) {
    throw InputError(fmt::format("kernel_shape is [{}], but its weights have the sizes [{}]",
                                 fmt::join(kernel, ", "), fmt::join(weights, ", ")));
  }
  // Some exporters include the batch and the channels.
  std::vector<std::int64_t> output_shape = ints_attribute(node, "output_shape");
  if (output_shape.size() == count + 2) {
    output_shape.erase(output_shape.begin(), output_shape.begin() + 2);
  }
  if (!output_shape.empty() && (output_shape.size() != count || problem.op == Op::Conv)) {
    throw InputError(fmt::format("output_shape [{}] does not fit", fmt::join(output_shape, ", ")));
  }
  bool is_valid = false;
  const Padding padding = auto_pad_of(node, is_valid);

  for (std::size_t i = 0; i < count; ++i) {
    Axis& axis = axes[i];
    axis.kernel = weights[i + 2];
    axis.stride = strides[i];
    axis.dilation = dilations[i];
    axis.output_padding = output_padding[i];
    checked_int(std::int64_t{axis.dilation} * (axis.kernel - 1) + 1 + axis.output_padding, 1,
                "the kernel's span");
    if (!output_shape.empty() && axis.dynamic && crops != nullptr) {
      const int spare = std::max(std::max(axis.stride, axis.dilation) - 1 - axis.output_padding, 0);
      crops->push_back({static_cast<int>(i), checked_int(output_shape[i], 1, "output_shape"), spare,
                        padding == Padding::Same});
      axis.output_padding += spare;
    } else if (!output_shape.empty()) {
      crop_to(output_shape[i], problem, padding, axis);
    } else if (padding != Padding::Explicit) {
      apply_same_padding(problem.op, padding, axis);
    } else if (!is_valid) {
      axis.pad_begin = pads[i];
      axis.pad_end = pads[i + count];
    }
  }
}

}  // namespace convc
