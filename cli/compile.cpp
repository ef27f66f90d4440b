#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>
#include <sstream>

#include "cli/built_library.h"
#include "cli/spec_options.h"
#include "spec/error.h"

namespace convc {
namespace {

std::set<std::string> parse_emit(const std::vector<std::string>& lists) {
  const std::set<std::string> legal = {"asm", "opencl", "cpp", "stmt_html"};
  std::set<std::string> kinds;
  std::istringstream stream(fmt::format("{}", fmt::join(lists, ",")));
  for (std::string kind; std::getline(stream >> std::ws, kind, ',');) {
    if (legal.count(kind) == 0) {
      throw InputError(fmt::format("--emit {}: expected {}", kind, fmt::join(legal, ", ")));
    }
    kinds.insert(kind);
  }
  return kinds;
}

class Compile : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        Flag{"-o,--output", &folder_, "DIR", "The folder to write to"}.required(),
        {"--emit", &emit_, "KINDS", "Also write these, by commas: asm, opencl, cpp, stmt_html"},
        cc_flag(build_.cc),
        {"--no-embed", &no_embed_, "", "Leave weights that the spec gives out of the archive"},
    };
    return {"compile", "Write a static library, its C header and its manifest",
            "convc compile upscaler.json --target x86 -o out", joined({spec_.flags(), own})};
  }

  void execute() override {
    build_.emit = parse_emit(emit_);
    if (folder_.empty()) throw InputError("-o: expected a folder");
    Library library = spec_.plan(spec_.load());
    if (no_embed_) {
      for (PlannedKernel& planned : library.kernels) planned.kernel.constants.reset();
    }
    write_library(library, folder_, with_progress(build_, library));
    fmt::print("{}: {} kernel{} for {}\n",
               (std::filesystem::path(folder_) / ("lib" + library.name + ".a")).string(),
               library.kernels.size(), library.kernels.size() == 1 ? "" : "s", library.target.name);
  }

 private:
  SpecOptions spec_;
  BuildOptions build_;
  std::string folder_;
  std::vector<std::string> emit_;
  bool no_embed_ = false;
};

}  // namespace

std::unique_ptr<Subcommand> compile_command() {
  return std::make_unique<Compile>();
}

}  // namespace convc
