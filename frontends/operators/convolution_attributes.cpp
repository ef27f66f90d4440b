// What the attributes of a convolution say, in any number of dimensions.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "frontends/operators/convolutions.h"

namespace convc {
namespace {

// ONNX crops the odd element at the beginning unless auto_pad is SAME_UPPER.
void crop_to(int output_size, const Problem& problem, Padding padding, Axis& axis) {
  const std::int64_t excess = problem.output_size(axis) - output_size;
  if (excess < 0) {
    axis.output_padding =
        checked_int(axis.output_padding - excess, 0, "the padding of output_shape");
    return;
  }
  const int total = checked_int(excess, 0, "the padding of output_shape");
  axis.pad_begin = padding == Padding::Same ? total / 2 : total - total / 2;
  axis.pad_end = total - axis.pad_begin;
}

// `weights` are the sizes of its weights.
Problem read_channels(const Operator& op, Op kind, const std::vector<int>& weights) {
  Problem problem;
  problem.op = kind;
  problem.weights_layout = kind == Op::Conv ? WeightsLayout::OIHW : WeightsLayout::IOHW;
  problem.groups = checked_int(op.integer("group", 1), 1, "group");
  const int all_groups =
      checked_int(std::int64_t{weights[1]} * problem.groups, 1, "the number of channels");
  problem.in_channels = kind == Op::Conv ? all_groups : weights[0];
  problem.out_channels = kind == Op::Conv ? weights[0] : all_groups;
  if (weights[0] % problem.groups == 0) return problem;
  throw InputError(fmt::format("weights of sizes {} cannot be divided among {} groups", weights,
                               problem.groups));
}

void read_axes(const Operator& op, const std::vector<int>& weights, Windows& windows) {
  const std::size_t count = weights.size() - 2;
  const std::vector<int> strides = op.per_axis("strides", count, 1);
  const std::vector<int> dilations = op.per_axis("dilations", count, 1);
  const std::vector<int> pads = op.per_axis("pads", 2 * count, 0);
  const std::vector<int> output_padding = op.per_axis("output_padding", count, 0);
  const std::vector<std::int64_t> kernel = op.integers("kernel_shape");
  if (!kernel.empty() &&
      !std::equal(kernel.begin(), kernel.end(), weights.begin() + 2, weights.end())) {
    throw InputError(
        fmt::format("kernel_shape is {}, but its weights have the sizes {}", kernel, weights));
  }
  // Some exporters include the batch and the channels.
  std::vector<std::int64_t> output_shape = op.integers("output_shape");
  if (output_shape.size() == count + 2)
    output_shape.erase(output_shape.begin(), output_shape.begin() + 2);
  if (!output_shape.empty() && output_shape.size() != count)
    throw InputError(fmt::format("output_shape {} does not fit", output_shape));
  const std::string auto_pad = op.word("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const Padding padding = auto_pad == "SAME_UPPER"   ? Padding::Same
                          : auto_pad == "SAME_LOWER" ? Padding::SameLower
                                                     : Padding::Explicit;

  for (std::size_t i = 0; i < count; ++i) {
    Axis& axis = windows.axes.emplace_back(sized_axis(op.builder, op.shape(0)[i + 2]));
    axis.kernel = weights[i + 2];
    axis.stride = strides[i];
    axis.dilation = dilations[i];
    axis.output_padding = output_padding[i];
    checked_int(std::int64_t{axis.dilation} * (axis.kernel - 1) + 1 + axis.output_padding, 1,
                "the kernel's span");
    const int wanted = output_shape.empty() ? 0 : checked_int(output_shape[i], 1, "output_shape");
    if (wanted > 0 && axis.dynamic) {
      const int spare = std::max(std::max(axis.stride, axis.dilation) - 1 - axis.output_padding, 0);
      windows.crops.push_back({static_cast<int>(i), wanted, spare, padding == Padding::Same});
      axis.output_padding += spare;
    } else if (wanted > 0) {
      crop_to(wanted, windows.problem, padding, axis);
    } else if (padding != Padding::Explicit) {
      apply_same_padding(windows.problem.op, padding, axis);
    } else if (auto_pad != "VALID") {
      axis.pad_begin = pads[i];
      axis.pad_end = pads[i + count];
    }
  }
}

}  // namespace

Windows read_convolution(const Operator& op, Op kind) {
  const int rank = op.rank(1);
  if (rank < 3 || rank > 5 || op.rank(0) != rank) {
    throw SizeFault(fmt::format("its input has {} axes and its weights {}, but both need 3, 4 or 5",
                                op.rank(0), rank));
  }
  std::vector<int> filter;
  for (const ir::Dim& extent : op.shape(1)) {
    if (extent.constant().value_or(0) < 1) {
      throw InputError(fmt::format("its weights have the sizes {}, but need fixed ones",
                                   op.builder.text(op.shape(1))));
    }
    filter.push_back(checked_int(*extent.constant(), 1, "a size of its weights"));
  }
  Windows windows{
      read_channels(op, kind, filter), {}, {1, rank - 1, rank == 4 ? 2 : ir::kNoAxis, 0}};
  read_axes(op, filter, windows);
  windows.problem.width = windows.axes.back();
  if (rank > 3) windows.problem.height = windows.axes[rank - 4];
  return windows;
}

}  // namespace convc
