// What users stored with a release must keep working.
#include "compiler/codegen/faces/manifest.h"
#include "compiler/codegen/weights/host_packing.h"
#include "core/support/files.h"
#include "tests/kernels/support.h"

namespace convc {
namespace {

TEST_CASE("version 1 manifests rebuild kernels that read version 1 packed weights") {
  const Spec spec = read_spec(source_path("tests/stored/layers.json"));
  for (const std::string name : {"1.0/x86", "1.0/arm", "1.1/x86"}) {
    Library library{spec.name, find_target(name.substr(4)), {}};
    std::string packed;
    for (const Kernel& kernel : spec.kernels) {
      const Problem& problem = kernel.problem;
      const auto manifest = source_path("tests/stored/" + name + ".manifest.json");
      library.kernels.push_back({kernel, plans_from_manifest(manifest, problem, library.target)});
      Constants constants = operands_of(problem, {0}, {3, -7, 1, 0, 12, -2, 5}).constants;
      constants.bias = array_of(problem.bias_dtype(), {problem.out_channels}, {4, -9, 2});
      std::string bytes = pack_on_host(problem, library.kernels.back().plans, constants);
      // That release wrote no checksum.
      packed += name.rfind("1.0", 0) == 0 ? bytes.replace(32, 8, 8, '\0') : bytes;
    }
    INFO(name);
    const bool same_bytes = packed == read_file(source_path("tests/stored/" + name + ".packed"));
    CHECK(same_bytes);
    check_library(library);
  }
}

}  // namespace
}  // namespace convc
