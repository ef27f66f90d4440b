#include "compiler/targets.h"

#include <fmt/format.h>

#include "cli/subcommand.h"
#include "harness/runner.h"
#include "spec/error.h"

namespace convc {
namespace {

bool starts(Command command) {
  command.emplace_back("--version");
  try {
    return run_process(command).status == 0;
  } catch (const RunError&) {
    return false;
  }
}

std::string availability(const Target& target) {
  if (runs_natively(target)) return "yes";
  if (!is_foreign(target)) return "no";
  for (const Command& tool : {split_command(default_cc(target)), default_runner_command(target)}) {
    if (!starts(tool)) return "needs " + tool[0];
  }
  return "emulated";
}

class Targets : public Subcommand {
 public:
  Usage usage() override { return {"targets", "List the targets, and which can run here", "", {}}; }

  void execute() override {
    const auto print_row = [](const auto&... cells) { fmt::print("{:<13} {:<10} {}\n", cells...); };
    print_row("target", "runs here", "code");
    for (const Target& target : all_targets()) {
      print_row(target.name, availability(target), target.description);
    }
    print_row("host", "yes", "the default; here it is " + find_target("host").name);
    print_row("reference", "yes", "the interpreter; for `convc run` only");
  }
};

}  // namespace

std::unique_ptr<Subcommand> targets_command() {
  return std::make_unique<Targets>();
}

}  // namespace convc
