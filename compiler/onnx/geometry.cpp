#include "compiler/onnx/geometry.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/onnx/convolution_attributes.h"
#include "core/support/error.h"

namespace convc {
namespace {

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
    throw InputError(fmt::format(
        "{}D convolution is not supported as a kernel, only 1D and 2D; --whole takes 3D",
        dimensions));
  }
  std::vector<int> values;
  for (const Size& size : *sizes)
    values.push_back(checked_int(size.value, 1, "a size of its weights"));
  return values;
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
    return size.is_known() ? checked_int(size.value, 1, "a size of its input") : fallback;
  };

  Problem problem =
      read_channels(node, is_op(&node, "ConvTranspose") ? Op::ConvTranspose : Op::Conv, weights);
  problem.layout = Layout::NCHW;
  problem.bias = !bias_of(node).empty();
  problem.batch = size_at(0, 1);
  problem.dynamic_batch = !sizes[0].is_known();
  if (sizes[1].is_known() && sizes[1].value != problem.in_channels) {
    throw InputError(
        fmt::format("weights of sizes [{}] with group {} do not fit an input of {} channels",
                    fmt::join(weights, ", "), problem.groups, sizes[1].value));
  }

  std::vector<Axis> axes(weights.size() - 2);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    axes[i].dynamic = !sizes[i + 2].is_known();
    axes[i].size = size_at(i + 2, kTypicalSize);
  }
  read_windows(node, problem.op, weights, axes);
  for (Axis& axis : axes) {
    if (axis.dynamic && problem.output_size(axis) < 1) {
      axis.size = std::max({axis.span(), axis.pad_begin, axis.pad_end, kTypicalSize});
    }
  }
  problem.width = axes.back();
  if (axes.size() == 2) problem.height = axes.front();
  return problem;
}

}  // namespace convc
