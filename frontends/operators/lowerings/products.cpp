// Convolutions and matrix products. A product by a constant matrix is a 1x1 convolution.
#include <fmt/format.h>

#include <climits>
#include <cmath>

#include "frontends/operators/convolutions.h"
#include "frontends/operators/quantized_values.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

// A sum of 2D layers, one for each tap along the depth, which joins the batch.
ValueId convolve_volume(const Operator& op, const Problem& problem, const Axis& depth,
                        ValueId bias) {
  Builder& b = op.builder;
  const Shape in = op.shape(0);
  const Shape filter = op.shape(1);
  const Dim planes = output_extent(problem, depth, in[2]);
  b.require_window(in[2], planes, 2);
  const Formula before = size(padding_before(problem, depth, in[2]));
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

// Layers have no F64. And a transposed one multiplies by zeros beyond the image, which a weight
// that is not finite would turn into NaN.
bool needs_plain_sum(const Operator& op, Op kind) {
  if (op.type(0) == DType::F64) return true;
  const Array* weights = op.builder.constant(op.input(1));
  if (kind == Op::Conv || weights == nullptr || op.builder.is_tolerant) return false;
  for (std::int64_t i = 0; i < weights->count(); ++i) {
    if (!std::isfinite(weights->get(i))) return true;
  }
  return false;
}

ValueId convolve_plainly(const Operator& op, const Windows& windows, ValueId bias) {
  Builder& b = op.builder;
  const Problem& p = windows.problem;
  const int rank = op.rank(0);
  Shape shape = op.shape(0);
  b.require_equal(std::exchange(shape[1], p.out_channels), p.in_channels,
                  "the number of its input's channels");
  const Formula channel = floor_div(index(1), p.group_outputs()) * p.group_inputs() + index(rank);
  Formulas position = {index(0), channel};
  Formulas tap = p.op == Op::Conv ? Formulas{index(1), index(rank)}
                                  : Formulas{channel, floor_mod(index(1), p.group_outputs())};
  Shape extents = {p.group_inputs()};
  Formula meets = constant(DType::Bool, 1);
  for (int i = 2; i < rank; ++i) {
    const Axis& axis = windows.axes[i - 2];
    const Dim input = std::exchange(shape[i], output_extent(p, axis, shape[i]));
    b.require_window(input, shape[i], i);
    extents.emplace_back(axis.kernel);
    tap.push_back(index(rank + i - 1));
    const Formula offset = tap.back() * axis.dilation - size(padding_before(p, axis, input));
    const Formula place = p.op == Op::Conv ? index(i) * axis.stride + offset
                                           : floor_div(index(i) - offset, axis.stride);
    position.push_back(place);
    if (p.op == Op::Conv) continue;
    for (const Formula& condition : {less(floor_mod(index(i) - offset, axis.stride), 1),
                                     less(size(-1), place), less(place, size(input))})
      meets = ir::apply(Operation::And, {meets, condition});
  }
  const DType type = op.type(0);
  const Formula zero = constant(type, 0);
  const Formula product = load_or(op.input(0), type, position, zero) * op.element(1, tap);
  const Formula shift =
      bias == kNoValue ? zero : b.graph.element(b.reshape(bias, {p.out_channels}), {index(1)});
  return b.reduce(shape,
                  {Reducer::Sum, extents, select(meets, product, zero), total(type) + shift});
}

ValueId cropped(Builder& b, ValueId whole, const std::vector<Crop>& crops) {
  Shape shape = b.shape(whole);
  Formulas position = indices(b.rank(whole));
  for (const Crop& crop : crops) {
    const Dim full = std::exchange(shape[crop.axis + 2], crop.size);
    b.require(full, Requirement::Kind::AtLeast, crop.size,
              fmt::format("the most results that it can have along axis {}", crop.axis + 2));
    const Dim excess = max(full - crop.spare - crop.size, 0);
    position[crop.axis + 2] =
        index(crop.axis + 2) + size((excess + (crop.keeps_odd_first ? 0 : 1)) / 2);
  }
  return crops.empty() ? whole : b.map(shape, b.graph.element(whole, position));
}

Results convolve(const Operator& op, Op kind) {
  const Windows windows = read_convolution(op, kind);
  const ValueId bias = op.has_input(2) ? op.input(2) : kNoValue;
  const ValueId whole = needs_plain_sum(op, kind) ? convolve_plainly(op, windows, bias)
                        : op.rank(0) == 5
                            ? convolve_volume(op, windows.problem, windows.axes[0], bias)
                            : add_layer(op.builder, windows.problem, op.input(0),
                                        windows.image_axes, op.input(1), bias);
  return {cropped(op.builder, whole, windows.crops)};
}

ValueId multiply_by_constant(Builder& b, ValueId rows, ValueId matrix, bool transposed,
                             ValueId bias = kNoValue) {
  const auto [problem, axes] = matrix_layer(b, rows, matrix, transposed);
  return add_layer(b, problem, rows, axes, matrix, bias);
}

// The sum is exact where both sides stand for bytes.
std::optional<ValueId> multiply_bytes(Builder& b, ValueId left, ValueId right) {
  constexpr double kMostTerms = INT_MAX / (255.0 * 255);
  const std::optional<Bytes> first = bytes_behind(b, left);
  const std::optional<Bytes> second = bytes_behind(b, right);
  if (!first || !second) return std::nullopt;
  const DType type = b.shape(left).back().highest() <= kMostTerms ? DType::S32 : DType::S64;
  const auto centred = [&](const Bytes& bytes) {
    return b.map(b.shape(bytes.value), cast(type, b.graph.element(bytes.value)) - bytes.zero_point);
  };
  const ValueId rows = centred(*first);
  const ValueId sum = multiply(b, rows, centred(*second));
  return b.map(b.shape(sum),
               cast(DType::F32, b.graph.element(sum)) * (first->scale * second->scale));
}

bool is_weight_matrix(const Builder& b, ValueId left, ValueId right) {
  const Array* matrix = b.constant(right);
  return matrix != nullptr && matrix->sizes.size() == 2 && matrix->dtype == DType::F32 &&
         matrix->count() > 0 && element_count(b.shape(left)) != 0;
}

Results gemm(const Operator& op) {
  Builder& b = op.builder;
  const int rank = op.rank(0);
  if (op.rank(1) != 2 || (op.opset < 29 ? rank != 2 : rank < 1))
    throw InputError("its first two inputs must be matrices");
  std::vector<int> order = axis_range(0, rank);
  if (rank > 1 && op.integer("transA", 0) != 0) std::swap(order[rank - 2], order[rank - 1]);
  const ValueId left = b.transpose(op.input(0), order);
  const bool transposed = op.integer("transB", 0) != 0;
  const bool is_layer = rank <= 4 && is_weight_matrix(b, left, op.input(1));
  const float alpha = op.real("alpha", 1), beta = op.has_input(2) ? op.real("beta", 1) : 0;
  if (is_layer && alpha == 1 && beta == 1 && b.dequantized.count(op.input(2)) > 0 &&
      op.shape(2) == Shape{op.shape(1)[transposed ? 0 : 1]}) {
    return {multiply_by_constant(b, left, op.input(1), transposed, op.input(2))};
  }
  const ValueId product =
      is_layer ? multiply_by_constant(b, left, op.input(1), transposed)
               : multiply(b, left, transposed ? b.transpose(op.input(1), {1, 0}) : op.input(1));
  // Integers stay exact unless a factor is a fraction.
  const DType type = b.type(product);
  const bool has_fraction = alpha != std::trunc(alpha) || beta != std::trunc(beta);
  const auto widened = [&](Formula x) {
    return has_fraction && !is_floating(type) ? cast(DType::F64, x) : x;
  };
  Formula result = widened(b.graph.element(product)) * alpha;
  if (beta != 0) result = result + widened(b.spread(op.input(2), b.shape(product))) * beta;
  return {b.map(b.shape(product), cast(type, result))};
}

}  // namespace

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
  if (const auto product = multiply_bytes(b, left, right)) return *product;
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
