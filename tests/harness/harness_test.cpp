// The checker must fail when it should.
#include <cmath>
#include <map>

#include "compiler/plan/targets.h"
#include "tests/test.h"
#include "tools/harness/difference.h"
#include "tools/harness/verification.h"

namespace convc {
namespace {

// Each kernel of faulty_kernels.c, and what its report must say.
const std::map<std::string, std::string> kFaults = {
    {"drops_a_tap", "output [0, 0, 77, 0]"},
    {"is_imprecise", "(bound 1e-05)"},
    {"leaves_one_unwritten", "1 of 198 outputs are unwritten or not finite"},
    {"leaves_a_byte_unwritten", "left outputs unwritten"},
    {"reads_the_workspace", "198 of 198 outputs"},
    {"reads_past_the_input", "past the end of the input: byte 800 of 800"},
    {"reads_before_the_input", "before the start of the input: byte -4"},
    {"writes_the_input", "wrote to the input"},
    {"writes_past_the_output", "past the end of the output"},
    {"writes_between_pixels", "between the rows or pixels"},
    {"writes_past_the_workspace", "past the end of the workspace"},
    {"returns_a_status", "the kernel's own message (status 10)"},
    {"aborts", "signal 6"}};

Runner faulty_runner(const std::string& wrapper = {}, double time_limit = 0) {
  const TemporaryFolder folder;
  std::filesystem::copy(source_path("runtime/include/convc"), folder.path() / "convc");
  run_checked({"cc", "-c", "-I", folder.path(), source_path("tests/harness/faulty_kernels.c"), "-o",
               folder.path() / "kernels.o"});
  std::vector<std::string> names = {"is_right", "hangs"};
  for (const auto& fault : kFaults) names.push_back(fault.first);

  Execution execution;
  execution.cc = "cc";
  execution.runner = wrapper;
  execution.time_limit_seconds = time_limit;
  return {folder.path() / "kernels.o", {"kernel", names}, find_target("cpp"), execution};
}

Problem filter_named(const std::string& name) {
  Problem problem = problem_from(
      R"("input": [1, 1, 200, 1], "out_channels": 1, "kernel": [1, 3], "bias": false)");
  problem.name = name;
  if (name == "leaves_a_byte_unwritten") problem.dtype = problem.weights_dtype = DType::U8;
  return problem;
}

std::string faults_of(const Runner& runner, const std::string& name) {
  std::string faults;
  for (const Trial& trial : verification_trials({filter_named(name), std::nullopt})) {
    faults += run_trial(runner, {Plan{}}, trial).fault;
  }
  return faults;
}

TEST_CASE("verification passes a right kernel and names each kind of fault") {
  const Runner runner = faulty_runner();
  CHECK(faults_of(runner, "is_right").empty());
  for (const auto& [name, report] : kFaults) {
    INFO(name);
    check_mentions(faults_of(runner, name), {report});
  }

  const Verdict timed =
      run_trial(runner, {Plan{}}, timing_trial(filter_named("is_right"), 1, 0.001));
  CHECK(timed.outcome.timed_runs >= 5);
  CHECK(timed.outcome.least_seconds > 0);
  CHECK(timed.outcome.least_seconds <= timed.outcome.median_seconds);
}

TEST_CASE("a run ends at its time limit") {
  const Trial trial{filter_named("hangs"), {}};
  check_mentions(run_trial(faulty_runner({}, 0.05), {Plan{}}, trial).fault, {"time limit"});
}

TEST_CASE("a wrapper that adds to the program's output is reported") {
  const Runner runner = faulty_runner(R"(sh -c 'echo Welcome; exec "$0"')");
  check_mentions(faults_of(runner, "is_right"), {"Welcome", "--runner"});
}

TEST_CASE("the bound follows the plan") {
  const auto bound = [](DType dtype, Algorithm algorithm, Arithmetic arithmetic) {
    Problem problem;
    problem.dtype = dtype;
    problem.precision = Precision::Fast;
    const ErrorSize size = error_bound(problem, {algorithm, arithmetic});
    return std::vector{size.l2, size.largest};
  };
  CHECK(bound(DType::F32, Algorithm::Direct, Arithmetic::F32) == std::vector{1e-5, 3e-5});
  CHECK(bound(DType::F32, Algorithm::Winograd, Arithmetic::F32) == std::vector{2e-5, 1e-4});
  CHECK(bound(DType::F16, Algorithm::Winograd, Arithmetic::F32) == std::vector{5e-4, 1e-3});
  CHECK(bound(DType::F16, Algorithm::Direct, Arithmetic::F16) == std::vector{5e-3, 1e-2});
  CHECK(bound(DType::U8, Algorithm::Winograd, Arithmetic::S16) == std::vector{0.0, 0.0});
}

TEST_CASE("a sample sees any one wrong pixel or channel, and any NaN") {
  const Problem problem =
      problem_from(R"("input": [1, 20, 20, 256], "out_channels": 128, "kernel": 3, "pads": 1)");
  Random random(1);
  const Operands operands = random_operands(problem, {}, random);
  const Array right = Reference(problem, operands).output();
  const auto fault_after = [&](int first, int step, int count, double value) {
    Array output = right;
    for (int i = 0; i < count; ++i) output.set(first + i * step, value);
    Comparison comparison;
    comparison.add(problem, operands, output, false);
    CHECK(comparison.compared() < comparison.elements());
    return comparison.fault(error_bound(problem, {}));
  };
  CHECK(fault_after(0, 0, 0, 0).empty());
  check_mentions(fault_after(47 * 128, 1, 128, 0), {"output [0, 2, 7, "});
  check_mentions(fault_after(93, 128, 400, 0), {", 93] is 0"});
  check_mentions(fault_after(47 * 128 + 5, 0, 1, NAN), {"[0, 2, 7, 5]"});
}

TEST_CASE("run-time sizes are verified from the smallest that has an output") {
  const auto second_size = [](const std::string& keys) {
    const Kernel kernel{problem_from(R"("input": ["?", "?", "?", 2], "out_channels": 1, )" + keys),
                        std::nullopt};
    return verification_trials(kernel).at(data_kinds(DType::F32).size()).problem.input_sizes();
  };
  CHECK(second_size(R"("kernel": 3, "pads": 1)") == Sizes{1, 1, 1, 2});
  CHECK(second_size(R"("kernel": [3, 5])") == Sizes{1, 3, 5, 2});
}

TEST_CASE("distance is counted in steps of the narrower type") {
  CHECK(ulp_distance(DType::F16, 0.9131, 0.9126) == 1);
  CHECK(ulp_distance(DType::F16, -0x1p-24, 0x1p-24) == 2);
  CHECK(ulp_distance(DType::F32, -0.0, 0.0) == 0);
  CHECK(ulp_distance(DType::F32, 1, 2) == 1 << 23);
  CHECK(ulp_distance(DType::S8, -128, 127) == 255);
  const Difference found =
      difference(array_of(DType::F16, {6}, {1, 2, NAN, NAN, INFINITY, INFINITY}),
                 array_of(DType::F32, {6}, {1.0001, 2.004, NAN, 0, INFINITY, -INFINITY}));
  CHECK(found.differing == 1);
  CHECK(found.largest_ulp == 2);
  CHECK(found.largest_at == 1);
  CHECK(found.first_non_finite == std::vector<std::int64_t>{3, 5});
}

}  // namespace
}  // namespace convc
