#include "core/layer/spec.h"

#include <fmt/format.h>

#include <cmath>

#include "core/support/files.h"
#include "tests/test.h"

namespace convc {
namespace {

const std::string kLayer = R"("input": [1, 8, 8, 4], "out_channels": 2, "kernel": 3)";

std::string quantized(const std::string& input, const std::string& weights = R"("scale": 1)") {
  return fmt::format(R"({}, "dtype": "u8", "quantization": {{"input": {{{}}}, "weights": {{{}}},
                        "output": {{"scale": 1}}}})",
                     kLayer, input, weights);
}

std::string refusal(const std::string& text) {
  return error_from([&] { parse_spec(text, "net.json"); });
}

std::string kernels_named(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) {
    list += fmt::format(R"({}{{"name": "{}", {}}})", list.empty() ? "" : ",", name, kLayer);
  }
  return R"({"kernels": [)" + list + "]}";
}

TEST_CASE("keys that are left out take their defaults") {
  const Spec spec = parse_spec(spec_text(kLayer), "models/my net-2.json");
  CHECK(spec.name == "my_net_2");
  CHECK(parse_spec(spec_text(kLayer), "3x3.json").name == "_3x3");
  const Problem& problem = spec.kernels.at(0).problem;
  CHECK(problem.bias);
  CHECK(problem.output_sizes() == Sizes{1, 6, 6, 2});
  CHECK(problem.weights_sizes() == Sizes{2, 3, 3, 4});
  CHECK(to_json_text(problem) ==
        R"({"name": "k", "input": [1, 8, 8, 4], "out_channels": 2, "kernel": [3, 3]})");
}

TEST_CASE("every key is read, and written back") {
  const std::vector<std::string> kernels = {
      R"("op": "conv_transpose", "dtype": "f16", "input": ["?", 6, "?", 9], )"
      R"("typical": [2, 6, 7, 9], "layout": "nchw", "out_channels": 4, "kernel": [3, 2], )"
      R"("strides": [2, 3], "dilations": [1, 2], "pads": [1, 2, 0, 3], "output_padding": [1, 2], )"
      R"("groups": 2, "weights_layout": "iohw", "bias": false, "residual": true, )"
      R"("activation": {"leaky_relu": 0.1}, "algorithm": "direct", "precision": "fast", )"
      R"("repeat": 3)",
      R"("dtype": "u8", "input": [1, "?", "?", 1], "typical": [1, 9, 8, 1], "out_channels": 2, )"
      R"("kernel": [3, 3], "strides": [2, 2], "pads": "same_lower", )"
      R"("activation": {"clamp": [null, 2.5]}, "weights_dtype": "s8", "quantization": )"
      R"({"input": {"scale": 0.1, "zero_point": 255}, "weights": {"scale": [1e-07, 3], )"
      R"("zero_point": [-128, 5]}, "output": {"scale": 2, "zero_point": 0}, )"
      R"("rounding": "fixed_point"})",
      R"("op": "conv_transpose", "input": [1, 4, 4, 1], "out_channels": 1, "kernel": [1, 3], )"
      R"("strides": [3, 2], "pads": "same", "activation": "relu")"};
  for (const std::string& keys : kernels) {
    CHECK(to_json_text(problem_from(keys)) == R"({"name": "k", )" + keys + "}");
  }
  const Problem problem = problem_from(kernels[0]);
  CHECK(problem.output_sizes() == Sizes{2, 4, 15, 24});
  CHECK(problem.weights_sizes() == Sizes{6, 2, 3, 2});
}

TEST_CASE("each form of padding gives the right sides") {
  const auto sides = [](const std::string& keys) {
    const Problem p = problem_from(R"("input": [1, 7, 8, 1], "out_channels": 1, )" + keys);
    return std::vector{p.height.pad_begin, p.width.pad_begin, p.height.pad_end,
                       p.width.pad_end,    p.out_height(),    p.out_width()};
  };
  CHECK(sides(R"("kernel": 3, "pads": 2)") == std::vector{2, 2, 2, 2, 9, 10});
  CHECK(sides(R"("kernel": 3, "pads": [1, 2])") == std::vector{1, 2, 1, 2, 7, 10});
  CHECK(sides(R"("kernel": 3, "pads": "valid")") == std::vector{0, 0, 0, 0, 5, 6});
  CHECK(sides(R"("kernel": 3, "strides": 2, "pads": "same")") == std::vector{1, 0, 1, 1, 4, 4});
  CHECK(sides(R"("kernel": 2, "pads": "same_lower")") == std::vector{1, 1, 0, 0, 7, 8});
  CHECK(sides(R"("op": "conv_transpose", "kernel": 3, "strides": 2, "pads": "same")") ==
        std::vector{0, 0, 1, 1, 14, 16});
}

TEST_CASE("run-time sizes are planned at batch 1 and 256 by 256") {
  const Problem problem =
      problem_from(R"("input": ["?", "?", "?", 3], "out_channels": 1, "kernel": 1)");
  CHECK(problem.input_sizes() == Sizes{1, 256, 256, 3});
}

TEST_CASE("a spec reads the same however it was typed or saved") {
  const std::string messy =
      "\xef\xbb\xbf// layers\r\n{\"kernels\": [ /* one */\r\n\t{\"name\": \"k\", \"dtype\": "
      "\"FP16\", \"op\": \"Conv\", \"pads\": \"SAME\", \"activation\": \"ReLU6\",\r\n"
      "\"input\": [1.0, 8, 8, 4], \"out_channels\": 2, \"kernel\": [3, 3]}]}\r\n// end";
  CHECK(
      to_json_text(parse_spec(messy, "a.json").kernels[0].problem) ==
      to_json_text(problem_from(kLayer + R"(, "dtype": "f16", "pads": 1, "activation": "relu6")")));
  const std::vector<std::pair<std::string, DType>> aliases = {
      {"float32", DType::F32}, {"fp32", DType::F32},         {"float16", DType::F16},
      {"Half", DType::F16},    {"uint8", DType::U8},         {"int8", DType::S8},
      {"QASYMM8", DType::U8},  {"QASYMM8_SIGNED", DType::S8}};
  for (const auto& [word, dtype] : aliases) {
    std::string keys =
        is_quantized(dtype) ? quantized(R"("scale": 1)") : kLayer + R"(, "dtype": "u8")";
    CHECK(problem_from(keys.replace(keys.find("u8"), 2, word)).dtype == dtype);
  }
}

TEST_CASE("a bad kernel is refused with the file, the kernel, the key and the value") {
  const std::string sized = R"("out_channels": 2, "kernel": 1, "input": )";
  const std::string plain = R"("scale": 1)";
  const std::vector<std::vector<std::string>> cases = {
      {kLayer + R"(, "stride": 2)", "stride = 2", "unknown key", "strides"},
      {kLayer + R"(, "kernel": 5)", "kernel = 5", "repeated key"},
      {R"("input": [1, 8, 8, 4], "kernel": 3)", "out_channels is missing"},
      {kLayer + R"(, "op": "pool")", R"(op = "pool")", "conv_transpose"},
      {kLayer + R"(, "dtype": "f64")", R"(dtype = "f64")"},
      {kLayer + R"(, "layout": "chw")", R"(layout = "chw")"},
      {kLayer + R"(, "weights_layout": 1)", "weights_layout = 1"},
      {kLayer + R"(, "algorithm": "fft")", R"(algorithm = "fft")"},
      {kLayer + R"(, "precision": null)", "precision = null"},
      {kLayer + R"(, "bias": "yes")", R"(bias = "yes")", "true or false"},
      {kLayer + R"(, "repeat": 0)", "repeat = 0"},
      {kLayer + R"(, "groups": 3)", "groups = 3", "divide"},
      {kLayer + R"(, "strides": [1, 0])", "strides[1] = 0"},
      {kLayer + R"(, "strides": 1.5)", "strides = 1.5", "whole number"},
      {kLayer + R"(, "dilations": [1, 1, 1])", "dilations = [1,1,1]"},
      {kLayer + R"(, "dilations": 4)", "kernel = 3", "output is empty", "spans 9"},
      {kLayer + R"(, "pads": -1)", "pads = -1"},
      {kLayer + R"(, "pads": [1, 2, 3])", "pads = [1,2,3]"},
      {kLayer + R"(, "pads": "full")", R"(pads = "full")", "same_lower"},
      {kLayer + R"(, "op": "conv_transpose", "pads": 5)", "pads = 5", "output is empty"},
      {kLayer + R"(, "strides": 2, "output_padding": 1)", "output_padding = 1", "conv_transpose"},
      {kLayer + R"(, "op": "conv_transpose", "output_padding": 1)", "output_padding = 1", "stride"},
      {kLayer + R"(, "activation": "gelu")", R"(activation = "gelu")"},
      {kLayer + R"(, "activation": {"clamp": [2, 1]})", "activation.clamp = [2,1]"},
      {kLayer + R"(, "activation": {"leaky_relu": 1e39})", "activation.leaky_relu = 1e+39"},
      {kLayer + R"(, "activation": {})", "activation = {}"},
      {kLayer + R"(, "typical": [1, 9, 8, 4])", "typical[1] = 9"},
      {sized + "[8, 8, 4]", "input = [8,8,4]", "four sizes"},
      {sized + "[1, 0, 8, 4]", "input[1] = 0"},
      {sized + R"([1, 8, 8, "?"])", R"(input[3] = "?")", "channels"},
      // Limits, and sums that would overflow an int.
      {sized + "[1, 4294967297, 1, 1]", "input[1] = 4294967297", "2^31 - 1"},
      {sized + "[1, 32768, 32768, 2]", "input = [1,32768,32768,2]", "batch item", "2^31 - 1"},
      {sized + "[1, 32768, 32768, 1]", "out_channels = 2", "output", "2^31 - 1"},
      {sized + "[1, 1, 1, 1073741824]", "out_channels = 2", "weights", "2^31 - 1"},
      {kLayer + R"(, "dilations": 2147483647, "pads": "same")", "dilations = 2147483647"},
      {kLayer + R"(, "pads": 2147483647, "strides": 2147483647)", "pads = 2147483647"},
      {kLayer + R"(, "op": "conv_transpose", "strides": 2147483647)", "strides = 2147483647"},
      // 8-bit.
      {kLayer + R"(, "dtype": "s8")", "quantization is missing"},
      {kLayer + R"(, "quantization": {})", "quantization = {}", "8-bit"},
      {kLayer + R"(, "weights_dtype": "s8")", R"(weights_dtype = "s8")", "8-bit"},
      {quantized(plain) + R"(, "weights_dtype": "f16")", R"(weights_dtype = "f16")"},
      {quantized(plain) + R"(, "residual": true)", "residual = true", "floats"},
      {quantized(plain) + R"(, "activation": "silu")", R"(activation = "silu")", "floats"},
      {quantized(R"("scale": 0)"), "quantization.input.scale = 0"},
      {quantized(R"("scale": -0.5)"), "quantization.input.scale = -0.5"},
      {quantized(R"("scale": 1e-60)"), "quantization.input.scale = 1e-60"},
      {quantized(R"("scale": 1e60)"), "quantization.input.scale = 1e+60", "finite"},
      {quantized(R"("scale": "NaN")"), R"(quantization.input.scale = "NaN")"},
      {quantized(R"("scale": [1, 1])"), "quantization.input.scale = [1,1]"},
      {quantized(R"("scale": 1e30)", R"("scale": 1e30)"), "output.scale = 1", "overflows"},
      {quantized(R"("scale": 1, "scale": 2)"), "quantization.input.scale = 2", "repeated"},
      {quantized(R"("scale": 1, "zero_point": 256)"), "input.zero_point = 256", "0 to 255"},
      {quantized(plain, R"("scale": [1, 1, 1])"), "weights.scale = [1,1,1]", "3 entries"},
      {quantized(plain, R"("scale": 1, "zero_point": [0, -1])"), "weights.zero_point[1] = -1"}};
  for (std::vector<std::string> parts : cases) {
    INFO(parts[0]);
    const std::string message = refusal(spec_text(parts[0]));
    parts[0] = R"(net.json: kernel "k": )";
    check_mentions(message, parts);
  }
}

TEST_CASE("a bad file is refused with its cause") {
  const std::vector<std::vector<std::string>> cases = {
      {"", "line 1, column 1", "end of input"},
      {"{\r\n  \"kernels\": [,]\r\n}", "line 2, column 15"},
      {"\xef\xbb\xbf{\"\xc3\xa9\" 1}", "line 1, column 6"},
      {"{\n\"name\": 1e999}", "line 2", "1e999"},
      {"[]", "expected an object"},
      {"{}", "kernels is missing"},
      {R"({"kernels": []})", "at least one"},
      {R"({"kernels": [3]})", "kernels[0]: 3"},
      {R"({"kernels": [{}]})", "kernels[0]", "name is missing"},
      {R"({"kernel": []})", "kernel = []", "unknown key"},
      {R"({"name": "a", "name": "b"})", R"(name = "b")", "repeated key"},
      {R"({"name": "../x"})", R"(name = "../x")", "C identifier"},
      {kernels_named({"conv-1"}), R"(name = "conv-1")", "conv_1"},
      {kernels_named({"class"}), "keyword"},
      {kernels_named({"halide_conv"}), "halide_", "reserved"},
      {kernels_named({"convc"}), "convc_", "reserved"},
      {kernels_named({std::string(201, 'a')}), "200 characters"},
      {kernels_named({"a", "b", "a"}), R"(name = "a")", "unique"},
      {kernels_named({"a", "a_check"}), "a_check_packed"}};
  for (std::vector<std::string> parts : cases) {
    INFO(parts[0]);
    const std::string message = refusal(parts[0]);
    parts[0] = "net.json: ";
    check_mentions(message, parts);
  }
}

TEST_CASE("each limit is the largest that is accepted") {
  std::string text = spec_text(kLayer);
  text.resize(std::size_t{16} << 20, ' ');
  CHECK(parse_spec(text, "a.json").kernels.size() == 1);
  const TemporaryFolder folder;
  replace_file(folder.path() / "a.json", text + " ");
  check_mentions(error_from([&] { read_spec(folder.path() / "a.json"); }), {"16 MiB"});

  check_mentions(refusal(std::string(32, '[') + std::string(32, ']')), {"expected an object"});
  check_mentions(refusal(std::string(33, '[')), {"nesting", "32"});

  std::vector<std::string> names;
  while (names.size() < 4096) names.push_back(fmt::format("k{}", names.size()));
  CHECK(parse_spec(kernels_named(names), "a.json").kernels.size() == 4096);
  names.emplace_back("last");
  check_mentions(refusal(kernels_named(names)), {"4097 kernels", "4096"});

  CHECK(problem_from(R"("input": [9, 1, 2130706432, 1], "out_channels": 1, "kernel": 1)")
            .output_sizes() == Sizes{9, 1, 2130706432, 1});
}

TEST_CASE("a problem made in code meets the same rules") {
  Problem problem = problem_from(quantized(R"("scale": 1)"));
  CHECK_NOTHROW(validate(problem));
  problem.quantization.output_scale = std::nanf("");
  check_mentions(error_from([&] { validate(problem); }), {R"(kernel "k")", "output.scale", "nan"});
}

TEST_CASE("weights are read from files beside the spec") {
  const TemporaryFolder folder;
  write_npy(folder.path() / "w.npy", array_of(DType::F32, {2, 3, 3, 4}, {0.5}));
  write_npy(folder.path() / "b.npy", array_of(DType::F32, {2}, {1, 2}));
  const auto read = [&](const std::string& keys) {
    return parse_spec(spec_text(kLayer + ", " + keys), folder.path() / "net.json");
  };
  const std::string both = R"("weights_file": "w.npy", "bias_file": "b.npy")";
  const Spec spec = read(both);
  const Constants constants = spec.kernels[0].constants.value();
  CHECK(constants.weights.get(71) == 0.5);
  CHECK(values_of(constants.bias.value()) == std::vector<double>{1, 2});
  CHECK(spec.data_files.size() == 2);

  const auto refused = [&](const std::string& keys) { return error_from([&] { read(keys); }); };
  check_mentions(refused(both + R"(, "dtype": "f16")"), {"weights_file", "f32", "f16"});
  check_mentions(refused(both + R"(, "groups": 2)"), {"[2, 3, 3, 4]", "[2, 3, 3, 2]"});
  check_mentions(refused(both + R"(, "bias": false)"), {"bias_file", "bias is false"});
  check_mentions(refused(R"("weights_file": "w.npy")"), {"needs bias_file"});
  check_mentions(refused(R"("bias_file": "b.npy")"), {"needs weights_file"});
  check_mentions(refused(R"("weights_file": "x.npy", "bias": false)"), {"x.npy", "No such file"});
}

}  // namespace
}  // namespace convc
