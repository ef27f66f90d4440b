#include "tools/analysis/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "compiler/codegen/backend.h"
#include "core/support/error.h"
#include "tools/analysis/marked_schedule.h"
#include "tools/harness/verification.h"

namespace convc {

const std::map<std::string, std::string_view>& profile_sources();

namespace {

// A thousand samples give each share to about a percentage point.
constexpr double kLeastSeconds = 1;

BuiltLibrary build_marked(Library library, Execution execution, const std::filesystem::path& folder,
                          std::string& messages) {
  backend_of(library.target).check_sampling(library.target);
  if (library.target.system != System::Linux && library.target.system != System::Android)
    throw InputError("--profile samples programs on Linux and Android only");

  for (PlannedKernel& planned : library.kernels) {
    planned.kernel.constants.reset();
    for (Plan& plan : planned.plans) plan.schedule = marked_schedule(plan.schedule);
  }
  replace_file(folder / "sampler.c", profile_sources().at("sampler.c"));
  execution.further_sources.push_back(folder / "sampler.c");
  execution.on_messages = [&messages](const std::string& text) { messages = text; };
  return {library, execution};
}

}  // namespace

Profiler::Profiler(Library library, Execution execution)
    : built_(build_marked(std::move(library), std::move(execution), folder_.path(), messages_)) {}

Profile Profiler::run(const PlannedKernel& kernel, int threads, double seconds) {
  const Verdict result =
      run_trial(built_.runner(), kernel.plans,
                timing_trial(kernel.kernel.problem, threads, std::max(seconds, kLeastSeconds)));
  if (!result.fault.empty()) throw RunError("the profiled kernel failed: " + result.fault);

  std::map<std::string, double> samples;
  double total = 0;
  std::istringstream words(messages_);
  for (std::string word, stage; words >> word;) {
    double count = 0;
    if (word == "convc-stage" && words >> stage >> count) samples[stage] += count;
    total += count;
  }
  Profile profile{{}, result.outcome.median_seconds};
  for (const auto& [stage, count] : samples) {
    if (count / total >= 0.005) profile.stages.push_back({stage, count / total});
  }
  std::sort(profile.stages.begin(), profile.stages.end(),
            [](const StageShare& a, const StageShare& b) { return a.share > b.share; });
  return profile;
}

std::string stage_meaning(const std::string& stage) {
  static const std::map<std::string, std::string> meanings = {
      {"source", "copies, pads and converts the input"},
      {"transformed_input", "Winograd's input transform"},
      {"suspect", "Winograd's look for outliers"},
      {"products", "the matrix product"},
      {"output_rows", "the first half of Winograd's output transform"},
      {"output", "the epilogue, the stores, and all that is not listed"},
      {"threads", "handing out tasks, and waiting for other threads"}};
  return meanings.count(stage) != 0 ? meanings.at(stage) : "";
}

}  // namespace convc
