// Convolutions and matrix products. A product by a constant matrix is a 1x1 convolution.
#include <fmt/format.h>

#include <climits>

#include "compiler/onnx/convolution_attributes.h"
#include "compiler/onnx/operator.h"
#include "core/layer/spec.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

Axis sized_axis(const Builder& b, const Dim& extent) {
  Axis axis;
  axis.size = static_cast<int>(std::min<std::int64_t>(extent.at(b.graph.typical), INT_MAX));
  axis.dynamic = !extent.constant();
  return axis;
}

Dim output_extent(const Problem& problem, const Axis& axis, const Dim& input) {
  if (problem.op == Op::ConvTranspose)
    return (input - axis.size) * axis.stride + problem.output_size(axis);
  if (axis.padding != Padding::Explicit) return divide_up(input, axis.stride);
  return (input + axis.pad_begin + axis.pad_end - axis.span()) / axis.stride + 1;
}

// The Problem has its channels and axes, and gets its batch here.
ValueId add_layer(Builder& b, Problem problem, ValueId input, const ImageAxes& axes,
                  ValueId weights, ValueId bias) {
  for (const ValueId operand : {input, weights, bias}) {
    if (operand == kNoValue || b.type(operand) == DType::F32) continue;
    throw InputError(
        fmt::format("--whole computes in f32, and this is {}", name_of(b.type(operand))));
  }
  const auto extent = [&](ImageAxis axis) { return image_size(b.graph.values[input], axes, axis); };
  b.require_equal(extent(kChannels), problem.in_channels, "the number of its input's channels");
  Shape shape = b.shape(input);
  shape[axes[kChannels]] = problem.out_channels;
  for (const auto& [axis, window] :
       {std::pair{kRows, problem.height}, std::pair{kColumns, problem.width}}) {
    if (axes[axis] == kNoAxis) continue;
    shape[axes[axis]] = output_extent(problem, window, extent(axis));
    b.require_positive(shape[axes[axis]],
                       fmt::format("the size of its result's axis {}", axes[axis]));
  }
  const Axis items = sized_axis(b, extent(kItems));
  problem.name = "layer";
  problem.batch = items.size;
  problem.dynamic_batch = items.dynamic;
  if (bias != kNoValue) bias = b.reshape(bias, {problem.out_channels});
  problem.bias = bias != kNoValue && b.constant(bias) != nullptr;
  validate(problem);
  const ValueId sum = b.add(Convolution{problem, input, weights, problem.bias ? bias : kNoValue,
                                        axes, axes, total(DType::F32)},
                            DType::F32, shape);
  if (problem.bias || bias == kNoValue) return sum;
  return b.map(shape, b.graph.element(sum) + b.graph.element(bias, {index(axes[kChannels])}));
}

// A sum of 2D layers, one for each tap along the depth, which joins the batch.
ValueId convolve_volume(const Operator& op, const Problem& problem, const Axis& depth,
                        ValueId bias) {
  Builder& b = op.builder;
  const Shape in = op.shape(0);
  const Shape filter = op.shape(1);
  const Dim planes = output_extent(problem, depth, in[2]);
  b.require_positive(planes, "the size of its result's axis 2");
  Formula before = size(depth.pad_begin);
  if (depth.padding != Padding::Explicit) {
    const Dim both = max((planes - 1) * depth.stride + depth.span() - in[2], 0);
    before = size(depth.padding == Padding::Same ? both / 2 : both - both / 2);
  }
  ValueId sum = kNoValue;
  for (int tap = 0; tap < depth.kernel; ++tap) {
    Formula plane = index(1) * depth.stride + tap * depth.dilation - before;
    if (problem.op == Op::ConvTranspose) {
      const Formula spread = index(1) + before - tap * depth.dilation;
      plane = select(less(floor_mod(spread, depth.stride), 1), floor_div(spread, depth.stride), -1);
    }
    const ValueId stack =
        b.map({in[0], planes, in[1], in[3], in[4]},
              load_or(op.input(0), op.type(0), {index(0), index(2), plane, index(3), index(4)},
                      constant(op.type(0), 0)));
    const ValueId weights =
        b.map({filter[0], filter[1], filter[3], filter[4]},
              op.element(1, {index(0), index(1), size(tap), index(2), index(3)}));
    const ValueId part =
        add_layer(b, problem, b.reshape(stack, {in[0] * planes, in[1], in[3], in[4]}), {1, 3, 2, 0},
                  weights, tap == 0 ? bias : kNoValue);
    sum = tap == 0 ? part : b.map(b.shape(part), b.graph.element(part) + b.graph.element(sum));
  }
  const Shape out = b.shape(sum);
  return b.transpose(b.reshape(sum, {in[0], planes, out[1], out[2], out[3]}), {0, 2, 1, 3, 4});
}

Results convolve(const Operator& op, Op kind) {
  Builder& b = op.builder;
  const int rank = op.rank(1);
  if (rank < 3 || rank > 5 || op.rank(0) != rank) {
    throw InputError(fmt::format(
        "its input has {} axes and its weights {}, but both need 3, 4 or 5", op.rank(0), rank));
  }
  std::vector<int> filter;
  for (const Dim& extent : op.shape(1)) {
    if (extent.constant().value_or(0) < 1) {
      throw InputError(
          fmt::format("its weights have the sizes {}, but need fixed ones", b.text(op.shape(1))));
    }
    filter.push_back(static_cast<int>(*extent.constant()));
  }
  Problem problem = read_channels(op.node, kind, filter);
  std::vector<Axis> axes;
  for (int axis = 2; axis < rank; ++axis) axes.push_back(sized_axis(b, op.shape(0)[axis]));
  read_windows(op.node, kind, filter, axes);
  problem.width = axes.back();
  if (rank > 3) problem.height = axes[rank - 4];
  const ValueId bias = op.has_input(2) ? op.input(2) : kNoValue;
  if (rank == 5) return {convolve_volume(op, problem, axes[0], bias)};
  return {add_layer(b, problem, op.input(0), {1, rank - 1, rank == 4 ? 2 : kNoAxis, 0}, op.input(1),
                    bias)};
}

// `rows` has from 1 to 4 axes, of which the last is summed over.
ValueId multiply_by_constant(Builder& b, ValueId rows, ValueId matrix, bool transposed) {
  const std::vector<std::int64_t> sizes = b.constant(matrix)->sizes;
  Problem problem;
  problem.weights_layout = transposed ? WeightsLayout::OIHW : WeightsLayout::HWIO;
  problem.in_channels = static_cast<int>(sizes[transposed ? 1 : 0]);
  problem.out_channels = static_cast<int>(sizes[transposed ? 0 : 1]);
  ImageAxes axes{};
  for (int i = 0; i < 4; ++i) axes[i] = std::max(b.rank(rows) - 1 - i, kNoAxis);
  problem.width = sized_axis(b, image_size(b.graph.values[rows], axes, kColumns));
  problem.height = sized_axis(b, image_size(b.graph.values[rows], axes, kRows));
  return add_layer(b, problem, rows, axes, matrix, kNoValue);
}

bool is_weight_matrix(const Builder& b, ValueId left, ValueId right) {
  const Array* matrix = b.constant(right);
  return matrix != nullptr && matrix->sizes.size() == 2 && matrix->dtype == DType::F32 &&
         matrix->count() > 0 && element_count(b.shape(left)) != 0;
}

ValueId multiply(Builder& b, ValueId left, ValueId right) {
  Shape a = b.shape(left);
  Shape c = b.shape(right);
  if (a.empty() || c.empty()) throw InputError("it cannot multiply scalars");
  if (is_weight_matrix(b, left, right)) {
    if (a.size() <= 4) return multiply_by_constant(b, left, right, false);
    const Dim depth = std::exchange(a.back(), 1);
    const ValueId flat =
        multiply_by_constant(b, b.reshape(left, {element_count(a), depth}), right, false);
    a.back() = c[1];
    return b.reshape(flat, a);
  }
  // A vector is a row on the left and a column on the right, and that axis goes again afterwards.
  const bool is_row = a.size() == 1;
  const bool is_column = c.size() == 1;
  if (is_row) a.insert(a.begin(), 1);
  if (is_column) c.emplace_back(1);
  b.require_equal(a.back(), c.end()[-2], "the length of its first input's rows");
  Shape shape = b.broadcast({{a.begin(), a.end() - 2}, {c.begin(), c.end() - 2}});
  const int batch = static_cast<int>(shape.size());
  const auto operand = [&](ValueId value, const Shape& own, int row, int column) {
    Shape spread = shape;
    spread.insert(spread.end(), own.end() - 2, own.end());
    Formulas position = indices(batch);
    position.insert(position.end(), {index(batch + row), index(batch + column)});
    return at(b.spread(b.reshape(value, own), spread), position);
  };
  const Formula first = operand(left, a, 0, 2);
  const Formula term = first * operand(right, c, 2, 1);
  shape.insert(shape.end(), {a.end()[-2], c.back()});
  const ValueId product = b.reduce(shape, {Reducer::Sum, {a.back()}, term, {}});
  if (is_row) shape.erase(shape.end() - 2);
  if (is_column) shape.pop_back();
  return b.reshape(product, shape);
}

Results gemm(const Operator& op) {
  Builder& b = op.builder;
  if (op.rank(0) != 2 || op.rank(1) != 2) throw InputError("its first two inputs must be matrices");
  const ValueId left =
      op.integer("transA", 0) != 0 ? b.transpose(op.input(0), {1, 0}) : op.input(0);
  const bool transposed = op.integer("transB", 0) != 0;
  const ValueId product =
      is_weight_matrix(b, left, op.input(1))
          ? multiply_by_constant(b, left, op.input(1), transposed)
          : multiply(b, left, transposed ? b.transpose(op.input(1), {1, 0}) : op.input(1));
  Formula result = b.graph.element(product) * op.real("alpha", 1);
  if (op.has_input(2) && op.real("beta", 1) != 0)
    result = result + b.spread(op.input(2), b.shape(product)) * op.real("beta", 1);
  return {b.map(b.shape(product), result)};
}

}  // namespace

Operators product_operators() {
  return {
      {"Conv", [](const Operator& op) { return convolve(op, Op::Conv); }},
      {"ConvTranspose", [](const Operator& op) { return convolve(op, Op::ConvTranspose); }},
      {"Gemm", gemm},
      {"MatMul",
       [](const Operator& op) { return Results{multiply(op.builder, op.input(0), op.input(1))}; }},
  };
}

}  // namespace convc
