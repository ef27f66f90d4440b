// The schedule for tensor cores, with its instructions emulated.
#include <random>

#include "schedules/schedule.h"
#include "tests/kernels/outlier_checks.h"
#include "tests/opencl/support.h"

namespace convc {
namespace {

const char* const kChoice = "CONVC_OPENCL_TENSOR_CORES";
const std::string kDenseLayer =
    R"("input": [2, 5, 7, 32], "out_channels": 40, "kernel": 3, "pads": 1)";
const std::string kBytes =
    R"(, "quantization": {"input": {"scale": 0.1, "zero_point": 37}, "weights": {"scale": 0.01}, )"
    R"("output": {"scale": 3, "zero_point": 100}}, "weights_dtype": "s8")";

// PoCL 3.1 can miscompile the emulation where it vectorises across work-items.
struct Emulation {
  ScopedVariable choice{kChoice, "emulated"};
  ScopedVariable plain_loops{"POCL_WORK_GROUP_METHOD", "loops"};
};

// Between them, these copy and gather in every arithmetic.
Library every_kind_of_tile() {
  Cases cases = {
      {kDenseLayer + R"(, "dtype": "f16", "residual": true)",
       {{"stage_chunks", "8"}, {"teams", "2"}, {"splits", "0"}}},
      {kDenseLayer, {{"algorithm", "direct"}, {"arithmetic", "bf16x3"}, {"stage_chunks", "16"}}},
      {R"("input": [1, 3, 3, 20], "out_channels": 8, "kernel": 1)", {{"arithmetic", "tf32x3"}}},
      {kDenseLayer, {{"algorithm", "winograd"}, {"arithmetic", "bf16x3"}}},
      {R"("input": [1, 3, 9, 48], "dtype": "f16", "out_channels": 8, "kernel": [2, 3], "pads": 1, )"
       R"("dilations": [1, 2])",
       {{"shares_taps", "1"}, {"stage_chunks", "8"}, {"teams", "1"}, {"splits", "0"}}},
      {R"("input": [1, 2, 3, 42], "dtype": "f16", "out_channels": 35, "groups": 7, "kernel": 2)",
       {{"across_groups", "1"}, {"team_tiles", "1"}}},
      {kDenseLayer + R"(, "precision": "tf32", "strides": 2)", {{"stage_chunks", "4"}}},
      {kDenseLayer + R"(, "dtype": "u8")" + kBytes, {{"stage_chunks", "2"}, {"team_tiles", "2"}}},
      {R"("input": [1, 3, 9, 8], "layout": "nchw", "dtype": "s8", "out_channels": 7, "kernel": 2)" +
           kBytes,
       {}},
      {R"("input": [1, 4, 3, 16], "dtype": "f16", "op": "conv_transpose", "out_channels": 8, )"
       R"("kernel": 3, "strides": 2)",
       {{"fold_phases", "0"}, {"splits", "0"}}}};
  for (auto& each : cases) each.second["matrix_tile"] = "1";
  return library_with(find_target("opencl"), cases);
}

TEST_CASE("Oclgrind finds no invalid access and no race in a matrix tile", "[matrix]") {
  const Emulation emulation;
  check_under_oclgrind(every_kind_of_tile(), "--local-mem-size 1000000", 2);
}

void check_random_tiles(int count) {
  const Emulation emulation;
  const std::vector<std::string> layers = {
      R"("input": ["?", "?", "?", 48], "typical": [2, 9, 11, 48], "out_channels": 72, "kernel": 3, "pads": 1)",
      R"("input": [2, 14, 6, 5], "layout": "nchw", "out_channels": 22, "groups": 2, "kernel": [2, 5], "pads": 2)",
      R"("input": [2, 5, 4, 32], "op": "conv_transpose", "out_channels": 6, "kernel": 5, "strides": 2, "pads": 1)",
      R"("input": [1, 21, 20, 3], "out_channels": 64, "kernel": 7, "strides": 2, "dilations": [1, 2], "pads": 3)",
      R"("input": [3, 7, 7, 272], "out_channels": 256, "kernel": 1)"};
  const Schedule& schedule = find_schedule("opencl-matrix");
  std::mt19937 random(5);
  Library library{"tiles", find_target("opencl"), {}};
  for (int i = 0; i < count; ++i) {
    Problem problem = with_dtype(problem_from(layers[i % layers.size()]),
                                 std::array{DType::F16, DType::F32, DType::U8, DType::F32}[i % 4],
                                 i % 4 == 3 ? Precision::Tf32 : Precision::Accurate);
    problem.name += std::to_string(i);
    problem.quantization.weight_zero_points = {128};
    const std::vector<Candidate> candidates = rank_plans(problem, schedule.name());
    Plan plan = candidates[random() % candidates.size()].plan;
    for (const Knob& knob : schedule.knobs(problem, plan.format))
      plan.knobs[knob.name] =
          knob.lowest + static_cast<int>(random() % (knob.highest - knob.lowest + 1));
    if (count < 10 || is_in_slice(i)) library.kernels.push_back({{problem, {}}, {plan}});
  }
  check_library(library);
}

TEST_CASE("matrix tiles take Winograd's passes, and guards that leave the kernel", "[matrix]") {
  const Emulation emulation;
  const std::string transposed = R"(, "dtype": "f16", "op": "conv_transpose", "kernel": 4)";
  check_library(library_with(
      find_target("opencl"),
      {{R"("input": [6, 20, 20, 64], "out_channels": 8, "kernel": 3, "pads": 1)",
        {{"matrix_tile", "1"}, {"algorithm", "winograd"}, {"pass_megabytes", "1"}}},
       {R"("input": [1, 4, 4, 8], "out_channels": 128, "kernel": 3, "pads": 1)",
        {{"matrix_tile", "1"},
         {"arithmetic", "tf32x3"},
         {"tile_width", "4"},
         {"tile_height", "4"},
         {"vectors", "32"}}},
       {R"("input": [32, 1, 1, 20], "out_channels": 64)" + transposed, {{"matrix_tile", "1"}}},
       {R"("input": [2, 8, 8, 64], "out_channels": 3, "strides": 2, "pads": 1)" + transposed,
        {{"matrix_tile", "1"}}}}));
}

TEST_CASE("one copy of the input serves a line of taps", "[matrix]") {
  const Emulation emulation;
  const Settings sharing = {{"matrix_tile", "1"},
                            {"shares_taps", "1"},
                            {"teams", "1"},
                            {"team_tiles", "1"},
                            {"stage_chunks", "2"}};
  Settings halves = sharing;
  halves["splits"] = "0";
  check_library(library_with(
      find_target("opencl"),
      {{R"("input": ["?", "?", 70, 16], "typical": [2, 4, 70, 16], "dtype": "f16", "out_channels": 8, )"
        R"("kernel": [2, 5], "strides": [2, 1], "pads": [1, 6, 0, 1])",
        halves},
       {R"("input": [3, 4, 2, 64], "dtype": "u8", "out_channels": 8, "kernel": 3, "pads": 1)" +
            kBytes,
        sharing},
       {R"("input": [2, 5, 6, 32], "dtype": "f16", "op": "conv_transpose", "out_channels": 16, )"
        R"("groups": 2, "kernel": 4, "strides": 2, "pads": 1)",
        halves}}));
}

TEST_CASE("groups that share a panel keep their infinities apart", "[matrix]") {
  const Emulation emulation;
  const Settings joined = {{"matrix_tile", "1"}, {"across_groups", "1"}, {"team_tiles", "1"}};
  const Library library = library_with(
      find_target("opencl"),
      {{R"("input": [1, 4, 5, 72], "dtype": "f16", "out_channels": 48, "groups": 12, "kernel": 3, )"
        R"("pads": 1)",
        joined},
       {R"("input": [1, 3, 4, 15], "dtype": "f16", "op": "conv_transpose", "out_channels": 35, )"
        R"("groups": 5, "kernel": 3, "strides": 2)",
        joined}});
  check_library(library);
  check_outliers(library);
}

TEST_CASE("small groups of any width share panels", "[matrix]") {
  for (const int width : {2, 3, 4, 7, 8, 12, 20}) {
    const std::string channels = std::to_string(32 * width);
    const Problem problem =
        problem_from(R"("dtype": "f16", "kernel": 3, "groups": 32, "input": [32, 28, 28, )" +
                     channels + R"(], "out_channels": )" + channels);
    const Format format = choose_plans(problem, find_target("opencl"))[0].format;
    CHECK((format.matrix_tile && format.across_groups));
  }
}

TEST_CASE("any matrix tile with any legal knobs verifies", "[matrix]") {
  check_random_tiles(3);
}

TEST_CASE("many more matrix tiles verify", "[full]") {
  check_random_tiles(60);
}

TEST_CASE("one archive takes tensor cores only where the device has them", "[matrix]") {
  const Library library = library_with(
      find_target("opencl"), {{kDenseLayer + R"(, "dtype": "f16")", {{"matrix_tile", "1"}}}});
  const BuiltLibrary built = build(library);
  const PlannedKernel& planned = library.kernels[0];
  const Trial trial{planned.kernel.problem, data_kinds(DType::F16)[0]};
  for (const auto& [choice, plan] : {std::pair{"", 1}, std::pair{"emulated", 0}}) {
    const ScopedVariable chosen(kChoice, choice);
    const Verdict result = run_trial(built.runner(), planned.plans, trial);
    CHECK(result.fault == "");
    CHECK(result.outcome.variant == plan);
  }
  const ScopedVariable impossible(kChoice, "wgmma");
  check_mentions(run_trial(built.runner(), planned.plans, trial).fault,
                 {"this device takes off or emulated"});
}

TEST_CASE("tensor cores are left out where they would break a promise or a setting", "[matrix]") {
  const std::string large = R"("input": [32, 28, 28, 256], "out_channels": 256, "kernel": 1)";
  const auto arithmetic = [](const std::string& keys, const Settings& fixed = {}) {
    return choose_plans(problem_from(keys), find_target("opencl"), fixed)[0].format.arithmetic;
  };
  CHECK(arithmetic(large) == Arithmetic::BF16x3);
  CHECK(arithmetic(large + R"(, "precision": "tf32")") == Arithmetic::TF32);
  CHECK(arithmetic(large + R"(, "algorithm": "direct")") == Arithmetic::F32);
  CHECK(arithmetic(large, {{"item_rows", "4"}}) == Arithmetic::F32);
  Problem exact = problem_from(large);
  exact.max_error = 2e-6F;
  CHECK(choose_plans(exact, find_target("opencl"))[0].format.arithmetic == Arithmetic::TF32x3);
}

}  // namespace
}  // namespace convc
