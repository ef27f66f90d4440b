#include "compiler/codegen/library.h"

#include <Halide.h>
#include <fmt/format.h>

#include <cstring>

#include "compiler/codegen/backend.h"
#include "compiler/codegen/cpu/branch_protection.h"
#include "compiler/codegen/cpu/objects.h"
#include "compiler/codegen/manifest.h"
#include "compiler/codegen/packed_layout.h"
#include "compiler/codegen/runtime_sources.h"
#include "compiler/codegen/wrapper.h"
#include "compiler/plan/planner.h"
#include "compiler/plan/targets.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/process.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

// For --emit cpp beside another target's archive.
Job portable_job(const Build& build) {
  return {{}, [&build] {
            Library library = build.library;
            library.target = find_target("cpp");
            for (PlannedKernel& k : library.kernels)
              k.plans = choose_plans(k.kernel.problem, library.target);
            replace_file(build.outputs / (library.name + ".cpp"), portable_source(library));
          }};
}

std::vector<Job> jobs_for(const Build& build) {
  const Target& target = build.library.target;
  std::vector<Job> jobs = backend_of(target).library_jobs(build);
  if (build.emits("cpp") && target.processor != Processor::Any) jobs.push_back(portable_job(build));
  return jobs;
}

// Halide only warns of a pipeline that it knows to be invalid. Without assertions, such a kernel
// would return wrong results.
class StrictReporter : public Halide::CompileTimeErrorReporter {
  void warning(const char* message) override {
    if (std::strstr(message, "guaranteed to fail") != nullptr) error(message);
    fmt::print(stderr, "{}", message);
  }
  [[noreturn]] void error(const char* message) override { throw RunError(message); }
};

void write_shared_headers(const Build& build) {
  const std::string prefix = "include/";
  fs::create_directory(build.outputs / "convc");
  for (const auto& [path, text] : runtime_files()) {
    if (path.rfind(prefix, 0) == 0) replace_file(build.outputs / path.substr(prefix.size()), text);
  }
}

}  // namespace

void Build::compile(const std::string& file, const std::string& source) const {
  const fs::path path = work / file;
  const Target& target = library.target;
  const ObjectFormat format = rules_of(target.system).format;
  const bool needs_no_sdk = target.system != System::Linux && path.extension() == ".c";
  replace_file(path, needs_no_sdk ? without_system_headers(source) : source);
  Command command = split_command(options.cc.empty() ? default_cc(target) : options.cc);
  if (path.extension() == ".c") {
    // The archive's index has only the symbols of machine code, whatever the project's flags say.
    command.insert(command.end(), {"-x", "c", "-std=gnu99", "-O1", "-fno-lto"});
    if (format == ObjectFormat::Elf) {
      for (const std::string& flag : branch_protection_flags(target.processor))
        command.push_back(flag);
    }
  }
  // Code for Windows is always relocatable. For WebAssembly, that is the choice of --cc.
  if (format == ObjectFormat::Elf || format == ObjectFormat::MachO) command.emplace_back("-fPIC");
  // Kernels are cached for any compiler and flags, so those must leave no trace in them.
  if (path.extension() == ".s") command.emplace_back("-g0");
  if (path.extension() == ".cpp") {
    // Without exceptions the object needs no C++ library, so it links like any other archive.
    command.insert(command.end(),
                   {"-std=c++17", "-O2", "-fno-exceptions", "-fno-threadsafe-statics"});
  }
  command.insert(command.end(),
                 {"-w", "-ffile-prefix-map=" + work.string() + "=.", "-I", work.string(), "-c",
                  path.string(), "-o", fs::path(path).replace_extension(".o").string()});
  run_checked(command);
}

void run_jobs(const Build& build, const std::vector<Job>& jobs,
              const std::function<void(const Job&)>& finished) {
  run_in_children(
      static_cast<int>(jobs.size()),
      [&](int index) {
        static StrictReporter reporter;
        Halide::set_custom_compile_time_error_reporter(&reporter);
        jobs[index].run();
      },
      [&](int index) {
        return jobs[index].kernel.empty() ? fmt::format("library {:?}", build.library.name)
                                          : fmt::format("kernel {:?}", jobs[index].kernel);
      },
      [&](int index) {
        if (finished) finished(jobs[index]);
      },
      build.options.jobs);
}

void check_embedded_size(std::uint64_t bytes, const std::string& remedy) {
  if (bytes <= kMostEmbeddedBytes) return;
  throw InputError(fmt::format(
      "the archive would hold {} bytes of weights, but a program links with at most {}; {}", bytes,
      kMostEmbeddedBytes, remedy));
}

void write_library(const Library& library, const fs::path& folder, const BuildOptions& options) {
  std::uint64_t embedded = 0;
  for (const PlannedKernel& k : library.kernels)
    embedded += k.kernel.constants ? PackedLayout(k.kernel.problem, k.plans).header.size : 0;
  check_embedded_size(embedded, "compile with --no-embed, and have the app pack them");
  stage_library(library, folder, options, [&](const Build& build) {
    run_jobs(build, jobs_for(build), [&](const Job& job) {
      if (options.on_kernel_built && !job.kernel.empty()) options.on_kernel_built(job.kernel);
    });
    replace_file(build.outputs / (library.name + ".h"), header_source(library));
    replace_file(build.outputs / (library.name + ".manifest.json"), manifest_text(library));
  });
}

void stage_library(const Library& library, const fs::path& folder, const BuildOptions& options,
                   const std::function<void(const Build&)>& fill) {
  for (const std::string& kind : options.emit) {
    if (backend_of(library.target).can_emit(kind)) continue;
    throw InputError(
        fmt::format("--emit {}: the target {} has no such output", kind, library.target.name));
  }
  // Outputs are staged on their final file system, so that publishing them is only renaming.
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing)) existing = existing.parent_path();
  if (!fs::is_directory(existing)) {
    throw InputError(fmt::format("{}: {} is not a folder", folder.string(), existing.string()));
  }
  const TemporaryFolder work;
  const TemporaryFolder outputs(existing);
  const Build build{library, options, work.path(), outputs.path()};
  write_common_objects(build);
  fill(build);
  write_archive(build, build.outputs / ("lib" + library.name + ".a"));
  write_shared_headers(build);
  fs::create_directories(folder);
  publish_files(build.outputs, folder);
}

}  // namespace convc
