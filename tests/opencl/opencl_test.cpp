// What is particular to OpenCL. The tests of tests/kernels run on it too.
#include <random>

#include "schedules/schedule.h"
#include "tests/opencl/support.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

Problem nine_by_nine(int top, int left, int stride) {
  const std::string pads = std::to_string(top) + ", " + std::to_string(left) + ", 4, 3";
  return problem_from(R"("input": [1, 13, 15, 3], "out_channels": 5, "kernel": 9, )"
                      R"("algorithm": "direct", "pads": [)" +
                      pads + R"(], "strides": )" + std::to_string(stride));
}

TEST_CASE("9x9 is right with each top and each left padding", "[opencl]") {
  std::vector<Problem> problems;
  for (int top = 0; top <= 8; ++top)
    problems.push_back(nine_by_nine(top, (4 * top + 2) % 9, 1 + top % 3));
  check_library(library_of(opencl(), problems));
}

TEST_CASE("9x9 is right with every pair of paddings at every stride", "[full]") {
  std::vector<Problem> problems;
  for (int i = 0; i < 9 * 9 * 3; ++i) {
    if (is_in_slice(i)) problems.push_back(nine_by_nine(i % 9, i / 9 % 9, 1 + i / 81));
  }
  check_library(library_of(opencl(), problems));
}

// Small layers that between them take every path of the schedule.
Library every_kind_of_kernel() {
  const std::string plain = R"("input": [2, 5, 7, 16], "out_channels": 24, "kernel": 3, "pads": 1)";
  const Cases cases = {
      {plain + R"(, "residual": true)",
       {{"algorithm", "direct"}, {"parts", "1"}, {"staging", "1"}}},
      {plain + R"(, "dtype": "f16")", {{"algorithm", "direct"}, {"parts", "2"}, {"staging", "2"}}},
      {plain, {{"algorithm", "direct"}, {"parts", "1"}, {"staging", "0"}}},
      {plain, {{"algorithm", "winograd"}, {"staging", "3"}, {"stage_steps", "4"}}},
      {R"("input": [2, 8, 9, 7], "layout": "nchw", "out_channels": 10, "kernel": 3, "residual": true)",
       {{"algorithm", "winograd"}}},
      {R"("input": [1, "?", "?", 21], "typical": [1, 36, 26, 21], "out_channels": 3, "groups": 3, )"
       R"("kernel": [4, 1], "strides": [1, 4], "pads": [4, 1, 4, 0])",
       {{"algorithm", "winograd"}, {"lanes", "1"}, {"taps_height", "2"}, {"tile_height", "7"}}},
      {plain + R"(, "strides": 2)",
       {{"algorithm", "winograd"}, {"taps_width", "2"}, {"staging", "2"}, {"stage_taps", "1"}}},
      {R"("input": [1, 37, 3, 4], "layout": "nchw", "op": "conv_transpose", "out_channels": 3, )"
       R"("kernel": 3, "strides": 2)",
       {{"algorithm", "direct"}, {"fold_phases", "0"}, {"staging", "3"}}},
      {R"("input": [1, 6, 5, 10], "out_channels": 10, "groups": 10, "kernel": 3, "pads": 1)",
       {{"across_groups", "1"}}},
      {R"("input": [1, 5, 9, 16], "dtype": "f16", "out_channels": 16, "groups": 16, "kernel": 3, "pads": 1)",
       {{"across_groups", "1"},
        {"lanes", "8"},
        {"item_rows", "4"},
        {"stage_taps", "3"},
        {"line_items", "2"}}}};
  return library_with(opencl(), cases);
}

TEST_CASE("Oclgrind finds no invalid access and no race", "[oclgrind]") {
  check_under_oclgrind(every_kind_of_kernel(), "", SIZE_MAX);
}

TEST_CASE("every kind of kernel runs on a device with hardly any local memory", "[oclgrind]") {
  check_under_oclgrind(every_kind_of_kernel(), "--local-mem-size 16 --max-wgsize 7", 1);
}

void check_random_plans(int rounds) {
  const std::vector<std::string> layers = {
      R"("input": [3, 9, 11, 48], "out_channels": 72, "kernel": 3, "pads": 1)",
      R"("input": [2, 74, 6, 5], "layout": "nchw", "out_channels": 22, "groups": 2, "kernel": [2, 5], "pads": 2)",
      R"("input": [2, 5, 4, 32], "op": "conv_transpose", "out_channels": 6, "kernel": 5, "strides": 2, "pads": 1)"};
  const Schedule& schedule = find_schedule(opencl().schedules.back());
  std::mt19937 random(4);
  Library library{"random", opencl(), {}};
  for (int i = 0; i < rounds * static_cast<int>(layers.size()); ++i) {
    Problem problem =
        with_dtype(problem_from(layers[i % layers.size()]), i % 4 == 3 ? DType::U8 : DType::F32);
    problem.name += std::to_string(i);
    problem.algorithm = i % 2 == 0 ? Algorithm::Direct : Algorithm::Winograd;
    const std::vector<Candidate> candidates = rank_plans(problem, schedule.name());
    Plan plan = candidates[random() % candidates.size()].plan;
    for (const Knob& knob : schedule.knobs(problem, plan.format)) {
      plan.knobs[knob.name] =
          knob.lowest + static_cast<int>(random() % (knob.highest - knob.lowest + 1));
    }
    if (rounds < 10 || is_in_slice(i)) library.kernels.push_back({{problem, {}}, {plan}});
  }
  check_library(library);
}

TEST_CASE("a depthwise layer whose phases begin at different inputs", "[opencl]") {
  check_library(library_with(
      opencl(),
      {{R"("input": [2, 2, 8, 16], "op": "conv_transpose", "out_channels": 16, "groups": 16, )"
        R"("kernel": 3, "strides": 2, "dilations": 3, "pads": [3, 1, 1, 3], "output_padding": [1, 0])",
        {{"lanes", "4"},
         {"vectors", "4"},
         {"item_rows", "7"},
         {"item_vectors", "1"},
         {"line_items", "14"},
         {"row_items", "128"},
         {"stage_taps", "16"}}}}));
}

TEST_CASE("any Format with any legal knobs verifies", "[opencl]") {
  check_random_plans(4);
}

TEST_CASE("many more Formats and knobs verify", "[full]") {
  check_random_plans(40);
}

TEST_CASE("Winograd runs in several passes where its intermediates are limited", "[opencl]") {
  const Problem problem = problem_from(
      R"("input": [3, 61, 50, 16], "out_channels": 16, "kernel": 3, "algorithm": "winograd")");
  check_library({"passes",
                 opencl(),
                 {{{problem, {}}, choose_plans(problem, opencl(), {{"pass_megabytes", "1"}})}}});
}

const char* const kAppLayer =
    R"("input": ["?", "?", "?", 4], "typical": [1, 8, 8, 4], "out_channels": 4, "kernel": 3, )"
    R"("pads": 1, "bias": false)";

Library app_library(const Target& target) {
  const Problem problem = problem_from(kAppLayer);
  return {"app", target, {{{problem, {}}, choose_plans(problem, target, {{"staging", "1"}})}}};
}

TEST_CASE("an app's own queue and buffers, the cache folder, and every failure", "[opencl]") {
  const TemporaryFolder folder;
  const std::string app = folder.path() / "app";
  write_library(app_library(opencl()), folder.path());
  run_checked({"cc", "-rdynamic", "-I", folder.path(), source_path("tests/opencl/app.c"),
               folder.path() / "libapp.a", "-lOpenCL", "-lm", "-o", app});
  const auto output_of = [](const Command& command) {
    const ProcessResult result = run_process(command);
    INFO(result.errors);
    CHECK(result.status == 0);
    return result.output;
  };
  const std::string sums = "sums: 16.00 24.00 36.00";
  check_mentions(
      output_of({app, "misuse"}),
      {"prepare is counted: 1", "enqueue: 0", "slow calls: 0", sums,
       "in place: 10 k: input and output are the same memory", "no output: 1", "no kernel: 1",
       "past the end: 6 k: output runs from element 146 to 289, but its buffer has 289",
       "type: 2 k: input has type f16", "context: 10", "huge: 13"});

  const fs::path cache = folder.path() / "new" / "cache";
  check_mentions(output_of({app, "run", cache}), {"from cache: 0", sums});
  check_mentions(output_of({app, "run", cache}), {"from cache: 1", sums});
  const fs::path entry = fs::directory_iterator(cache)->path();
  const std::string good = read_file(entry);
  std::string corrupt = good;
  corrupt[good.size() / 2] ^= 1;
  std::string stale = good;
  stale[8] ^= 1;  // the key
  for (const std::string& bad : {corrupt, stale, good.substr(0, good.size() / 2)}) {
    replace_file(entry, bad);
    check_mentions(output_of({app, "run", cache}), {"from cache: 0", sums});
  }
  check_mentions(output_of({app, "run", cache}), {"from cache: 1", sums});
  check_mentions(output_of({app, "run", entry / "not a folder"}), {"from cache: 0", sums});

  check_mentions(output_of({app, "exhausted"}), {"prepare: 13", "ran out of memory"});
  check_mentions(output_of({app, "unordered"}), {"prepare: 10", "out of order"});
  check_mentions(output_of({"env", "CONVC_OPENCL_DEVICE=no such", app, "run"}),
                 {"device: 11", "\"no such\"", "the devices are 0 ("});
  check_mentions(output_of({"env", "OCL_ICD_VENDORS=" + cache.string(), app, "run"}),
                 {"device: 11"});
  check_mentions(output_of({"oclgrind", "--build-options", "-Dushort=broken", app, "run"}),
                 {"prepare: 12", "did not build", "broken"});
}

TEST_CASE("a foreign host reports its missing driver", "[opencl]") {
  const Library library =
      app_library(find_target(opencl().name == "opencl" ? "arm-opencl" : "opencl"));
  const PlannedKernel& planned = library.kernels[0];
  const Trial trial{planned.kernel.problem, data_kinds(DType::F32)[0]};
  check_mentions(run_trial(BuiltLibrary(library, {}).runner(), planned.plans, trial).fault,
                 {"no OpenCL driver", "status 11"});
}

TEST_CASE("a phone's plans verify, in half precision too", "[opencl]") {
  const std::string layer =
      R"("input": [1, 9, 10, 96], "out_channels": 32, "kernel": 3, "pads": 1)";
  const std::string fast = layer + R"(, "dtype": "f16", "precision": "fast")";
  Library library = library_with(find_target("arm-opencl"),
                                 {{layer, {}},
                                  {fast, {{"algorithm", "direct"}}},
                                  {fast, {{"algorithm", "winograd"}, {"staging", "2"}}}});
  CHECK(library.kernels[0].plans[0].knobs.at("staging") == 0);
  CHECK(precision_of(library.kernels[1].plans[0].format) == Precision::Fast);
  library.target = opencl();
  for (PlannedKernel& planned : library.kernels)
    planned.plans[0].schedule = opencl().schedules.back();
  check_library(library);
}

}  // namespace
}  // namespace convc
