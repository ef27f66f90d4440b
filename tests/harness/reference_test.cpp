// The reference against values worked out from the definitions.
#include "core/reference/reference.h"

#include <cmath>

#include "core/reference/requantize.h"
#include "tests/test.h"
#include "tools/harness/random_data.h"

namespace convc {
namespace {

using Values = std::vector<double>;

Values output_of(const std::string& keys, const Values& input, const Values& weights) {
  const Problem problem = problem_from(keys + R"(, "bias": false)");
  const Operands operands{
      array_of(problem.dtype, as_vector(problem.input_sizes()), input),
      {array_of(problem.weights_dtype, as_vector(problem.weights_sizes()), weights), std::nullopt},
      std::nullopt};
  return values_of(Reference(problem, operands).output());
}

std::vector<int> requantized(Rounding rounding, float multiplier, const std::vector<int>& sums) {
  Problem problem;
  problem.dtype = DType::S8;
  problem.quantization.input_scale = multiplier;
  problem.quantization.rounding = rounding;
  std::vector<int> results;
  results.reserve(sums.size());
  for (const int sum : sums) results.push_back(requantize(problem, 0, sum));
  return results;
}

TEST_CASE("conv is a cross-correlation and conv_transpose a scatter") {
  const std::string row = R"("input": [1, 1, 4, 1], "out_channels": 1, "kernel": [1, 2])";
  const Values x = {1, 2, 3, 4};
  const Values w = {1, 10};
  CHECK(output_of(row, x, w) == Values{21, 32, 43});
  CHECK(output_of(row + R"(, "pads": [0, 1, 0, 0], "strides": 2)", x, w) == Values{10, 32});
  CHECK(output_of(row + R"(, "dilations": [1, 2])", x, w) == Values{31, 42});
  const std::string transposed = row + R"(, "op": "conv_transpose")";
  CHECK(output_of(transposed, x, w) == Values{1, 12, 23, 34, 40});
  CHECK(output_of(transposed + R"(, "strides": [1, 2], "pads": [0, 1, 0, 0],
                                    "output_padding": [0, 1])",
                  x, w) == Values{10, 2, 20, 3, 30, 4, 40, 0});
}

TEST_CASE("every layout names the same elements") {
  const std::string layer = R"("out_channels": 4, "groups": 2, "kernel": [1, 2], )";
  const std::string nhwc = layer + R"("input": [1, 1, 2, 4], "weights_layout": )";
  const Values x = {1, 2, 3, 4, 5, 6, 7, 8};
  const Values y = {44, 100, 240, 328};
  const Values ohwi = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
  CHECK(output_of(nhwc + R"("ohwi")", x, ohwi) == y);
  CHECK(output_of(nhwc + R"("oihw")", x, {1, 3, 2, 4, 5, 7, 6, 8, 9, 11, 10, 12, 13, 15, 14, 16}) ==
        y);
  CHECK(output_of(nhwc + R"("hwio")", x, {1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15, 4, 8, 12, 16}) ==
        y);
  CHECK(output_of(nhwc + R"("iohw")", x, {1, 3, 5, 7, 2, 4, 6, 8, 9, 11, 13, 15, 10, 12, 14, 16}) ==
        y);
  CHECK(output_of(layer + R"("input": [1, 4, 1, 2], "layout": "nchw")", {1, 5, 2, 6, 3, 7, 4, 8},
                  ohwi) == y);
  CHECK(output_of(R"("input": [1, 1, 1, 2], "layout": "nchw", "out_channels": 2, "kernel": 1)",
                  {1, 2}, {1, 10}) == Values{1, 2, 10, 20});
}

TEST_CASE("bias and residual are added before the activation") {
  const std::vector<std::pair<std::string, double>> expected_at_minus_one = {
      {R"("none")", -1},
      {R"("relu")", 0},
      {R"({"clamp": [-3, -2]})", -2},
      {R"({"leaky_relu": 0.25})", -0.25},
      {R"("silu")", -0.2689414213699951},
      {R"("hardswish")", -1.0 / 3},
      {R"("tanh")", -0.7615941559557649}};
  const auto one = [](double value) { return array_of(DType::F32, {1, 1, 1, 1}, {value}); };
  for (const auto& [activation, expected] : expected_at_minus_one) {
    const Reference reference(
        problem_from(R"("input": [1, 1, 1, 1], "out_channels": 1, "kernel": 1, "residual": true,
                        "activation": )" +
                     activation),
        {one(2), {one(-3), array_of(DType::F32, {1}, {1})}, one(4)});
    INFO(activation);
    CHECK(std::abs(reference.value(reference.pixel(0, 0, 0), 0) - expected) < 1e-15);
    CHECK(reference.magnitude(reference.pixel(0, 0, 0), 0) == 6);
    CHECK_THROWS_AS(reference.pixel(0, 1, 0), std::out_of_range);
    CHECK_THROWS_AS(reference.value(reference.pixel(0, 0, 0), 1), std::out_of_range);
  }
}

TEST_CASE("8-bit padding counts as the zero point, and clamps are in real units") {
  CHECK(output_of(R"("input": [1, 1, 3, 1], "out_channels": 1, "kernel": [1, 2], "dtype": "u8",
      "pads": [0, 1], "activation": "relu6", "quantization": {
      "input": {"scale": 0.5, "zero_point": 100}, "weights": {"scale": 0.5, "zero_point": 10},
      "output": {"scale": 0.25, "zero_point": 7}})",
                  {101, 130, 95}, {11, 12}) == Values{9, 31, 27, 7});
}

TEST_CASE("the two rounding rules treat ties and large multipliers as specified") {
  const std::vector<int> sums = {-6, -3, -2, -1, 1, 2, 3, 6};
  CHECK(requantized(Rounding::NearestEven, 0.5, sums) == std::vector{-3, -2, -1, 0, 0, 1, 2, 3});
  CHECK(requantized(Rounding::NearestEven, 0.25, sums) == std::vector{-2, -1, 0, 0, 0, 0, 1, 2});
  CHECK(requantized(Rounding::FixedPoint, 0.5, sums) == std::vector{-3, -1, -1, 0, 1, 1, 2, 3});
  // 1/4 rounds twice, to 1/2 and then to 1.
  CHECK(requantized(Rounding::FixedPoint, 0.25, sums) == std::vector{-2, -1, -1, 0, 1, 1, 1, 2});
  for (const Rounding rounding : {Rounding::NearestEven, Rounding::FixedPoint}) {
    CHECK(requantized(rounding, 4, {3, 1 << 30, -(1 << 30)}) == std::vector{12, 127, -128});
    CHECK(requantized(rounding, 0x1p-24, {5 << 24}) == std::vector{5});
    CHECK(requantized(rounding, 0x1p-40, {INT32_MAX}) == std::vector{0});
  }
}

TEST_CASE("random data keeps outputs where errors show") {
  const std::string layer = R"("input": [1, 6, 6, 200], "out_channels": 8, "kernel": 3, )";
  Random random(1);
  const Problem half = problem_from(layer + R"("dtype": "f16", "residual": true)");
  for (const DataKind& kind : data_kinds(DType::F16)) {
    double largest = 0;
    const Array output = Reference(half, random_operands(half, kind, random)).output();
    for (const double value : values_of(output)) largest = std::max(largest, std::abs(value));
    INFO(kind.name);
    CHECK((largest > kind.output_size && largest < 60000));
  }
  const Problem bytes = problem_from(layer + R"("dtype": "s8", "quantization": {
      "input": {"scale": 0.1, "zero_point": -128}, "weights": {"scale": 0.1},
      "output": {"scale": 1}})");
  const Operands operands = random_operands(bytes, data_kinds(DType::S8)[0], random);
  int inside = 0;
  for (const double value : values_of(Reference(bytes, operands).output())) {
    inside += value != 0 && std::abs(value) < 127 ? 1 : 0;
  }
  CHECK(inside > 100);  // of 128
}

}  // namespace
}  // namespace convc
