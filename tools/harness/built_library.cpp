#include "tools/harness/built_library.h"

namespace convc {
namespace {

template <typename Contents>
Runner build_runner(const Contents& contents, const Subjects& subjects,
                    const std::filesystem::path& folder, const Execution& execution,
                    BuildOptions build) {
  const Execution settled = execution.for_target(contents.target);
  build.cc = settled.cc;
  write_library(contents, folder, build);
  return {folder / ("lib" + contents.name + ".a"), subjects, contents.target, settled};
}

}  // namespace

Subjects subjects_of(const Library& library) {
  Subjects subjects{"kernel", {}};
  for (const PlannedKernel& planned : library.kernels)
    subjects.names.push_back(planned.kernel.problem.name);
  return subjects;
}

BuiltLibrary::BuiltLibrary(const Library& library, const Execution& execution, BuildOptions build)
    : runner_(build_runner(library, subjects_of(library), folder_.path(), execution,
                           std::move(build))) {}

BuiltLibrary::BuiltLibrary(const ModelPlan& plan, const Execution& execution, BuildOptions build)
    : runner_(build_runner(plan, {"model", {plan.name}}, folder_.path(), execution,
                           std::move(build))) {}

}  // namespace convc
