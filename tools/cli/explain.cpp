#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>

#include "core/support/error.h"
#include "core/support/files.h"
#include "tools/analysis/explanation.h"
#include "tools/cli/spec_options.h"
#include "tools/cli/whole_commands.h"

namespace convc {
namespace {

class Explain : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        {"--json", &json_, "", "Print JSON in place of text"},
        Flag{"--candidates", &options_.candidates, "N", "How many plans to list"}.within(1, 1e6),
        {"--asm", &options_.with_assembly, "", "List the hot loop's instructions"},
        {"--cpu", &options_.cpus, "MODEL", "llvm-mca's model, as neoverse-v2; may be repeated"},
        {"--mca", &options_.mca, "COMMAND", "The llvm-mca to run"},
        Flag{"--threads", &threads_, "N", "--whole: the thread count to plan for"}.within(1, 1024),
        {"--report", &report_, "FILE", "--whole: also write a web page"},
    };
    return {"explain", "Show each kernel's plan, why it was chosen, and what it costs",
            "convc explain upscaler.json --target arm-neon-f16 --cpu neoverse-v2",
            joined({spec_.flags(), own})};
  }

  void execute() override {
    if (spec_.whole.enabled) return explain_whole(spec_, threads_, json_, report_);
    if (threads_ > 0 || !report_.empty()) throw InputError("--threads and --report need --whole");
    const Library library = spec_.plan(spec_.load());
    options_.fixed = spec_.fixed_settings();
    const TemporaryFolder folder;
    const auto file = [&](int index) { return folder.path() / std::to_string(index); };
    const int count = static_cast<int>(library.kernels.size());
    std::vector<std::string> entries;
    int done = 0;
    run_in_children(
        count,
        [&](int index) { replace_file(file(index), describe(library, library.kernels[index])); },
        [&](int index) { return spec_.place_of(library.kernels[index].kernel.problem); },
        [&](int index) {
          if (count == 1) return;
          fmt::print(stderr, "[{}/{}] explained {}\n", ++done, count,
                     library.kernels[index].kernel.problem.name);
        },
        spec_.jobs);
    for (int index = 0; index < count; ++index) entries.push_back(read_file(file(index)));
    if (json_) {
      fmt::print(
          "{{\"version\": 1, \"name\": \"{}\", \"target\": \"{}\", \"kernels\": [\n{}\n]}}\n",
          library.name, library.target.name, fmt::join(entries, ",\n"));
    } else {
      fmt::print("{}", fmt::join(entries, "\n"));
    }
  }

 private:
  [[nodiscard]] std::string describe(const Library& library, const PlannedKernel& planned) const {
    const Problem& problem = planned.kernel.problem;
    std::vector<std::string> plans;
    for (const Plan& plan : planned.plans) {
      const Explanation explanation(problem, library.target, plan, options_);
      plans.push_back(json_ ? explanation_json(explanation, options_)
                            : fmt::format("== {} on {} ==\n\n{}", problem.name, plan.schedule,
                                          explanation_text(explanation, options_)));
    }
    if (!json_) return fmt::format("{}", fmt::join(plans, "\n"));
    return fmt::format(R"({{"name": "{}", "plans": [{}]}})", problem.name, fmt::join(plans, ", "));
  }

  SpecOptions spec_;
  ExplainOptions options_;
  bool json_ = false;
  int threads_ = 0;
  std::string report_;
};

}  // namespace

std::unique_ptr<Subcommand> explain_command() {
  return std::make_unique<Explain>();
}

}  // namespace convc
