// Values and memory at the edge of what the manual allows.
#include <cmath>

#include "tests/kernels/support.h"

namespace convc {
namespace {

TEST_CASE("NaN passes through every activation") {
  std::vector<Problem> problems;
  for (const char* activation : {R"("relu")", R"("relu6")", R"({"clamp": [null, 1]})", R"("tanh")",
                                 R"({"leaky_relu": 0.1})", R"("silu")", R"("hardswish")"}) {
    const Problem problem = problem_from(
        std::string(R"("input": [1, 1, 3, 1], "out_channels": 19, "kernel": 1, "activation": )") +
        activation);
    problems.push_back(problem);
    if (problems.size() < 4) problems.push_back(with_dtype(problem, DType::F16, Precision::Fast));
  }
  for_each_target(Which::Distinct, [&](const Target& target, int) {
    const Library library = library_of(target, problems);
    const BuiltLibrary built = build(library);
    for (const PlannedKernel& planned : library.kernels) {
      const Problem& problem = planned.kernel.problem;
      const Array output =
          built.runner().run(problem, operands_of(problem, {1, NAN, -1}, {1})).outputs[0];
      int wrong = 0;
      for (int i = 0; i < output.count(); ++i)
        wrong += std::isnan(output.get(i)) == (i / 19 == 1) ? 0 : 1;
      INFO(to_json_text(problem));
      CHECK(wrong == 0);
    }
  });
}

TEST_CASE("an infinity before Winograd and a ReLU leaves no finite, wrong output") {
  const Problem layer = problem_from(R"("input": [1, 14, 14, 8], "out_channels": 8, "kernel": 3,
      "pads": 1, "algorithm": "winograd", "activation": "relu")");
  Random random(1);
  Operands operands = random_operands(layer, data_kinds(layer.dtype)[0], random);
  operands.input.set(std::int64_t{3 * 14 + 3} * 8, INFINITY);
  const Array exact = Reference(layer, operands).output();
  for_each_target(Which::Distinct, [&](const Target& target, int) {
    const Library library = library_of(target, {layer});
    const Array output =
        build(library).runner().run(library.kernels[0].kernel.problem, operands).outputs[0];
    int wrong = 0;
    for (int i = 0; i < output.count(); ++i)
      wrong +=
          std::isfinite(output.get(i)) && std::abs(output.get(i) - exact.get(i)) > 1e-3 ? 1 : 0;
    CHECK(wrong == 0);
  });
}

TEST_CASE("a width that leaves no room for whole blocks is refused with the limit") {
  check_mentions(error_from([] {
                   problem_from(R"("input": [1, 1, 2147483645, 1], "out_channels": 1,
                                   "kernel": [1, 3], "pads": [0, 1])");
                 }),
                 {"width", "2^31 - 2^24"});
  const std::string longest = R"("input": [1, 1, 2130706430, 1], "out_channels": 1,
                                 "kernel": [1, 3], "pads": [0, 1], "algorithm": )";
  const TemporaryFolder folder;
  CHECK_NOTHROW(write_library(
      library_of(find_target("host"),
                 {problem_from(longest + R"("direct")"), problem_from(longest + R"("winograd")")}),
      folder.path()));
}

}  // namespace
}  // namespace convc
