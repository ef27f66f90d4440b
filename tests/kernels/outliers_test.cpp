// Outliers, infinities and NaN reach only the outputs whose windows hold them.
#include <cmath>

#include "tests/kernels/outlier_checks.h"
#include "tests/opencl/support.h"

namespace convc {
namespace {

const Settings kWinograd = {{"algorithm", "winograd"}};
const std::string kDense =
    R"("input": [1, 13, 17, 20], "out_channels": 24, "kernel": 3, "pads": 1)";
const std::string kSmall = R"("input": [1, 7, 8, 16], "out_channels": 8, "kernel": 3, "pads": 1)";
const std::string kUpsampling =
    R"("op": "conv_transpose", "input": [1, 7, 9, 8], "out_channels": 3, "kernel": 3, )"
    R"("strides": 2, "pads": 1)";

// Between them, these have every way of reducing a layer to Winograd's tiles, and every loop nest.
const Cases kLayers = {
    {kDense + R"(, "residual": true, "activation": "relu")", kWinograd},
    {R"("input": [2, 1, "?", 8], "typical": [2, 1, 90, 8], "out_channels": 8, "kernel": [1, 7], )"
     R"("dilations": [1, 3], "pads": [0, 9], "dtype": "f16")",
     kWinograd},
    {R"("input": [1, 3, 19, 22], "layout": "nchw", "out_channels": 16, "kernel": 5, "strides": 2, )"
     R"("pads": 2)",
     kWinograd},
    {kUpsampling, kWinograd},
    {R"("input": [1, 12, 12, 6], "out_channels": 6, "groups": 6, "kernel": 3)", kWinograd},
    {R"("input": [1, 12, 11, 14], "layout": "nchw", "out_channels": 8, "kernel": 3, "pads": 1)",
     kWinograd},
    {kDense + R"(, "dtype": "f16", "precision": "fast")", kWinograd},
    {R"("input": [1, 15, 14, 1], "out_channels": 5, "kernel": [5, 3], "dilations": [1, 2], )"
     R"("pads": 3)",
     kWinograd},
    {R"("op": "conv_transpose", "input": [1, 1, 30, 16], "out_channels": 16, "kernel": [1, 16], )"
     R"("strides": [1, 8], "pads": [0, 4])",
     kWinograd}};

// One library for each target, since building its runner takes as long as a kernel.
TEST_CASE("outliers and infinite weights give what the direct sum gives", "[outliers]") {
  const Cases direct = {{kSmall, {{"algorithm", "direct"}}},
                        {kUpsampling, {{"algorithm", "direct"}, {"fold_phases", "1"}}}};
  for_each_target(Which::Distinct, [&](const Target& target, int index) {
    Cases cases = {kLayers[index % kLayers.size()], direct[index % direct.size()]};
    if (target.name == "x86-avx2" || target.name == "wasm") {
      cases.push_back(
          {R"("input": [1, 3, 9, 128], "out_channels": 64, "kernel": 1, "input_zeros": 0.5)",
           {{"skips_zeros", "1"}}});
    }
    check_outliers(library_with(target, cases));
  });
}

TEST_CASE("an outlier spoils no neighbour in any kind of layer", "[full]") {
  for_each_target(Which::Distinct, [&](const Target& target, int) {
    for (std::size_t i = 0; i < kLayers.size(); ++i) {
      if (is_in_slice(static_cast<int>(i))) check_outliers(library_with(target, {kLayers[i]}));
    }
  });
}

TEST_CASE("an outlier spoils no neighbour in the Formats of only some CPUs", "[full]") {
  const std::string planes =
      R"("input": [1, 5, 14, 40], "layout": "nchw", "out_channels": 6, "kernel": 3, "pads": 1)";
  const std::string deep = R"("input": [1, 9, 9, 96], "out_channels": 128, "kernel": 3, "pads": 1)";
  check_outliers(
      library_with(find_target("host"), {{planes, {{"algorithm", "winograd"}, {"lanes", "1"}}},
                                         {deep, {{"algorithm", "winograd"}, {"packs_taps", "1"}}}}),
      true);
}

void check_on_tensor_cores(Cases cases) {
  const ScopedVariable choice("CONVC_OPENCL_TENSOR_CORES", "emulated");
  const ScopedVariable plain_loops("POCL_WORK_GROUP_METHOD", "loops");
  for (auto& each : cases) each.second["matrix_tile"] = "1";
  check_outliers(library_with(find_target("opencl"), cases));
}

TEST_CASE("an outlier spoils no neighbour on tensor cores", "[outliers]") {
  check_on_tensor_cores({{kSmall, kWinograd}});
}

TEST_CASE("tensor cores neither drop nor invent a product of zero and infinity", "[full]") {
  check_on_tensor_cores({{kSmall, {{"algorithm", "direct"}}},
                         {kUpsampling + R"(, "dtype": "f16")", {{"algorithm", "direct"}}}});
}

TEST_CASE("no Format drops or invents a product of zero and infinity", "[full]") {
  const std::string transposed = R"("op": "conv_transpose", "strides": 3, )";
  const std::vector<std::string> layers = {
      R"("input": [1, 9, 11, 3], "out_channels": 16, "kernel": 3, "strides": 2, "pads": 1)",
      R"("input": [1, 5, 5, 24], "out_channels": 24, "groups": 24, "kernel": 5, "pads": 2)",
      R"("input": [1, 4, 5, 37], "out_channels": 3, "kernel": 3, "dilations": 2, "pads": 2)",
      R"("input": [1, 6, 7, 20], "layout": "nchw", "out_channels": 9, "kernel": 3, "pads": 1)",
      R"("input": [1, 3, 3, 64], "out_channels": 64, "kernel": 3, "pads": 1, "input_zeros": 0.5)",
      R"("input": [2, 1, 40, 16], "out_channels": 16, "kernel": [1, 9], "pads": [0, 4])",
      transposed + R"("input": [1, 4, 5, 16], "out_channels": 16, "kernel": 5, "pads": 1)",
      transposed +
          R"("input": [1, 4, 5, 8], "out_channels": 8, "groups": 8, "kernel": 2, "dilations": 2)",
      kUpsampling};
  for_each_target(Which::Distinct, [&](const Target& target, int index) {
    Random random(index);
    for (int i = 0; i < 3 * static_cast<int>(layers.size()); ++i) {
      const Problem problem =
          with_dtype(problem_from(layers[i % layers.size()]), i % 4 == 3 ? DType::F16 : DType::F32);
      const std::vector<Candidate> plans = rank_plans(problem, target.schedules.back());
      const int choice = random.integer(0, static_cast<int>(plans.size()) - 1);
      const Plan& plan = plans[i < static_cast<int>(layers.size()) ? 0 : choice].plan;
      if (is_in_slice(i)) check_outliers({"formats", target, {{{problem, {}}, {plan}}}});
    }
  });
}

TEST_CASE("under Winograd, taps of zero stay zero beside an outlier", "[outliers]") {
  const Library library = library_with(
      find_target("host"),
      {{R"("input": [1, 12, 12, 1], "out_channels": 1, "kernel": 3, "pads": 1)", kWinograd}});
  const Problem& problem = library.kernels[0].kernel.problem;
  Operands operands = operands_of(problem, {1, 2, 3, 4, 5}, {0.1, 0, 0, 0, 0.7, 0, 0, 0, 0});
  operands.input.set(5 * 12 + 5, -3.4e30);
  const Array exact = Reference(problem, operands).output();
  const Array output = build(library).runner().run(problem, operands).outputs[0];
  int wrong = 0;
  for (int i = 0; i < output.count(); ++i)
    wrong += std::abs(output.get(i) / exact.get(i) - 1) < 1e-4 ? 0 : 1;
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace convc
