#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>

#include "core/support/error.h"
#include "core/support/files.h"
#include "tools/analysis/explanation.h"
#include "tools/cli/layers/layers.h"

namespace convc {
namespace {

std::string explanations(const Library& library, const PlannedKernel& planned,
                         const ExplainOptions& options, bool json) {
  const Problem& problem = planned.kernel.problem;
  std::vector<std::string> plans;
  for (const Plan& plan : planned.plans) {
    const Explanation explanation(problem, library.target, plan, options);
    plans.push_back(json ? explanation_json(explanation, options)
                         : fmt::format("== {} on {} ==\n\n{}", problem.name, plan.schedule,
                                       explanation_text(explanation, options)));
  }
  if (!json) return fmt::format("{}", fmt::join(plans, "\n"));
  return fmt::format(R"({{"name": "{}", "plans": [{}]}})", problem.name, fmt::join(plans, ", "));
}

}  // namespace

void explain_layers(const Request& request) {
  const Library library = plan_layers(request);
  ExplainOptions options;
  options.fixed = request.fixed_settings();
  options.with_assembly = request.with_assembly;
  options.cpus = request.cpus;
  if (request.candidates > 0) options.candidates = request.candidates;
  if (!request.mca.empty()) options.mca = request.mca;
  const TemporaryFolder folder;
  const auto file = [&](int index) { return folder.path() / std::to_string(index); };
  const int count = static_cast<int>(library.kernels.size());
  std::vector<std::string> entries;
  int done = 0;
  run_in_children(
      count,
      [&](int index) {
        replace_file(file(index),
                     explanations(library, library.kernels[index], options, request.json));
      },
      [&](int index) { return request.place_of(library.kernels[index].kernel.problem); },
      [&](int index) {
        if (count == 1) return;
        fmt::print(stderr, "[{}/{}] explained {}\n", ++done, count,
                   library.kernels[index].kernel.problem.name);
      },
      request.jobs);
  for (int index = 0; index < count; ++index) entries.push_back(read_file(file(index)));
  if (request.json) {
    fmt::print("{{\"version\": 1, \"name\": \"{}\", \"target\": \"{}\", \"kernels\": [\n{}\n]}}\n",
               library.name, library.target.name, fmt::join(entries, ",\n"));
  } else {
    fmt::print("{}", fmt::join(entries, "\n"));
  }
}

}  // namespace convc
