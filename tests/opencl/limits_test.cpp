// Devices that are smaller than a plan.
#include "tests/opencl/support.h"

namespace convc {
namespace {

const std::string kLayer =
    R"("input": [2, 12, 14, 32], "out_channels": 64, "kernel": 3, "pads": 1)";

TEST_CASE("kernels of large work-groups run where those are limited to 64", "[opencl]") {
  const ScopedVariable limit("POCL_MAX_WORK_GROUP_SIZE", "64");
  const Settings large = {{"vectors", "16"}, {"item_vectors", "1"}, {"row_items", "16"}};
  check_library(library_with(opencl(), {{kLayer + R"(, "algorithm": "direct")", large},
                                        {kLayer + R"(, "algorithm": "winograd")", large}}));
}

TEST_CASE("a buffer over the device's limit is refused with that limit", "[opencl]") {
  const Library library = library_with(opencl(), {{kLayer, {{"algorithm", "direct"}}}});
  Execution execution;
  execution.runner = "oclgrind --global-mem-size 65536";
  const PlannedKernel& planned = library.kernels[0];
  const Trial trial{planned.kernel.problem, data_kinds(DType::F32)[0]};
  check_mentions(run_trial(BuiltLibrary(library, execution).runner(), planned.plans, trial).fault,
                 {"the device allows at most 65536", "status 13"});
}

}  // namespace
}  // namespace convc
