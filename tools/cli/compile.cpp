#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>
#include <sstream>
#include <utility>

#include "compiler/plan/targets.h"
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
  Compile() { spec_.is_for_shipping = true; }

  Usage usage() override {
    const Flags own = {
        Flag{"-o,--output", &folder_, "DIR", "The folder to write to"}.required(),
        {"--emit", &emit_, "KINDS", "Also write these, by commas: asm, opencl, cpp, stmt_html"},
        cc_flag(build_.cc),
        {"--no-embed", &no_embed_, "",
         "Leave the weights out of the archive; --whole writes NAME.weights"},
        Flag{"--threads", &threads_, "N", "--whole: the thread count to plan for"}.within(1, 1024),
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
    check_depfile();
    if (spec_.whole.enabled) return compile_whole();
    if (threads_ > 0)
      throw InputError("--threads needs --whole; `convc tune --threads` plans kernels for threads");
    Model model = spec_.load_model();
    if (!name_.empty()) model.spec.name = name_;
    const fs::path archive = fs::path(folder_) / ("lib" + model.spec.name + ".a");
    const std::string rule = make_rule(archive, spec_.path, model.spec.data_files);
    Library library = spec_.plan(std::exchange(model.spec, {}));
    if (no_embed_) {
      for (PlannedKernel& planned : library.kernels) planned.kernel.constants.reset();
    }
    write_library(library, folder_, with_progress(build_, library, spec_.jobs));
    if (!depfile_.empty()) replace_file(depfile_, rule);
    fmt::print("{}: {} kernel{} for {}\n", archive.string(), library.kernels.size(),
               library.kernels.size() == 1 ? "" : "s", target_label(library.target));
    print_operators_left(model);
  }

 private:
  // It is written last, so a fault must show before any output is replaced.
  void check_depfile() const {
    if (depfile_.empty()) return;
    const fs::path file = fs::weakly_canonical(fs::absolute(depfile_));
    if (fs::is_directory(file))
      throw InputError(fmt::format("--depfile {}: it is a folder", depfile_));
    // Compiling makes the output's folder and those above it.
    const fs::path down =
        fs::weakly_canonical(fs::absolute(folder_)).lexically_relative(file.parent_path());
    const bool will_exist = !fs::exists(file.parent_path()) && *down.begin() != "..";
    if (will_exist || (fs::exists(file) && !fs::is_regular_file(file))) return;
    const TemporaryFolder probe(file.parent_path());
  }

  void compile_whole() {
    ModelBuildOptions options = whole_build_options(spec_);
    options.build.cc = build_.cc;
    options.build.emit = build_.emit;
    options.embed = !no_embed_;
    LoadedModel loaded = load_whole(spec_);
    if (!name_.empty()) loaded.name = spec_.model.prefix + name_;
    if (const std::string fault = kernel_name_fault(loaded.name + "_"); !fault.empty()) {
      throw InputError(fmt::format("--name {}: {}", loaded.name, fault));
    }
    const ModelPlan plan = plan_whole(spec_, loaded, threads_);
    std::optional<ModelPlan> portable;
    if (build_.emit.count("cpp") > 0 && plan.target.processor != Processor::Any) {
      SpecOptions for_cpp = spec_;
      for_cpp.target = "cpp";
      for_cpp.settings.clear();
      for_cpp.manifest = for_cpp.tuning = for_cpp.system = "";
      portable = plan_whole(for_cpp, loaded, threads_);
    }
    write_model_library(plan, folder_, options, portable ? &*portable : nullptr);
    const fs::path archive = fs::path(folder_) / ("lib" + plan.name + ".a");
    if (!depfile_.empty())
      replace_file(depfile_, make_rule(archive, spec_.path, loaded.model.data_files));
    fmt::print("{}: {}_run, {} step{} for {}\n", archive.string(), plan.name, plan.steps.size(),
               plan.steps.size() == 1 ? "" : "s", target_label(plan.target));
  }

  SpecOptions spec_;
  BuildOptions build_;
  std::string folder_;
  std::string name_;
  std::string depfile_;
  std::vector<std::string> emit_;
  bool no_embed_ = false;
  int threads_ = 0;
};

}  // namespace

std::unique_ptr<Subcommand> compile_command() {
  return std::make_unique<Compile>();
}

}  // namespace convc
