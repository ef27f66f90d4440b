#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>
#include <sstream>
#include <utility>

#include "core/layer/names.h"
#include "core/support/error.h"
#include "tools/cli/execution_options.h"
#include "tools/cli/spec_options.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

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

std::string make_rule(const fs::path& archive, const fs::path& spec,
                      const std::vector<fs::path>& data_files) {
  const auto escaped = [](const fs::path& path) {
    std::string text;
    for (const char c : fs::absolute(path).string()) {
      if (c == ' ' || c == '#') text += '\\';
      text.append(c == '$' ? 2 : 1, c);
    }
    return text;
  };
  std::string rule = escaped(archive) + ": " + escaped(spec);
  for (const fs::path& file : data_files) rule += " \\\n  " + escaped(file);
  return rule + '\n';
}

class Compile : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        Flag{"-o,--output", &folder_, "DIR", "The folder to write to"}.required(),
        {"--emit", &emit_, "KINDS", "Also write these, by commas: asm, opencl, cpp, stmt_html"},
        cc_flag(build_.cc),
        {"--no-embed", &no_embed_, "", "Leave weights that the spec gives out of the archive"},
        {"--name", &name_, "NAME", "The library's name, in place of the spec's"},
        {"--depfile", &depfile_, "FILE", "Also write a Make rule that lists the files read"},
    };
    return {"compile", "Write a static library, its C header and its manifest",
            "convc compile upscaler.json --target x86 -o out", joined({spec_.flags(), own})};
  }

  void execute() override {
    build_.emit = parse_emit(emit_);
    if (folder_.empty()) throw InputError("-o: expected a folder");
    if (const std::string fault = identifier_fault(name_); !name_.empty() && !fault.empty()) {
      throw InputError(fmt::format("--name {}: {}", name_, fault));
    }
    Model model = spec_.load_model();
    if (!name_.empty()) model.spec.name = name_;
    const fs::path archive = fs::path(folder_) / ("lib" + model.spec.name + ".a");
    const std::string rule = make_rule(archive, spec_.path, model.spec.data_files);
    Library library = spec_.plan(std::exchange(model.spec, {}));
    if (no_embed_) {
      for (PlannedKernel& planned : library.kernels) planned.kernel.constants.reset();
    }
    write_library(library, folder_, with_progress(build_, library));
    if (!depfile_.empty()) replace_file(depfile_, rule);
    fmt::print("{}: {} kernel{} for {}\n", archive.string(), library.kernels.size(),
               library.kernels.size() == 1 ? "" : "s", library.target.name);
    print_operators_left(model);
  }

 private:
  SpecOptions spec_;
  BuildOptions build_;
  std::string folder_;
  std::string name_;
  std::string depfile_;
  std::vector<std::string> emit_;
  bool no_embed_ = false;
};

}  // namespace

std::unique_ptr<Subcommand> compile_command() {
  return std::make_unique<Compile>();
}

}  // namespace convc
