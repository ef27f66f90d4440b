#include "tools/tuner/batch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

#include "core/support/error.h"
#include "tools/harness/built_library.h"

namespace convc {
namespace {

// Empty, or why it failed.
std::string try_to_write(const Library& library, const std::filesystem::path& folder,
                         const BatchOptions& options) {
  const double rounds = std::ceil(1.0 * library.kernels.size() / processor_count());
  const auto write = [&](int /*unused*/) {
    alarm(static_cast<unsigned>(std::ceil(options.build_limit_seconds * rounds)));
    BuildOptions build;
    build.cc = options.execution.cc;
    write_library(library, folder, build);
  };
  try {
    run_in_children(1, write, [](int /*unused*/) { return "the build"; });
    return {};
  } catch (const std::runtime_error& error) {
    const std::string cause = error.what();
    if (cause.find(describe_status(128 + SIGALRM)) == std::string::npos) return cause;
    return fmt::format("the build passed its time limit of {:.0f} s", options.build_limit_seconds);
  }
}

std::shared_ptr<const Runner> link(const Library& library, const std::filesystem::path& folder,
                                   const BatchOptions& options) {
  return std::make_shared<const Runner>(folder / ("lib" + library.name + ".a"),
                                        subjects_of(library), library.target, options.execution);
}

}  // namespace

std::vector<BuiltCandidate> build_candidates(const Problem& problem, const std::vector<Plan>& plans,
                                             const BatchOptions& options) {
  Library library{"candidates", options.target, {}};
  std::vector<BuiltCandidate> built;
  for (const Plan& plan : plans) {
    built.push_back({plan, {}, nullptr, static_cast<int>(built.size()), problem});
    built.back().problem.name = fmt::format("candidate{}", built.back().index);
    library.kernels.push_back({{built.back().problem, {}}, {plan}});
  }
  if (built.empty()) return built;

  const TemporaryFolder folder;
  const std::string fault = try_to_write(library, folder.path(), options);
  if (fault.empty()) {
    const std::shared_ptr<const Runner> runner = link(library, folder.path(), options);
    for (BuiltCandidate& candidate : built) candidate.runner = runner;
  } else if (built.size() == 1) {
    built[0].fault = fault;
  } else {
    for (BuiltCandidate& each : built) each = build_candidates(problem, {each.plan}, options)[0];
  }
  return built;
}

std::size_t running_plan(const Problem& problem, const std::vector<Plan>& plans,
                         const Operands& operands, const BatchOptions& options) {
  if (plans.size() == 1) return 0;
  const Library library{"defaults", options.target, {{{problem, {}}, plans}}};
  const TemporaryFolder folder;
  const std::string fault = try_to_write(library, folder.path(), options);
  if (!fault.empty()) throw RunError(fault);
  return link(library, folder.path(), options)->run(problem, operands).variant;
}

}  // namespace convc
