// What ONNX Runtime's optimiser makes of several nodes, as those nodes again.
#include "frontends/operators/loops.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

// alpha * function(beta * x)
ValueId scaled(const Operator& op, const std::string& function, ValueId value) {
  Builder& b = op.builder;
  const auto times = [&](ValueId x, const char* factor) {
    return b.map(b.shape(x), b.graph.element(x) * op.real(factor, 1));
  };
  return times(op.as(function, {times(value, "activation_beta")})[0], "activation_alpha");
}

ValueId activated(const Operator& op, ValueId value, const std::vector<float>& parameters) {
  const std::string name =
      op.word("activation", {"Identity", "Relu", "LeakyRelu", "Clip", "Tanh", "Sigmoid",
                             "HardSigmoid", "HardSwish", "Elu", "Selu", "Softplus", "Softsign",
                             "ThresholdedRelu", "ScaledTanh", "ParametricSoftplus"});
  if (name == "ScaledTanh") return scaled(op, "Tanh", value);
  if (name == "ParametricSoftplus") return scaled(op, "Softplus", value);
  const std::vector<std::string> names = name == "Clip" ? std::vector<std::string>{"min", "max"}
                                                        : std::vector<std::string>{"alpha", "beta"};
  Attributes attributes;
  for (std::size_t i = 0; i < std::min(parameters.size(), names.size()); ++i)
    attributes.emplace_back(names[i], parameters[i]);
  for (const std::string own : {"alpha", "beta", "gamma"}) {
    if (op.has("activation_" + own)) attributes.emplace_back(own, op.real("activation_" + own, 0));
  }
  return op.as(name, {value}, attributes)[0];
}

ValueId plus_input(const Operator& op, ValueId value, std::size_t input) {
  return op.has_input(input) ? op.as("Add", {value, op.input(input)})[0] : value;
}

Results fused_conv(const Operator& op) {
  const ValueId sum = op.as("Conv", op.inputs, op.node.attributes)[0];
  return {
      activated(op, plus_input(op, sum, 3), op.node.get<std::vector<float>>("activation_params"))};
}

Results fused_matmul(const Operator& op) {
  Builder& b = op.builder;
  Results sides;
  for (const std::string side : {"A", "B"}) {
    ValueId value = op.input(sides.size());
    const int last = b.rank(value) - 1;
    if (last > 0 && op.integer("transBatch" + side, 0) != 0)
      value = with_axis_at(b, value, 0, last - 1);
    if (last > 0 && op.integer("trans" + side, 0) != 0)
      value = with_axis_at(b, value, last, last - 1);
    sides.push_back(value);
  }
  const ValueId product = op.as("MatMul", sides)[0];
  return {b.map(b.shape(product), b.graph.element(product) * op.real("alpha", 1))};
}

OperatorLowering biased_gelu(const std::string& approximation) {
  return [=](const Operator& op) {
    return op.as("Gelu", {plus_input(op, op.input(0), 1)}, {{"approximate", approximation}});
  };
}

Results skip_layer_norm(const Operator& op) {
  const ValueId sum = plus_input(op, plus_input(op, op.input(0), 1), 4);
  Results results =
      op.as("LayerNormalization", {sum, op.input(2), op.has_input(3) ? op.input(3) : kNoValue},
            {{"epsilon", op.real("epsilon", 1e-12F)}});
  results.push_back(sum);
  return results;
}

}  // namespace

Operators fused_operators() {
  return {
      {"com.microsoft.BiasGelu", biased_gelu("none")},
      {"com.microsoft.FastGelu", biased_gelu("tanh")},
      {"com.microsoft.FusedConv", fused_conv},
      {"com.microsoft.FusedGemm",
       [](const Operator& op) {
         return Results{activated(op, op.as("Gemm", op.inputs, op.node.attributes)[0], {})};
       }},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", biased_gelu("none")},
      {"com.microsoft.QuickGelu",
       [](const Operator& op) {
         return op.as("Swish", op.inputs, {{"alpha", op.real("alpha", 1.702F)}});
       }},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
  };
}

}  // namespace convc
