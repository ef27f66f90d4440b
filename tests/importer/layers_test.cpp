// What --layers makes of a model's nodes.
#include <cmath>

#include "tests/importer/model_file.h"

namespace convc {
namespace {

using Values = std::vector<double>;
using Names = std::vector<std::string>;
using Kind = Activation::Kind;

// A 1x1 convolution from x to c, which `nodes` turn into y.
std::string after_conv(const std::string& nodes, const std::string& outputs = "") {
  return R"((float[1,2,4,4] x, float[1,2,4,4] same, float[1,2,1,1] narrow) => (float[] y)" +
         outputs + R"()
      <float[2,2,1,1] w = {1,2,3,4}, float[2] b = {10,20}, float zero = {0}, float six = {6},
       float[2,1,1] per_channel = {2,3}, float[4] per_column = {1,2,3,4}>
      { c = Conv(x, w, b) )" +
         nodes + "}";
}

Kernel only_kernel(const std::string& graph, const ImportOptions& options = {}) {
  const PickedLayers model = import_text(graph, options);
  REQUIRE(model.spec.kernels.size() == 1);
  REQUIRE(operators_left(model).empty());
  return model.spec.kernels[0];
}

TEST_CASE("onnx: BatchNormalization and per-channel constants fold into the weights") {
  const Kernel kernel = only_kernel(after_conv(R"(
      gamma = Constant<value = float[2] {4,9}>()  mean = Constant<value = float[2] {2,5}>()
      variance = Constant<value = float[2] {3,8}>()
      n = BatchNormalization<epsilon = 1.0>(c, gamma, b, mean, variance)
      m = Mul(per_channel, n)  y = Add(m, six))"));
  CHECK(weights_of(kernel) == Values{4, 8, 27, 36});
  CHECK(bias_of(kernel) == Values{58, 201});

  const Kernel transposed = only_kernel(R"((float[1,4,3] x) => (float[] y)
      <float[4,2,1] w = {1,1,1,1,1,1,1,1}, float[4,1] s = {1,2,3,4}>
      { c = ConvTranspose<group = 2>(x, w)  y = Mul(c, s) })");
  CHECK(weights_of(transposed) == Values{1, 2, 1, 2, 3, 4, 3, 4});
}

TEST_CASE("onnx: each spelling of an activation is fused, after the residual") {
  const std::pair<const char*, Activation> cases[] = {
      {"y = Relu(r)", {Kind::Clamp, 0, HUGE_VALF}},
      {"y = Clip(r, zero, six)", {Kind::Clamp, 0, 6}},
      {"y = Clip(r, zero)", {Kind::Clamp, 0, HUGE_VALF}},
      {"y = LeakyRelu<alpha = 0.25>(r)", {Kind::LeakyRelu, 0, 0, 0.25}},
      {"y = PRelu(r, six)", {Kind::LeakyRelu, 0, 0, 6}},
      {"y = Tanh(r)", {Kind::Tanh}},
      {"y = HardSwish(r)", {Kind::Hardswish}},
      {"g = HardSigmoid<alpha = 0.16666667>(r)  y = Mul(g, r)", {Kind::Hardswish}},
      {"g = Sigmoid(r)  y = Mul(r, g)", {Kind::Silu}}};
  for (const auto& [nodes, expected] : cases) {
    INFO(nodes);
    const Problem problem =
        only_kernel(after_conv(std::string("r = Add(same, c) ") + nodes)).problem;
    const Activation& actual = problem.activation;
    CHECK(problem.residual);
    CHECK(std::tie(actual.kind, actual.low, actual.high, actual.slope) ==
          std::tie(expected.kind, expected.low, expected.high, expected.slope));
  }
}

TEST_CASE("onnx: what a kernel cannot compute is left to the app") {
  const auto left = [](const std::string& nodes, const std::string& outputs = "") {
    return operators_left(import_text(after_conv(nodes, outputs)));
  };
  CHECK(left("y = Add(c, narrow)") == "1 Add");
  CHECK(left("y = Add(c, per_column)") == "1 Add");
  CHECK(left("y = Add(c, c)") == "1 Add");
  CHECK(left("r = Relu(c)  y = Add(r, same)") == "1 Add");
  CHECK(left("y = Relu(c)", ", float[] c") == "1 Relu");
  CHECK(left("r = Relu(c)  y = Sub(r, c)") == "1 Relu, 1 Sub");
  CHECK(left("y = PRelu(c, per_channel)") == "1 PRelu");
  CHECK(left("g = HardSigmoid(c)  y = Mul(c, g)") == "1 HardSigmoid, 1 Mul");
  CHECK(left("y = vendor.Relu(c)") == "1 vendor.Relu");
  CHECK(left(R"(r = Relu(c)
      y = If<then_branch = a () => (float[] t) { t = Identity(c) },
             else_branch = b () => (float[] e) { e = Identity(r) }>(zero))") == "1 If, 1 Relu");
}

TEST_CASE("onnx: a residual block with symbolic sizes is fused, in an order that can run") {
  const PickedLayers model = import_text(R"((float[n,2,h,w] x, float[4,2,3,3] a, float[4,4,3,3] b,
                                      float[4,2,1,1] s) => (float[] y) {
      y = Relu(sum)
      pooled = MaxPool<kernel_shape = [2,2], strides = [2,2]>(x)
      first = Conv<pads = [1,1,1,1], strides = [2,2]>(pooled, a)
      second = Conv<pads = [1,1,1,1]>(first, b)
      shortcut = Conv<strides = [2,2]>(pooled, s)
      sum = Add(second, shortcut) })");
  CHECK(operators_left(model) == "1 MaxPool");
  REQUIRE(model.steps.size() == 4);
  CHECK(model.steps[2].kernel == "shortcut");
  CHECK(model.steps[3].inputs == Names{"first", "shortcut", "b", ""});
  CHECK(model.steps[3].outputs == Names{"y"});
  const Problem& second = model.spec.kernels[2].problem;
  CHECK((second.dynamic_batch && second.height.dynamic && second.width.dynamic));
  CHECK(second.input_sizes() == Sizes{1, 4, 64, 64});
}

TEST_CASE("onnx: an unknown operator gives run-time sizes, unless the model declares them") {
  const std::string body = R"(
      <float[1,2,1,1] w = {1,2}> { m = vendor.Mean(x)  y = Conv(m, w) })";
  onnx::ModelProto model = parse_model("(float[1,2,4,6] x) => (float[] y)" + body);
  CHECK(import_bytes(model.SerializeAsString()).spec.kernels[0].problem.width.dynamic);

  *model.mutable_graph()->add_value_info() =
      parse_model("(float[1,2,1,6] m) => (float[] y) {}").graph().input(0);
  const Problem declared = import_bytes(model.SerializeAsString()).spec.kernels[0].problem;
  CHECK_FALSE(declared.has_dynamic_size());
  CHECK(declared.input_sizes() == Sizes{1, 2, 1, 6});
}

TEST_CASE("onnx: sizes and constants that the model computes decide no kernel's signature") {
  const auto picked = [](const std::string& nodes, const ImportOptions& options = {}) {
    return import_text(
        "(float[1,2,h,4] x) => (float[] y) <float[2,2,1,1] w = {1,2,3,4}, "
        "float two = {2}> {" +
            nodes + "}",
        options);
  };
  ImportOptions options;
  options.typical[""] = {1, 2, 40, 4};
  const PickedLayers reshaped =
      picked("s = Shape(x)  m = Reshape(x, s)  c = Conv(m, w)  y = Add(c, m)", options);
  CHECK(operators_left(reshaped) == "1 Add, 1 Reshape, 1 Shape");
  CHECK(reshaped.spec.kernels[0].problem.width.dynamic);
  CHECK(reshaped.spec.kernels[0].problem.input_sizes() == Sizes{1, 2, 40, 4});

  const PickedLayers scaled = picked("k = Mul(w, two)  c = Conv(x, k)  y = Mul(c, two)");
  CHECK(operators_left(scaled) == "1 Mul");
  CHECK(weights_of(scaled.spec.kernels[0]) == Values{2, 4, 6, 8});

  CHECK(operators_left(picked("m = Tan(x)  c = Conv(m, w)  y = Add(c, x)")) == "1 Tan");
  CHECK(picked("y = Conv(w, w)").spec.kernels[0].problem.input_sizes() == Sizes{2, 2, 1, 1});
}

TEST_CASE("onnx: auto_pad and output_shape put the odd element where ONNX does") {
  const auto pads = [](const std::string& node) {
    const Axis axis =
        only_kernel("(float[1,1,6] x, float[1,1,3] w) => (float[] y) { y = " + node + "(x, w) }")
            .problem.width;
    return std::vector{axis.pad_begin, axis.pad_end, axis.output_padding};
  };
  CHECK(pads(R"(Conv<strides = [2], auto_pad = "SAME_UPPER">)") == std::vector{0, 1, 0});
  CHECK(pads(R"(Conv<strides = [2], auto_pad = "SAME_LOWER">)") == std::vector{1, 0, 0});
  CHECK(pads(R"(Conv<pads = [1,1], auto_pad = "VALID">)") == std::vector{0, 0, 0});
  CHECK(pads("ConvTranspose<strides = [2], output_shape = [10]>") == std::vector{2, 1, 0});
  CHECK(pads("ConvTranspose<strides = [2], output_shape = [1,1,14]>") == std::vector{0, 0, 1});
  CHECK(pads(R"(ConvTranspose<strides = [2], output_shape = [10], auto_pad = "SAME_UPPER">)") ==
        std::vector{1, 2, 0});
}

TEST_CASE("onnx: weights are followed through casts and reshapes, and F16 is kept or converted") {
  const std::string graph = R"((float16[1,2,5] x) => (float16[] y)
      <float[2,2] flat = {1,2,3,0.1}, int64[1] last = {-1}>
      { t = Transpose(flat)  u = Unsqueeze(t, last)  w = Cast<to = 10>(u)  y = Conv(x, w) })";
  const Kernel half = only_kernel(graph);
  CHECK(half.problem.dtype == DType::F16);
  CHECK(weights_of(half) == Values{1, 3, 2, 0.0999755859375});

  ImportOptions options;
  options.dtype = DType::F32;
  options.layout = Layout::NHWC;
  const Kernel single = only_kernel(graph, options);
  CHECK(single.problem.dtype == DType::F32);
  CHECK(single.problem.input_sizes() == Sizes{1, 1, 5, 2});
  CHECK(weights_of(single) == weights_of(half));
}

// `weights` makes w, and `bias` makes b.
std::string quantized_graph(const std::string& weights, const std::string& bias,
                            const std::string& output_zero_point = "zx") {
  return R"((uint8[1,1,2,2] q) => (uint8[] y)
      <float sx = {0.5}, uint8 zx = {3}, int8 signed = {0}, float sy = {2}, float[2] sw = {0.25,4},
       int8[2] zw = {0,1}, int8[2,1,1,1] qw = {-7,9}, float[2,1,1,1] fw = {-1.8,32},
       int32[2] qb = {16777217,-5}, float[2] sb = {0.125,2}, float[2] fb = {1,-9.5}>
      { x = DequantizeLinear(q, sx, zx) )" +
         weights + bias + " c = Conv(x, w, b)  r = Relu(c)  y = QuantizeLinear(r, sy, " +
         output_zero_point + ") }";
}

TEST_CASE("onnx: a convolution between DequantizeLinear and QuantizeLinear is 8-bit") {
  const std::string weights = "w = DequantizeLinear<axis = 0>(qw, sw, zw) ";
  const Kernel stored =
      only_kernel(quantized_graph(weights, "b = DequantizeLinear<axis = 0>(qb, sb)"));
  const Quantization& quantization = stored.problem.quantization;
  CHECK(stored.problem.dtype == DType::U8);
  CHECK(stored.problem.weights_dtype == DType::S8);
  CHECK(stored.problem.activation.kind == Kind::Clamp);
  CHECK((quantization.input_scale == 0.5 && quantization.input_zero_point == 3));
  CHECK((quantization.output_scale == 2 && quantization.output_zero_point == 3));
  CHECK(quantization.weight_scales == std::vector<float>{0.25, 4});
  CHECK(quantization.weight_zero_points == std::vector{0, 1});
  CHECK(weights_of(stored) == Values{-7, 9});
  CHECK(bias_of(stored) == Values{16777217, -5});

  const Kernel trained = only_kernel(quantized_graph(
      "v = QuantizeLinear<axis = 0>(fw, sw, zw)  w = DequantizeLinear<axis = 0>(v, sw, zw) ",
      "b = Identity(fb)"));
  CHECK(weights_of(trained) == Values{-7, 9});
  CHECK(bias_of(trained) == Values{8, -5});

  const PickedLayers mixed = import_text(quantized_graph(weights, "b = Identity(fb)", "signed"));
  CHECK(mixed.spec.kernels[0].problem.dtype == DType::F32);
  CHECK(weights_of(mixed.spec.kernels[0]) == Values{-1.75, 32});
  CHECK(operators_left(mixed) == "1 DequantizeLinear, 1 QuantizeLinear");
}

TEST_CASE("onnx: node names become safe, unique identifiers") {
  const Names labels = {"/block.0/conv/Conv",
                        "block 0:conv-Conv",
                        "3x3",
                        "int",
                        "convc",
                        "*/\n\xff",
                        "a",
                        "a_check",
                        ""};
  onnx::ModelProto model =
      parse_model("(float[1,1,2] x, float[1,1,1] w) => (float[] y) { y = Conv(x, w) }");
  const onnx::NodeProto pattern = model.graph().node(0);
  model.mutable_graph()->clear_node();
  for (const std::string& label : labels) {
    onnx::NodeProto& node = *model.mutable_graph()->add_node() = pattern;
    node.set_name(label);
    node.set_output(0, "out" + label);
  }
  Names names;
  for (const PickedStep& step : import_bytes(model.SerializeAsString()).steps) {
    names.push_back(step.kernel);
  }
  CHECK(names == Names{"block_0_conv_Conv", "block_0_conv_Conv_2", "conv_3x3", "conv_int",
                       "conv_convc", "conv", "a", "a_check_2", "out"});
}

TEST_CASE("onnx: the written spec reads back as the same kernels") {
  const PickedLayers model = import_text(after_conv("r = Relu(c)  y = Softmax(r)"));
  const TemporaryFolder folder;
  write_layers(model, folder.path());
  const Kernel kernel = read_spec(folder.path() / "model.json").kernels.at(0);
  CHECK(to_json_text(kernel.problem) == to_json_text(model.spec.kernels[0].problem));
  CHECK(weights_of(kernel) == Values{1, 2, 3, 4});
  CHECK(bias_of(kernel) == Values{10, 20});
  CHECK(read_file(folder.path() / "model.graph.json") == R"({
  "version": 1,
  "steps": [
    {"kernel":"c","nodes":["c","r"],"rank":4,"input":"x","output":"r"},
    {"op":"Softmax","nodes":["y"],"inputs":["r"],"outputs":["y"]}
  ]
}
)");
}

}  // namespace
}  // namespace convc
