// 8-bit kernels equal the reference bit for bit.
#include <cmath>
#include <numeric>

#include "tests/kernels/support.h"

namespace convc {
namespace {

// With `share`, the targets take the rounding rules in turn.
void check_quantized_cases(bool share) {
  const Spec spec = read_spec(source_path("tests/cases/quantized.json"));
  for_each_target(Which::Distinct, [&](const Target& target, int index) {
    std::vector<Problem> problems;
    for (const Kernel& kernel : spec.kernels) {
      for (int rule = 0; rule < (share ? 1 : 3); ++rule, ++index) {
        if (!share && !is_in_slice(index)) continue;
        problems.push_back(kernel.problem);
        problems.back().quantization.rounding = static_cast<Rounding>(index % 3);
      }
    }
    check_library(library_of(target, problems));
  });
}

TEST_CASE("the 8-bit cases are exact", "[quantized]") {
  check_quantized_cases(true);
}

TEST_CASE("the 8-bit cases are exact under every rounding rule on each target", "[full]") {
  check_quantized_cases(false);
}

TEST_CASE("pair sums do not saturate under any schedule", "[quantized]") {
  const Problem layer = read_spec(source_path("tests/cases/quantized.json")).kernels[0].problem;
  REQUIRE(layer.name == "pair_sum_overflow");
  for_each_target(Which::Distinct, [&](const Target& target, int) {
    Library library = library_of(target, std::vector(schedules_for(layer, target).size(), layer));
    for (std::size_t i = 0; i < library.kernels.size(); ++i) {
      std::vector<Plan>& plans = library.kernels[i].plans;
      plans.erase(plans.begin(), plans.begin() + std::min(i, plans.size() - 1));
    }
    const BuiltLibrary built = build(library);
    for (const PlannedKernel& planned : library.kernels) {
      const Operands operands = operands_of(layer, {255}, {113});
      CHECK(built.runner().run(planned.kernel.problem, operands).outputs[0].get(0) == 225);
    }
  });
}

TEST_CASE("ties are exact for multipliers from 2^-24 to 24", "[quantized]") {
  // Each channel's sum is its bias plus the input, which sweeps 256 values across a tie.
  Problem layer = with_dtype(
      problem_from(R"("input": [1, 1, 256, 1], "out_channels": 1, "kernel": 1)"), DType::S8);
  layer.quantization = {1, 0, {}, {0}, 1, -3};
  std::vector<double> bias;
  for (int exponent = -24; exponent <= 4; ++exponent) {
    for (const double tie : {-2.5, -1.5, 1.5, 4.5}) {
      for (const double fraction : {1.0, 1.5}) {
        layer.quantization.weight_scales.push_back(std::ldexp(fraction, exponent));
        bias.push_back(tie / layer.quantization.weight_scales.back());
      }
    }
  }
  // These sums saturate the left shift.
  bias[bias.size() - 1] = 1 << 30;
  bias[bias.size() - 2] = -(1 << 30);
  layer.out_channels = static_cast<int>(bias.size());
  std::vector<double> sweep(256);
  std::iota(sweep.begin(), sweep.end(), -128);
  Operands operands = operands_of(layer, sweep, {1});
  operands.constants.bias = array_of(DType::S32, {layer.out_channels}, bias);
  Problem fixed_point = layer;
  fixed_point.quantization.rounding = Rounding::FixedPoint;

  for_each_target(Which::Distinct, [&](const Target& target, int) {
    const Library library = library_of(target, {layer, fixed_point});
    const BuiltLibrary built = build(library);
    for (const PlannedKernel& planned : library.kernels) {
      const Problem& problem = planned.kernel.problem;
      Comparison comparison;
      comparison.add(problem, operands, built.runner().run(problem, operands).outputs[0], true);
      INFO(problem.name);
      CHECK(comparison.fault({0, 0}) == "");
    }
  });
}

TEST_CASE("tflite differs from fixed_point in a multiplier and in a limit", "[quantized]") {
  // The product of these scales is 2^-20 (1 + 2^-11 + 2^-24), and a float drops the last part.
  Problem scaled = with_dtype(
      problem_from(R"("input": [1, 1, 1, 1], "out_channels": 1, "kernel": 1)"), DType::U8);
  scaled.quantization = {0x1.001p-10F, 0, {0x1.001p-10F}, {0}, 1, 0};
  Operands operands = operands_of(scaled, {0}, {0});
  operands.constants.bias->set(0, 210136876);
  Problem clamped = scaled;
  clamped.activation = {Activation::Kind::Clamp, 0, 2.5};
  std::vector<Problem> problems = {scaled, scaled, clamped, clamped};
  for (std::size_t i = 0; i < problems.size(); ++i)
    problems[i].quantization.rounding = i % 2 == 0 ? Rounding::FixedPoint : Rounding::Tflite;
  for_each_target(Which::Distinct, [&](const Target& target, int) {
    const Library library = library_of(target, problems);
    const BuiltLibrary built = build(library);
    std::vector<double> outputs;
    for (const PlannedKernel& planned : library.kernels) {
      outputs.push_back(built.runner().run(planned.kernel.problem, operands).outputs[0].get(0));
      CHECK(Reference(planned.kernel.problem, operands).output().get(0) == outputs.back());
    }
    CHECK(outputs == std::vector<double>{201, 200, 2, 3});
  });
}

TEST_CASE("a last vector of one narrow element spares its neighbours", "[quantized]") {
  const std::string layer = R"("input": [1, 2, 3, 4], "kernel": 1, "out_channels": )";
  for_each_target(Which::Native, [&](const Target& target, int) {
    check_library(library_of(target, {with_dtype(problem_from(layer + "17"), DType::U8),
                                      with_dtype(problem_from(layer + "33"), DType::F16)}));
  });
}

TEST_CASE("integer Winograd is exact, and sums that could overflow are refused", "[quantized]") {
  const Problem layer = with_dtype(problem_from(R"("input": [1, 7, 9, 40], "out_channels": 20,
      "kernel": 3, "pads": 1, "algorithm": "winograd")"),
                                   DType::U8);
  const Library library = library_of(find_target("x86-avx2"), {layer});
  const PlannedKernel& planned = library.kernels[0];
  const BuiltLibrary built = build(library);
  for (const Trial& trial : verification_trials(planned.kernel)) {
    check_trial(built.runner(), planned, trial);
  }
  Operands operands = operands_of(layer, {255}, {255});
  operands.constants.bias.value().set(13, INT32_MAX - 1000);
  check_mentions(error_from([&] { (void)built.runner().run(planned.kernel.problem, operands); }),
                 {"channel 13", "overflow"});
}

}  // namespace
}  // namespace convc
