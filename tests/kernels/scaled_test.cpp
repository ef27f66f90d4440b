// Layers of floats whose inputs are scaled to 16 bits.
#include <cmath>

#include "tests/kernels/outlier_checks.h"
#include "tests/opencl/support.h"

namespace convc {
namespace {

// Where the target has such an arithmetic.
void for_each_fast_target(const std::function<void(const Target&, Settings, int)>& test) {
  for_each_target(Which::Distinct, [&](const Target& target, int index) {
    if (target.name == "arm-neon-f16") {
      test(target, {{"arithmetic", "f16"}}, index);
    } else if (target.name.rfind("x86", 0) == 0 || target.name == "wasm") {
      test(target, {{"arithmetic", "scaled_s16"}}, index);
    }
  });
}

const std::string kFast = R"("precision": "fast", )";

TEST_CASE("scaled layers keep their bounds, also beside outliers", "[scaled]") {
  const std::vector<std::pair<std::string, std::string>> layers = {
      {R"("input": [2, "?", 7, 601], "typical": [2, 3, 7, 601], "out_channels": 21, "kernel": 1)",
       "direct"},
      {R"("input": [1, 9, 8, 36], "out_channels": 32, "groups": 2, "kernel": 3, "pads": 1, "strides": 2)",
       "direct"},
      {R"("op": "conv_transpose", "input": [1, 4, 5, 9], "out_channels": 3, "kernel": 3, "strides": 2)",
       "direct"},
      {R"("input": [1, 1, 61, 20], "out_channels": 24, "kernel": [1, 3], "pads": [0, 1])",
       "winograd"}};
  for_each_fast_target([&](const Target& target, Settings settings, int index) {
    Cases cases;
    for (std::size_t i = index % 2; i < layers.size(); i += target.name == "x86-avx2" ? 1 : 2) {
      settings["algorithm"] = layers[i].second;
      cases.emplace_back(kFast + layers[i].first, settings);
    }
    const Library library = library_with(target, cases);
    check_library(library);
    check_outliers(library);
  });
}

TEST_CASE("packing a large scaled tile needs no heap", "[scaled]") {
  const std::string layer =
      R"("op": "conv_transpose", "input": [1, 3, 7, 72], "out_channels": 4, "kernel": 5, )"
      R"("strides": [4, 1], "dilations": [2, 1])";
  const Settings settings = {{"arithmetic", "scaled_s16"}, {"sum_interval", "32"},
                             {"taps_height", "2"},         {"taps_width", "2"},
                             {"tile_height", "5"},         {"tile_width", "7"}};
  check_library(library_with(find_target("wasm"), {{kFast + layer, settings}}));
}

TEST_CASE("scaled sums neither overflow nor vanish at any magnitude", "[scaled]") {
  for_each_fast_target([&](const Target& target, const Settings& settings, int) {
    const Library library = library_with(
        target,
        {{kFast + R"("input": [1, 1, 6, 256], "out_channels": 16, "kernel": 1)", settings}});
    const Problem& problem = library.kernels[0].kernel.problem;
    const BuiltLibrary built = build(library);
    // Equal elements make a sum as large as its two norms allow, and these are just under a power
    // of two.
    for (const double input : {0.9999, 1e-30, 3e-20, 2e19, 3e38}) {
      for (const double weight : {0.9999 / 512, 1e-5}) {
        const Array output =
            built.runner().run(problem, operands_of(problem, {input}, {weight})).outputs[0];
        CHECK(std::abs(output.get(0) / (256 * input * weight) - 1) < 5e-3);
      }
    }
    CHECK(built.runner().run(problem, operands_of(problem, {3, -1}, {1, -2})).outputs[0].get(0) ==
          640);
  });
}

}  // namespace
}  // namespace convc
