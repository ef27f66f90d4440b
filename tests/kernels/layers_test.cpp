// Known layers: those that other libraries have got wrong, and those of real networks.
#include <algorithm>
#include <numeric>
#include <set>

#include "generators/conv/geometry.h"
#include "schedules/cpu/cpu_schedule.h"
#include "tests/kernels/support.h"

namespace convc {
namespace {

constexpr int kVariants = 5;

Problem variant_of(const Problem& problem, int variant) {
  constexpr DType kTypes[kVariants] = {DType::F32, DType::F16, DType::U8, DType::F16, DType::S8};
  variant %= kVariants;
  return with_dtype(problem, kTypes[variant], variant == 3 ? Precision::Fast : Precision::Accurate);
}

std::vector<Problem> problems_in(const std::filesystem::path& path) {
  std::vector<Problem> problems;
  for (const Kernel& kernel : read_spec(path).kernels) problems.push_back(kernel.problem);
  return problems;
}

// Keeps the taps, the padding and the length of the reduction, and shrinks the rest.
Problem cut_down(Problem problem, double operations) {
  while (problem.operations() > operations) {
    const Problem smaller = problem.at_size(problem.batch, problem.height.size * 2 / 3 + 1,
                                            problem.width.size * 2 / 3 + 1);
    if (smaller.out_height() >= 3 && smaller.out_width() >= 3 &&
        smaller.operations() < problem.operations() * 0.9) {
      problem = smaller;
    } else if (problem.groups == 1 && problem.out_channels > 4) {
      problem.out_channels = problem.out_channels / 2 + 1;
    } else {
      break;
    }
  }
  return problem;
}

TEST_CASE("awkward layers verify, with the types shared out among the targets", "[awkward]") {
  for_each_target(Which::Distinct, [](const Target& target, int index) {
    std::vector<Problem> problems;
    for (const Problem& problem : problems_in(source_path("tests/cases/awkward.json"))) {
      problems.push_back(variant_of(cut_down(problem, is_foreign(target) ? 4e6 : 1e8), index++));
    }
    check_library(library_of(target, problems));
  });
}

TEST_CASE("awkward layers verify in every type", "[full]") {
  for_each_target(Which::Distinct, [](const Target& target, int number) {
    std::vector<Problem> problems;
    for (const Problem& problem : problems_in(source_path("tests/cases/awkward.json"))) {
      for (int variant = 0; variant < kVariants; ++variant) {
        if (!is_in_slice(number++)) continue;
        problems.push_back(
            variant_of(is_foreign(target) ? cut_down(problem, 5e7) : problem, variant));
      }
    }
    check_library(library_of(target, problems));
  });
}

TEST_CASE("every layer of every network verifies", "[full]") {
  for_each_target(Which::Native, [](const Target& target, int number) {
    const std::filesystem::directory_iterator folder(source_path("benchmarks/networks"));
    std::vector<Problem> problems;
    for (const auto& file : std::set<std::filesystem::path>(begin(folder), end(folder))) {
      for (const Problem& problem : problems_in(file)) {
        if (is_in_slice(number++)) problems.push_back(problem);
      }
    }
    check_library(library_of(target, problems));
  });
}

TEST_CASE("ones_transposed gives its exact table in F32 and F16") {
  const std::vector<Problem> awkward = problems_in(source_path("tests/cases/awkward.json"));
  const Problem ones = *std::find_if(awkward.begin(), awkward.end(), [](const Problem& problem) {
    return problem.name == "ones_transposed";
  });
  std::vector<double> input(25);
  std::iota(input.begin(), input.end(), 0);
  const std::vector<double> table = {0,  1,  3,   6,   9,   7,   4,   //
                                     5,  12, 21,  27,  33,  24,  13,  //
                                     15, 33, 54,  63,  72,  51,  27,  //
                                     30, 63, 99,  108, 117, 81,  42,  //
                                     45, 93, 144, 153, 162, 111, 57,  //
                                     35, 72, 111, 117, 123, 84,  43,  //
                                     20, 41, 63,  66,  69,  47,  24};
  for_each_target(Which::Distinct, [&](const Target& target, int) {
    const Library library =
        library_of(target, {ones, with_dtype(ones, DType::F16, Precision::Fast)});
    const BuiltLibrary built = build(library);
    for (const PlannedKernel& planned : library.kernels) {
      const Problem& problem = planned.kernel.problem;
      CHECK(values_of(built.runner().run(problem, operands_of(problem, input, {1})).outputs[0]) ==
            table);
    }
  });
}

TEST_CASE("F32 keeps its bounds over 20,000 terms, and direct is exact on integers") {
  const std::string layer =
      R"("input": [1, 12, 12, 2222], "out_channels": 16, "kernel": 3, "pads": 1, "algorithm": )";
  const Problem direct = problem_from(layer + R"("direct")");
  // Σ|x·w| is below 2^24.
  const Operands integers = operands_of(direct, {29, 3, 27, -1, 28}, {28, 27, -5, 25, 26, 1, 23});
  const Array exact = Reference(direct, integers).output();
  for_each_target(Which::Native, [&](const Target& target, int) {
    const Library library = library_of(target, {direct, problem_from(layer + R"("winograd")")});
    const BuiltLibrary built = build(library);
    for (const PlannedKernel& planned : library.kernels) {
      for (const Trial& trial : verification_trials(planned.kernel)) {
        check_trial(built.runner(), planned, trial);
      }
    }
    CHECK((built.runner().run(library.kernels[0].kernel.problem, integers).outputs[0].bytes ==
           exact.bytes));
  });
}

TEST_CASE("a depthwise transposed layer of several panels can read a copy of its input") {
  const Problem problem = problem_from(R"("op": "conv_transpose", "input": [1, 5, 9, 48],
      "out_channels": 48, "groups": 48, "kernel": 4, "strides": 2)");
  const Target& target = find_target("host");
  const Settings settings = {{"across_groups", "1"}, {"copy_input", "1"}, {"panels_inside", "0"}};
  check_library({"depthwise", target, {{{problem, {}}, choose_plans(problem, target, settings)}}});
}

TEST_CASE("a layer that reads nothing but padding builds with prefetches") {
  const Problem problem = problem_from(R"("input": [1, 2, 11, 8], "out_channels": 33,
      "kernel": [1, 3], "strides": [4, 1], "pads": [1, 3, 0, 2], "algorithm": "direct")");
  const Target& target = find_target("host");
  const Settings settings = {{"prefetch_images", "1"}, {"copy_input", "1"}};
  check_library({"padding", target, {{{problem, {}}, choose_plans(problem, target, settings)}}});
}

TEST_CASE("run-time sizes work with each algorithm, in both layouts", "[sizes]") {
  const std::vector<std::string> layers = {
      R"("out_channels": 10, "kernel": [3, 4], "strides": [2, 3], "pads": "same")",
      R"("out_channels": 9, "kernel": 3, "pads": 1, "algorithm": "winograd", "residual": true)",
      R"("out_channels": 3, "kernel": 4, "strides": 2, "pads": 1, "op": "conv_transpose")",
      R"("out_channels": 12, "kernel": 3, "groups": 6, "pads": 1)",
      R"("out_channels": 17, "kernel": 1)"};
  for_each_target(Which::Distinct, [&](const Target& target, int index) {
    std::vector<Problem> problems;
    for (const std::string& layer : layers) {
      Problem problem =
          problem_from(R"("input": ["?", "?", "?", 6], "typical": [1, 20, 24, 6], )" + layer);
      problem.layout = (index + problems.size()) % 2 == 0 ? Layout::NHWC : Layout::NCHW;
      problems.push_back(problem.residual ? problem : variant_of(problem, index + problems.size()));
    }
    check_library(library_of(target, problems));
  });
}

TEST_CASE("NCHW verifies with vectors across pixels and across channels", "[sizes]") {
  const std::vector<std::string> layers = {
      R"("input": [2, 5, 9, 21], "out_channels": 6, "kernel": 3, "pads": 1, "residual": true)",
      R"("input": [1, 6, "?", "?"], "typical": [1, 6, 7, 37], "out_channels": 2, "groups": 2,
         "op": "conv_transpose", "kernel": 5, "strides": 2, "pads": 1, "dtype": "f16")"};
  for_each_target(Which::Distinct, [&](const Target& target, int index) {
    Library library{"planes", target, {}};
    for (const Algorithm algorithm : {Algorithm::Direct, Algorithm::Winograd}) {
      for (const bool across_pixels : {false, true}) {
        const std::size_t turn = index + library.kernels.size() / 2 + (across_pixels ? 1 : 0);
        Problem problem = problem_from(R"("layout": "nchw", )" + layers[turn % 2]);
        problem.name += std::to_string(library.kernels.size());
        problem.algorithm = algorithm;
        const std::vector<Candidate> plans = rank_plans(problem, target.schedules.back());
        const auto chosen = std::find_if(plans.begin(), plans.end(), [&](const Candidate& one) {
          return spans_pixels(problem, one.plan.format) == across_pixels;
        });
        if (runs_on_device(target) && chosen == plans.end()) continue;  // it offers only some
        REQUIRE(chosen != plans.end());
        library.kernels.push_back({{problem, {}}, {chosen->plan}});
      }
    }
    check_library(library);
  });
}

TEST_CASE("NCHW verifies where a masked row is wider than a register", "[sizes]") {
  const Problem rows = problem_from(R"("input": [1, 4, 3, "?"], "typical": [1, 4, 3, 40],
      "layout": "nchw", "out_channels": 16, "kernel": 1, "residual": true)");
  // With AVX-512's plan in AVX2's instructions, half of each copied row has an empty mask.
  const Problem narrow = problem_from(R"("op": "conv_transpose", "input": [1, 1, 2, 7],
      "layout": "nchw", "out_channels": 3, "kernel": [1, 2], "strides": [2, 1],
      "dilations": [1, 2], "pads": "same", "algorithm": "direct")");
  for_each_target(Which::Native, [&](const Target& target, int) {
    const auto* schedule =
        dynamic_cast<const CpuSchedule*>(&find_schedule(target.schedules.back()));
    REQUIRE(schedule != nullptr);
    const int lanes = schedule->cpu().float_lanes();
    Library library = library_of(target, {rows, narrow});
    const Settings one_lane_over = {{"lanes", std::to_string(lanes)},
                                    {"vectors", "1"},
                                    {"register_width", std::to_string(lanes + 1)}};
    const Settings across_pixels = {{"lanes", "1"}, {"copy_input", "1"}, {"fold_phases", "0"}};
    library.kernels[0].plans = choose_plans(rows, target, one_lane_over);
    library.kernels[1].plans = choose_plans(narrow, target, across_pixels);
    check_library(library);
  });
}

TEST_CASE("layers that skip zeros verify", "[sizes]") {
  const std::vector<std::string> layers = {
      R"("input": [2, 5, 7, 64], "out_channels": 64, "kernel": 1, "residual": true)",
      R"("input": [1, "?", "?", 144], "typical": [1, 9, 9, 144], "out_channels": 123, "kernel": 1)",
      R"("input": [1, 9, 11, 40], "out_channels": 128, "kernel": 3, "strides": 2, "pads": 1)",
      R"("input": [2, 1, 1, 256], "out_channels": 192, "kernel": 1, "groups": 2)",
      R"("input": [1, 7, 9, 128], "out_channels": 80, "kernel": [2, 1], "dilations": 3)"};
  for_each_target(Which::Native, [&](const Target& target, int index) {
    if (target.processor != Processor::X86) return;
    for (const bool assertions : {false, true}) {
      Library library{"sparse", target, {}};
      for (const std::string& layer : layers) {
        Problem problem = problem_from(R"("input_zeros": 0.6, )" + layer);
        problem.name += std::to_string(library.kernels.size());
        const Settings settings = {{"skips_zeros", "1"},
                                   {"block_width", std::to_string(1 + index++ % 7)},
                                   {"prefetch_weights", assertions ? "0" : "1"}};
        library.kernels.push_back({{problem, {}}, choose_plans(problem, target, settings)});
      }
      check_library(library, assertions);
    }
  });
}

TEST_CASE("a layer that skips zeros may have an epilogue with shared terms") {
  const Problem problem = problem_from(R"("dtype": "f16", "input": [1, "?", "?", 16],
      "typical": [1, 2, 6, 16], "out_channels": 16, "kernel": 1, "strides": [4, 3],
      "residual": true, "activation": {"clamp": [-0.75, 1.5]}, "input_zeros": 0.5)");
  const Target& target = find_target("wasm");
  const Settings settings = {{"skips_zeros", "1"}, {"block_width", "2"}, {"block_height", "1"}};
  check_library({"shared", target, {{{problem, {}}, choose_plans(problem, target, settings)}}});
}

TEST_CASE("Winograd layers that transform their taps in each run verify", "[sizes]") {
  const std::vector<std::string> layers = {
      R"("input": [2, 7, 9, 136], "out_channels": 130, "kernel": 3, "pads": 1)",
      R"("input": [1, 1, "?", 256], "out_channels": 128, "kernel": [1, 7], "strides": 2)"};
  for_each_target(Which::Native, [&](const Target& target, int) {
    Library library{"taps", target, {}};
    for (const std::string& layer : layers) {
      Problem problem = problem_from(layer);
      problem.name += std::to_string(library.kernels.size());
      library.kernels.push_back(
          {{problem, {}}, choose_plans(problem, target, {{"packs_taps", "1"}})});
    }
    check_library(library);
  });
}

TEST_CASE("arm-opencl's host code drives a device from under the emulator", "[opencl]") {
  const TemporaryFolder folder;
  run_checked({"aarch64-linux-gnu-gcc", "-shared", "-fPIC", "-o", folder.path() / "libOpenCL.so.1",
               source_path("tests/opencl/relay/driver.c")});
  const std::string layer =
      R"("input": ["?", 9, "?", 8], "typical": [1, 9, 12, 8], "out_channels": 12, "kernel": 3, )";
  const Library library =
      library_of(find_target("arm-opencl"),
                 {problem_from(layer + R"("algorithm": "winograd", "residual": true)"),
                  with_dtype(problem_from(layer + R"("strides": 2)"), DType::U8)});
  Execution execution;
  execution.runner = "'" CONVC_OPENCL_RELAY
                     "' qemu-aarch64 -L /usr/aarch64-linux-gnu -E 'LD_LIBRARY_PATH=" +
                     folder.path().string() + "'";
  const BuiltLibrary built(library, execution);
  for (const PlannedKernel& planned : library.kernels) {
    const std::vector<Trial> trials = verification_trials(planned.kernel);
    for (const Trial& trial : {trials[2], trials.back()})
      check_trial(built.runner(), planned, trial);
  }
}

TEST_CASE("a combined target runs the best plan that the processor has") {
  const Problem layer = problem_from(R"("input": [1, 6, 7, 9], "out_channels": 5, "kernel": 2)");
  for_each_target(Which::Combined, [&](const Target& target, int) {
    const bool arm = target.processor == Processor::Arm;
    const Problem problem = with_dtype(layer, arm ? DType::F16 : DType::U8, Precision::Fast);
    const Library library = library_of(target, {problem});
    const PlannedKernel& planned = library.kernels[0];
    const Trial trial{planned.kernel.problem, data_kinds(problem.dtype)[0]};
    check_library(library);

    Execution older;
    older.runner = arm ? "qemu-aarch64 -cpu cortex-a72" : "qemu-x86_64 -cpu Haswell";
    const Verdict result = run_trial(BuiltLibrary(library, older).runner(), planned.plans, trial);
    CHECK(result.fault == "");
    CHECK(result.outcome.variant + 1 == static_cast<int>(planned.plans.size()));

    const Library newer = library_of(find_target(arm ? "arm-neon-f16" : "x86-avx512"), {problem});
    check_mentions(run_trial(BuiltLibrary(newer, older).runner(), planned.plans, trial).fault,
                   {"CPU lacks", "status 9"});
  });
}

}  // namespace
}  // namespace convc
