// Activations, in forms that neither cancel nor overflow.
#include <cmath>

#include "frontends/operators/operator.h"
#include "frontends/operators/quantized_values.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

OperatorLowering each(const std::function<Formula(const Operator&, Formula)>& activation) {
  return [=](const Operator& op) -> Results {
    return {op.builder.map(op.shape(0), activation(op, op.element(0)))};
  };
}

Formula softplus(Formula x) {
  return max(x, 0) +
         of(Operation::Log1p, of(Operation::Exp, of(Operation::Neg, of(Operation::Abs, x))));
}

Formula elu(Formula x, float alpha) {
  return select(less(x, 0), of(Operation::Expm1, x) * alpha, x);
}

Formula celu(const Operator& op, Formula x) {
  const float alpha = op.real("alpha", 1);
  return select(less(x, 0), of(Operation::Expm1, x / alpha) * alpha, x);
}

Formula gelu(const Operator& op, Formula x) {
  if (op.word("approximate", {"none", "tanh"}) == "none") {
    return x * 0.5 * of(Operation::Erfc, x * -std::sqrt(0.5));
  }
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  const double scale = 2 * std::sqrt(2 / M_PI);
  return x * of(Operation::Sigmoid, x * (x * x * (0.044715 * scale) + scale));
}

Formula prelu(const Operator& op, Formula x) {
  ValueId slope = op.input(1);
  if (op.opset < 7 && op.rank(1) == 1 && op.rank(0) > 2) {
    Shape per_channel = op.shape(1);
    per_channel.resize(op.rank(0) - 1, 1);
    slope = op.builder.reshape(slope, per_channel);
  }
  return select(less(x, 0), x * op.builder.spread(slope, op.shape(0)), x);
}

// A byte is at most 255 steps below the largest, so the powers come from a table. They are whole
// numbers, whose sum does not depend on its order.
ValueId softmax_of_bytes(Builder& b, const Bytes& bytes, const std::vector<int>& axes) {
  constexpr double kUnit = 1 << 30;
  Array powers = Array::zeros(DType::S32, {256});
  for (int i = 0; i < 256; ++i) powers.set(i, kUnit * std::exp(-i * double{bytes.scale}));
  const Shape shape = b.shape(bytes.value);
  const Formula byte = b.graph.element(bytes.value);
  const Formula largest = b.graph.element(b.reduce_axes(Reducer::Max, shape, axes, byte));
  const Formula steps = cast(DType::S32, largest) - cast(DType::S32, byte);
  const Formula power = b.graph.element(b.graph.add_constant("powers", powers), {steps});
  const ValueId sum = b.reduce_axes(Reducer::Sum, shape, axes, cast(DType::S64, power),
                                    cast(DType::F32, total(DType::S64)));
  // The table rounds small powers away, so each result's own is a product over the bits of its
  // steps.
  Formula rest = cast(DType::F32, steps), product = constant(DType::F32, kUnit);
  for (int bit = 128; bit > 0; bit /= 2) {
    const Formula is_clear = less(rest, bit);
    product = select(is_clear, product, product * std::exp(-bit * double{bytes.scale}));
    rest = select(is_clear, rest, rest - bit);
  }
  return b.map(shape, product / b.graph.element(sum));
}

Results softmax(const Operator& op, bool logarithm) {
  Builder& b = op.builder;
  const Shape shape = op.shape(0);
  // Before opset 13 it covers all axes from `axis` on.
  const int axis = axis_within(op.integer("axis", op.opset < 13 ? 1 : -1), op.rank(0));
  const std::vector<int> axes = axis_range(axis, op.opset < 13 ? op.rank(0) : axis + 1);
  if (const auto bytes = bytes_behind(b, op.input(0)); bytes && bytes->scale > 0 && !logarithm)
    return {softmax_of_bytes(b, *bytes, axes)};
  const Formula shifted =
      op.element(0) - b.spread(b.reduce_axes(Reducer::Max, shape, axes, op.element(0)), shape);
  const Formula raised = of(Operation::Exp, shifted);
  const Formula sum = total(op.type(0));
  const Formula scale =
      b.spread(b.reduce_axes(Reducer::Sum, shape, axes, raised,
                             logarithm ? of(Operation::Log, sum) : constant(op.type(0), 1) / sum),
               shape);
  return {b.map(shape, logarithm ? shifted - scale : raised * scale)};
}

Results hardmax(const Operator& op) {
  Builder& b = op.builder;
  Shape shape = op.shape(0);
  const int axis = axis_within(op.integer("axis", op.opset < 13 ? 1 : -1), op.rank(0));
  if (op.opset < 13) {  // the axes from `axis` on count as one
    for (int i = axis + 1; i < op.rank(0); ++i) shape[axis] = shape[axis] * shape[i];
    shape.resize(axis + 1);
  }
  const Formula x = b.graph.element(b.reshape(op.input(0), shape));
  const ValueId first = b.reduce_axes(Reducer::FirstMax, shape, {axis}, x);
  const Formula chosen = ir::apply(Operation::Equal, {index(axis), b.spread(first, shape)});
  return {b.reshape(b.map(shape, cast(x->type, chosen)), op.shape(0))};
}

}  // namespace

Operators activation_operators() {
  using O = Operation;
  return {
      {"Celu", each(celu)},
      {"Elu", each([](const Operator& op, Formula x) { return elu(x, op.real("alpha", 1)); })},
      {"Gelu", each(gelu)},
      {"Hardmax", hardmax},
      {"HardSigmoid", each([](const Operator& op, Formula x) {
         return clamp(x * op.real("alpha", 0.2F) + op.real("beta", 0.5F), 0, 1);
       })},
      {"HardSwish",
       each([](const Operator&, Formula x) { return x * clamp((x + 3) * (1.0 / 6), 0, 1); })},
      {"LeakyRelu", each([](const Operator& op, Formula x) {
         return select(less(x, 0), x * op.real("alpha", 0.01F), x);
       })},
      {"LogSoftmax", [](const Operator& op) { return softmax(op, true); }},
      {"Mish", each([](const Operator&, Formula x) { return x * of(O::Tanh, softplus(x)); })},
      {"PRelu", each(prelu)},
      {"Relu", each([](const Operator&, Formula x) { return max(x, 0); })},
      {"Selu", each([](const Operator& op, Formula x) {
         return elu(x, op.real("alpha", 1.67326319F)) * op.real("gamma", 1.05070102F);
       })},
      {"Sigmoid", each([](const Operator&, Formula x) { return of(O::Sigmoid, x); })},
      {"Softmax", [](const Operator& op) { return softmax(op, false); }},
      {"Softplus", each([](const Operator&, Formula x) { return softplus(x); })},
      {"Swish", each([](const Operator& op, Formula x) {
         return x * of(O::Sigmoid, x * op.real("alpha", 1));
       })},
      {"Tanh", each([](const Operator&, Formula x) { return of(O::Tanh, x); })},
  };
}

}  // namespace convc
