#include "compiler/onnx/constants.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/onnx/tensors.h"

namespace convc {
namespace {

using Ints = std::vector<std::int64_t>;

// Exporters' chains are a few nodes long. The limit keeps a damaged file off the stack's end.
constexpr int kLongestChain = 32;

bool is_float(DType dtype) {
  return dtype == DType::F32 || dtype == DType::F16;
}

Ints to_ints(const Array* array) {
  Ints values;
  if (array == nullptr || array->dtype != DType::S32) return values;
  for (std::int64_t i = 0; i < array->count(); ++i) {
    values.push_back(static_cast<std::int64_t>(array->get(i)));
  }
  return values;
}

// In double, which cannot overflow.
double product_of(const Ints& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<>());
}

Ints reshaped(const Ints& sizes, Ints wanted) {
  for (std::size_t i = 0; i < std::min(wanted.size(), sizes.size()); ++i) {
    if (wanted[i] == 0) wanted[i] = sizes[i];
  }
  const auto inferred = std::find(wanted.begin(), wanted.end(), -1);
  if (inferred != wanted.end() && product_of(wanted) != 0) {
    *inferred = static_cast<std::int64_t>(product_of(sizes) / -product_of(wanted));
  }
  return wanted;
}

// Whether `axes`, which may count from the end, names this axis.
bool names_axis(const Ints& axes, std::int64_t axis, std::int64_t rank) {
  return std::any_of(axes.begin(), axes.end(),
                     [&](std::int64_t named) { return named == axis || named == axis - rank; });
}

Ints unsqueezed(const Ints& sizes, const Ints& axes) {
  const auto rank = static_cast<std::int64_t>(sizes.size() + axes.size());
  Ints result;
  std::size_t next = 0;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    result.push_back(names_axis(axes, axis, rank) || next == sizes.size() ? 1 : sizes[next++]);
  }
  return result;
}

Ints squeezed(const Ints& sizes, const Ints& axes) {
  const auto rank = static_cast<std::int64_t>(sizes.size());
  Ints result;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    if (axes.empty() ? sizes[axis] != 1 : !names_axis(axes, axis, rank)) {
      result.push_back(sizes[axis]);
    }
  }
  return result;
}

std::optional<Array> transpose(const Node& node, const Array& data) {
  std::vector<int> axes(data.sizes.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  const Ints order = ints_attribute(node, "perm");
  if (order.empty()) return data.transposed(axes);
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) return {};
  return data.transposed({order.begin(), order.end()});
}

std::optional<Array> cast(const Node& node, const Array& data) {
  const auto to = kernel_dtype(static_cast<int>(int_attribute(node, "to", 0)));
  // ONNX truncates a float to an integer, where Array rounds.
  if (!to || (is_float(data.dtype) && !is_float(*to))) return {};
  return data.converted(*to);
}

// PyTorch writes zero points this way, one for each channel at most.
std::optional<Array> fill(const Node& node, const Array& shape, const Graph& graph) {
  constexpr double kLargest = 1 << 20;
  const auto* attribute = find_attribute(node, "value");
  const std::optional<Array> value =
      attribute != nullptr ? to_array(attribute->t(), graph.path()) : Array::zeros(DType::F32, {1});
  const Ints sizes = to_ints(&shape);
  if (!value || value->count() != 1 || product_of(sizes) > kLargest ||
      std::any_of(sizes.begin(), sizes.end(), [](std::int64_t size) { return size < 1; })) {
    return {};
  }
  Array result = Array::zeros(value->dtype, sizes);
  for (std::int64_t i = 0; i < result.count(); ++i) result.set(i, value->get(0));
  return result;
}

}  // namespace

const Array* ConstantFolder::find(const std::string& tensor) {
  auto found = values_.find(tensor);
  if (found == values_.end()) {
    std::optional<Array> value;
    if (const auto* stored = graph_.stored(tensor)) {
      value = to_array(*stored, graph_.path());
    } else if (const Node* node = graph_.producer(tensor); node && depth_ < kLongestChain) {
      ++depth_;
      value = evaluate(*node);
      --depth_;
    }
    found = values_.emplace(tensor, std::move(value)).first;
  }
  const std::optional<Array>& value = found->second;
  return value ? &*value : nullptr;
}

std::optional<double> ConstantFolder::scalar(const std::string& tensor) {
  const Array* value = find(tensor);
  if (value == nullptr || value->count() != 1) return {};
  return value->get(0);
}

std::optional<Array> ConstantFolder::evaluate(const Node& node) {
  const auto is = [&](const char* op) {
    return is_op(&node, op) && find(input_of(node, 0)) != nullptr;
  };
  const auto data = [&]() -> const Array& { return *find(node.input(0)); };
  if (is("Identity")) return data();
  if (is("Cast")) return cast(node, data());
  if (is("Transpose")) return transpose(node, data());
  if (is("ConstantOfShape")) return fill(node, data(), graph_);
  if (is("Reshape") || is("Squeeze") || is("Unsqueeze")) return reshape(node, data());
  if (is("QuantizeLinear") || is("DequantizeLinear")) return convert_quantized(node, data());
  return {};
}

std::optional<Array> ConstantFolder::reshape(const Node& node, const Array& data) {
  const std::string operand = input_of(node, 1);
  if (!operand.empty() && find(operand) == nullptr) return {};
  const Ints values = operand.empty() ? ints_attribute(node, "axes") : to_ints(find(operand));
  const auto new_sizes = is_op(&node, "Squeeze") ? squeezed : unsqueezed;
  const Ints sizes =
      is_op(&node, "Reshape") ? reshaped(data.sizes, values) : new_sizes(data.sizes, values);
  if (product_of(sizes) != product_of(data.sizes) ||
      std::any_of(sizes.begin(), sizes.end(), [](std::int64_t size) { return size < 1; })) {
    return {};
  }
  return Array{data.dtype, sizes, data.bytes};
}

std::optional<Array> ConstantFolder::convert_quantized(const Node& node, const Array& data) {
  const Array* scales = find(input_of(node, 1));
  const Array* zero_points = find(input_of(node, 2));
  if (scales == nullptr || int_attribute(node, "block_size", 0) != 0) return {};
  if (zero_points != nullptr ? zero_points->count() != scales->count()
                             : !input_of(node, 2).empty()) {
    return {};
  }

  // Consecutive elements that share a scale.
  std::int64_t run = data.count();
  if (scales->count() != 1) {
    const auto rank = static_cast<std::int64_t>(data.sizes.size());
    std::int64_t axis = int_attribute(node, "axis", 1);
    if (axis < 0) axis += rank;
    if (axis < 0 || axis >= rank || data.sizes[axis] != scales->count()) return {};
    run = static_cast<std::int64_t>(product_of({data.sizes.begin() + axis + 1, data.sizes.end()}));
  }

  const bool quantizes = is_op(&node, "QuantizeLinear");
  std::optional<DType> dtype = scales->dtype;
  if (quantizes) dtype = zero_points != nullptr ? zero_points->dtype : DType::U8;
  if (const std::int64_t named = int_attribute(node, "output_dtype", 0); named != 0) {
    dtype = kernel_dtype(static_cast<int>(named));
  }
  if (!dtype || (quantizes ? !is_quantized(*dtype) : !is_float(*dtype))) return {};

  Array result = Array::zeros(*dtype, data.sizes);
  for (std::int64_t i = 0; i < data.count(); ++i) {
    const std::int64_t channel = i / run % scales->count();
    const double scale = scales->get(channel);
    const double zero_point = zero_points != nullptr ? zero_points->get(channel) : 0;
    if (quantizes) {
      const double level = std::rint(static_cast<float>(data.get(i) / scale)) + zero_point;
      result.set(i, std::fmin(std::fmax(level, lowest_of(*dtype)), highest_of(*dtype)));
    } else {
      result.set(i, (data.get(i) - zero_point) * scale);
    }
  }
  return result;
}

}  // namespace convc
