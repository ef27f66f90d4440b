#include "compiler/onnx/geometry.h"

#include <algorithm>
#include <limits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/support/error.h"

namespace convc {
namespace {

int checked(std::int64_t value, std::int64_t lowest, const std::string& what) {
  if (value < lowest || value > std::numeric_limits<int>::max()) {
    throw InputError(fmt::format("{} is {}, outside {} to 2^31 - 1", what, value, lowest));
  }
  return static_cast<int>(value);
}

std::vector<int> weights_sizes_of(const Node& node, const Shapes& shapes) {
  const std::string name = weights_of(node);
  const std::optional<std::vector<Size>> sizes = shapes.of(name).sizes;
  if (!sizes || !std::all_of(sizes->begin(), sizes->end(), std::mem_fn(&Size::is_known))) {
    throw InputError(
        fmt::format("the sizes of its weights \"{0}\" are unknown; if they are an "
                    "input of the graph, give --constant {0}=FILE",
                    name));
  }
  const int dimensions = static_cast<int>(sizes->size()) - 2;
  if (dimensions < 1) {
    throw InputError(fmt::format("its weights \"{}\" have only {} axes", name, sizes->size()));
  }
  if (dimensions > 2) {
    throw InputError(fmt::format("{}D convolution is not supported, only 1D and 2D", dimensions));
  }
  std::vector<int> values;
  for (const Size& size : *sizes) values.push_back(checked(size.value, 1, "a size of its weights"));
  return values;
}

std::vector<int> per_axis(const Node& node, const std::string& name, std::size_t count,
                          int lowest) {
  const std::vector<std::int64_t> given = ints_attribute(node, name);
  if (!given.empty() && given.size() != count) {
    throw InputError(
        fmt::format("{} is [{}], but must have {} values", name, fmt::join(given, ", "), count));
  }
  std::vector<int> values(count, lowest);
  for (std::size_t i = 0; i < given.size(); ++i) values[i] = checked(given[i], lowest, name);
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
  if (axis.dynamic) throw InputError("output_shape needs an input whose sizes are fixed");
  axis.pad_begin = axis.pad_end = 0;
  const std::int64_t excess = problem.output_size(axis) - checked(output_size, 1, "output_shape");
  if (excess < 0) {
    axis.output_padding = checked(axis.output_padding - excess, 0, "the padding of output_shape");
    return;
  }
  const int total = checked(excess, 0, "the padding of output_shape");
  axis.pad_begin = padding == Padding::Same ? total / 2 : total - total / 2;
  axis.pad_end = total - axis.pad_begin;
}

void read_channels(const Node& node, const std::vector<int>& weights, const Size& channels,
                   Problem& problem) {
  problem.groups = checked(int_attribute(node, "group", 1), 1, "group");
  const int all_groups =
      checked(std::int64_t{weights[1]} * problem.groups, 1, "the number of channels");
  problem.in_channels = problem.op == Op::Conv ? all_groups : weights[0];
  problem.out_channels = problem.op == Op::Conv ? weights[0] : all_groups;
  if (weights[0] % problem.groups != 0 ||
      (channels.is_known() && channels.value != problem.in_channels)) {
    throw InputError(
        fmt::format("weights of sizes [{}] with group {} do not fit an input of {} channels",
                    fmt::join(weights, ", "), problem.groups,
                    channels.is_known() ? channels.value : std::int64_t{problem.in_channels}));
  }
}

}  // namespace

bool is_convolution(const Node& node) {
  return is_op(&node, "Conv") || is_op(&node, "ConvTranspose") || is_op(&node, "QLinearConv");
}

std::string weights_of(const Node& node) {
  return input_of(node, is_op(&node, "QLinearConv") ? 3 : 1);
}

std::string bias_of(const Node& node) {
  return input_of(node, is_op(&node, "QLinearConv") ? 8 : 2);
}

std::vector<Size> input_sizes_of(const Node& node, const Shapes& shapes) {
  const std::size_t rank = weights_sizes_of(node, shapes).size();
  const std::string name = input_of(node, 0);
  if (name.empty()) throw InputError("it has no input");
  std::vector<Size> sizes = shapes.of(name).sizes.value_or(std::vector<Size>());
  if (!sizes.empty() && sizes.size() != rank) {
    throw InputError(fmt::format("its input has {} axes and its weights {}", sizes.size(), rank));
  }
  while (sizes.size() < rank) sizes.push_back(unique_size(name, sizes.size()));
  return sizes;
}

Problem read_geometry(const Node& node, const Shapes& shapes, const Shapes& typical) {
  const std::vector<int> weights = weights_sizes_of(node, shapes);
  const std::vector<Size> sizes = input_sizes_of(node, shapes);
  const std::vector<Size> typical_sizes =
      typical.of(node.input(0)).sizes.value_or(std::vector<Size>());
  const auto size_at = [&](std::size_t index, int fallback) {
    const bool has_typical = !sizes[index].is_known() && typical_sizes.size() == sizes.size();
    const Size& size = has_typical ? typical_sizes[index] : sizes[index];
    return size.is_known() ? checked(size.value, 1, "a size of its input") : fallback;
  };

  Problem problem;
  problem.op = is_op(&node, "ConvTranspose") ? Op::ConvTranspose : Op::Conv;
  problem.layout = Layout::NCHW;
  problem.weights_layout = problem.op == Op::Conv ? WeightsLayout::OIHW : WeightsLayout::IOHW;
  problem.bias = !bias_of(node).empty();
  problem.batch = size_at(0, 1);
  problem.dynamic_batch = !sizes[0].is_known();
  read_channels(node, weights, sizes[1], problem);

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
    Axis& axis = i + 1 == count ? problem.width : problem.height;
    axis.kernel = weights[i + 2];
    axis.stride = strides[i];
    axis.dilation = dilations[i];
    axis.output_padding = output_padding[i];
    checked(std::int64_t{axis.dilation} * (axis.kernel - 1) + 1 + axis.output_padding, 1,
            "the kernel's span");
    axis.dynamic = !sizes[i + 2].is_known();
    axis.size = size_at(i + 2, kTypicalSize);
    if (!output_shape.empty()) {
      crop_to(output_shape[i], problem, padding, axis);
    } else if (padding != Padding::Explicit) {
      apply_same_padding(problem.op, padding, axis);
    } else if (!is_valid) {
      axis.pad_begin = pads[i];
      axis.pad_end = pads[i + count];
    }
    if (axis.dynamic && problem.output_size(axis) < 1) {
      axis.size = std::max({axis.span(), axis.pad_begin, axis.pad_end, kTypicalSize});
    }
  }
  return problem;
}

}  // namespace convc
