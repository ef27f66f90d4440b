// Conversions between real numbers and integers, and the operators that are a float one between
// such conversions. See quantized_values.h for how those come to compute on integers.
#include <fmt/format.h>

#include "frontends/operators/operator.h"
#include "frontends/operators/quantized_values.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

// The scale is this input, and the zero point is the next or else 0.
Scaling scaling_at(const Operator& op, std::size_t scale, DType type, int axis = 0) {
  return {op.input(scale),
          op.has_input(scale + 1) ? op.input(scale + 1) : op.builder.map({}, constant(type, 0)),
          axis};
}

// Integers of 16 bits are scaled as S32, like those of 4.
Operator with_wide_integers(Operator op) {
  for (ValueId& input : op.inputs) {
    if (input == kNoValue || size_of(op.builder.type(input)) != 2) continue;
    input =
        op.builder.map(op.builder.shape(input), cast(DType::S32, op.builder.graph.element(input)));
  }
  return op;
}

Scaling declared_scaling(const Operator& op, DType type) {
  const std::int64_t axis = op.integer("axis", 1);
  // An axis is checked only where there are several scales.
  const bool exists = axis >= -op.rank(0) && axis < op.rank(0);
  Scaling scaling = scaling_at(op, 1, type, exists ? axis_within(axis, op.rank(0)) : op.rank(0));
  scaling.block = op.integer("block_size", 0);
  return scaling;
}

// The input over its scale, in the type that `precision` names, and then rounded to a whole F32.
Formula whole_steps(const Operator& op, const Scaling& scaling, ElementType precision) {
  const DType type = precision == ElementType::F64 ? DType::F64 : DType::F32;
  const auto narrowed = [&](Formula x) {
    x = cast(type, x);
    if (precision == ElementType::F16) return ir::apply(Operation::ToHalf, {x});
    if (precision == ElementType::BF16) return ir::apply(Operation::ToBfloat, {x});
    if (precision == ElementType::F32 || type == DType::F64) return x;
    throw InputError(
        fmt::format("its precision is {}, which is no type of floats", name_of(precision)));
  };
  const Formula scale = parameter_at(op.builder, scaling.scale, scaling, op.shape(0));
  return cast(DType::F32,
              ir::apply(Operation::Round, {narrowed(narrowed(op.element(0)) / narrowed(scale))}));
}

Results quantize_linear(const Operator& op) {
  Builder& b = op.builder;
  ElementType type{op.integer("output_dtype", 0)};
  if (op.has_input(2)) {
    const auto stored = b.stored_types.find(op.input(2));
    type = stored != b.stored_types.end() ? stored->second : element_type_of(op.type(2));
  }
  if (type == ElementType::Unknown) type = ElementType::U8;
  const auto range = range_of_narrow_integers(type);
  if (!range) throw InputError(fmt::format("it cannot quantize to {}", name_of(type)));
  const DType result = find_dtype(type).value_or(DType::S32);
  const bool bytes = is_quantized(result);
  const Scaling scaling = declared_scaling(with_wide_integers(op), bytes ? result : DType::S32);
  const std::int64_t given = op.integer("precision", 0);
  const ElementType precision = given != 0 ? ElementType{given} : ElementType::F32;
  if (bytes && precision == ElementType::F32) return {quantize(b, op.input(0), scaling)};
  const Formula steps = whole_steps(op, scaling, precision);
  const Formula zero_point = parameter_at(b, scaling.zero_point, scaling, op.shape(0));
  if (bytes) return {b.map(op.shape(0), ir::apply(Operation::Quantize, {steps, zero_point}))};
  return {b.map(op.shape(0), cast(result, clamp(steps + cast(DType::F32, zero_point), range->first,
                                                range->second)))};
}

Results dynamic_quantize_linear(const Operator& op) {
  Builder& b = op.builder;
  const auto extreme = [&](Reducer reducer) {
    const ValueId found =
        b.reduce_axes(reducer, op.shape(0), axis_range(0, op.rank(0)), op.element(0));
    return b.graph.element(found);
  };
  const Formula low = min(extreme(Reducer::Min), 0);
  const Formula range = max(extreme(Reducer::Max), 0) - low;
  // An input of zeros has no range, and any scale will do.
  const ValueId scale = b.map({}, select(less(constant(DType::F32, 0), range), range / 255, 1));
  const Formula steps = ir::apply(Operation::Neg, {low}) / b.graph.element(scale);
  const ValueId zero_point =
      b.map({}, ir::apply(Operation::Quantize, {steps, constant(DType::U8, 0)}));
  return {quantize(b, op.input(0), {scale, zero_point}), scale, zero_point};
}

// Parameters with several axes are broadcast, unless they vary only along the scaling's own.
Scaling along_or_broadcast(Builder& b, Scaling scaling, int rank) {
  Scaling along = scaling;
  for (ValueId* parameter : {&along.scale, &along.zero_point}) {
    const Shape own = b.shape(*parameter);
    if (own.size() < 2) continue;
    const int axis = scaling.axis - rank + static_cast<int>(own.size());
    if (axis < 0 || own[axis] != element_count(own))
      return {scaling.scale, scaling.zero_point, kNoAxis};
    *parameter = b.reshape(*parameter, {own[axis]});
  }
  return along;
}

// The input at `first`, whose scale and zero point follow it.
ValueId real_input(const Operator& op, std::size_t first, int axis = 0) {
  const Scaling scaling = scaling_at(op, first + 1, op.type(first), axis);
  return dequantize(op.builder, op.input(first),
                    along_or_broadcast(op.builder, scaling, op.rank(first)));
}

// Its scale is the product of those of inputs 0 and 3, and of `factor`.
ValueId real_bias(const Operator& op, std::size_t input, float factor = 1) {
  if (!op.has_input(input)) return kNoValue;
  Builder& b = op.builder;
  const ValueId scale = b.map(op.shape(4), op.scalar(1) * op.element(4) * factor);
  // A bias that is the same in every column still gets each column's scale.
  const Shape shape = b.broadcast({op.shape(input), op.shape(4)});
  const ValueId whole = b.map(shape, b.spread(op.input(input), shape));
  const Scaling scaling{scale, b.map({}, constant(op.type(input), 0)), b.rank(whole) - 1};
  return dequantize(b, whole, along_or_broadcast(b, scaling, b.rank(whole)));
}

ValueId lower_as(const std::string& name, const Operator& op, const std::vector<ValueId>& inputs) {
  Operator real = op;
  real.inputs = inputs;
  // ONNX Runtime, which defines the quantized pool, divides it by the whole kernel.
  return (name == "AveragePool" ? average_pool(real, true) : all_operators().at(name)(real)).at(0);
}

Results quantized_by(const Operator& op, std::size_t scale, ValueId real, DType type) {
  const int rank = op.builder.rank(real);
  const Scaling scaling =
      along_or_broadcast(op.builder, scaling_at(op, scale, type, rank - 1), rank);
  if (!is_quantized(op.builder.type(scaling.zero_point)))
    throw InputError("its output's zero point must be a byte");
  return {quantize(op.builder, real, scaling)};
}

OperatorLowering quantized_unary(const std::string& name) {
  return [=](const Operator& op) {
    return quantized_by(op, 3, lower_as(name, op, {real_input(op, 0)}), op.type(0));
  };
}

OperatorLowering quantized_binary(const std::string& name) {
  return [=](const Operator& op) {
    const ValueId left = real_input(op, 0);
    const ValueId right = real_input(op, 3, op.rank(3) - 1);
    return quantized_by(op, 6, lower_as(name, op, {left, right}), op.type(0));
  };
}

OperatorLowering pool(const std::string& name) {
  return [=](const Operator& op) {
    if (op.integer("channels_last", 0) == 0 || op.rank(0) < 3) return quantized_unary(name)(op);
    std::vector<int> inwards = axis_range(0, op.rank(0));
    std::vector<int> outwards = inwards;
    std::rotate(inwards.begin() + 1, inwards.end() - 1, inwards.end());
    std::rotate(outwards.begin() + 1, outwards.begin() + 2, outwards.end());
    Operator moved = op;
    moved.inputs[0] = op.builder.transpose(op.input(0), inwards);
    return Results{op.builder.transpose(quantized_unary(name)(moved).at(0), outwards)};
  };
}

Results conv(const Operator& op) {
  const std::vector inputs = {real_input(op, 0), real_input(op, 3), real_bias(op, 8)};
  return quantized_by(op, 6, lower_as("Conv", op, inputs), op.type(0));
}

Results matmul(const Operator& op) {
  const std::vector inputs = {real_input(op, 0, op.rank(0) - 2), real_input(op, 3, op.rank(3) - 1)};
  return quantized_by(op, 6, lower_as("MatMul", op, inputs), op.type(0));
}

Results quantized_gemm(const Operator& op) {
  const std::vector inputs = {real_input(op, 0),
                              real_input(op, 3, op.integer("transB", 0) != 0 ? 0 : 1),
                              real_bias(op, 6, op.real("alpha", 1))};
  const ValueId real = lower_as("Gemm", op, inputs);
  return op.has_input(7) ? quantized_by(op, 7, real, op.type(0)) : Results{real};
}

Results quantized_concat(const Operator& op) {
  std::vector<ValueId> parts;
  for (std::size_t first = 2; first < op.inputs.size(); first += 3)
    parts.push_back(real_input(op, first));
  return quantized_by(op, 0, lower_as("Concat", op, parts), op.type(2));
}

Results quantized_softmax(const Operator& op) {
  Operator versioned = op;
  versioned.opset = static_cast<int>(op.integer("opset"));
  return quantized_unary("Softmax")(versioned);
}

Results where(const Operator& op) {
  const std::vector inputs = {op.input(0), real_input(op, 1), real_input(op, 4)};
  return quantized_by(op, 7, lower_as("Where", op, inputs), op.type(1));
}

Results dequantize_linear(const Operator& given) {
  const Operator op = with_wide_integers(given);
  return {dequantize(op.builder, op.input(0), declared_scaling(op, op.type(0)))};
}

}  // namespace

Operators quantized_operators() {
  return {
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"QLinearConv", conv},
      {"QLinearMatMul", matmul},
      {"QuantizeLinear", quantize_linear},
      {"com.microsoft.DequantizeLinear", dequantize_linear},
      {"com.microsoft.QGemm", quantized_gemm},
      {"com.microsoft.QLinearAdd", quantized_binary("Add")},
      {"com.microsoft.QLinearAveragePool", pool("AveragePool")},
      {"com.microsoft.QLinearConcat", quantized_concat},
      {"com.microsoft.QLinearGlobalAveragePool", pool("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", quantized_unary("LeakyRelu")},
      {"com.microsoft.QLinearMul", quantized_binary("Mul")},
      {"com.microsoft.QLinearSigmoid", quantized_unary("Sigmoid")},
      {"com.microsoft.QLinearSoftmax", quantized_softmax},
      {"com.microsoft.QLinearWhere", where},
      {"com.microsoft.QuantizeLinear", quantize_linear},
  };
}

}  // namespace convc
