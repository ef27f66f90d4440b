#include "compiler/codegen/build.h"

#include <Halide.h>
#include <fmt/format.h>

#include <cstring>

#include "compiler/codegen/backend.h"
#include "compiler/codegen/kernels/kernel_cache.h"
#include "compiler/codegen/runtime_sources.h"
#include "compiler/plan/targets.h"
#include "core/llvm/machine_code.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/process.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

// Halide only warns of a pipeline that it knows to be invalid. Without assertions, such a kernel
// would return wrong results.
class StrictReporter : public Halide::CompileTimeErrorReporter {
  void warning(const char* message) override {
    if (std::strstr(message, "guaranteed to fail") != nullptr) error(message);
    fmt::print(stderr, "{}", message);
  }
  [[noreturn]] void error(const char* message) override { throw RunError(message); }
};

ObjectFormat format_of(std::string_view object) {
  const std::string_view magic = object.substr(0, 4);
  if (magic == "\177ELF") return ObjectFormat::Elf;
  if (magic == "\xcf\xfa\xed\xfe") return ObjectFormat::MachO;
  return magic == std::string_view("\0asm", 4) ? ObjectFormat::Wasm : ObjectFormat::Coff;
}

// CET on x86 and BTI on Arm. Some distributions' helpers for atomics are not marked.
Command branch_protection_flags(Processor processor) {
  if (processor == Processor::Arm) return {"-mbranch-protection=standard", "-mno-outline-atomics"};
  return processor == Processor::X86 ? Command{"-fcf-protection=full"} : Command{};
}

// This comes first, so that an unfit compiler shows before the long work.
void write_common_objects(const Build& build) {
  const Target& target = build.target;
  const SystemRules& system = rules_of(target.system);
  const fs::path first = build.work / "last_error.o";
  KernelCache(build.options.cc).provide(target_label(target) + " last_error", first, [&] {
    build.compile("last_error.c", runtime_declarations({}) + amalgamate({"src/last_error.h"}));
  });
  // The `cpp` target's archive is for whatever its compiler is for.
  const bool is_open = target.processor == Processor::Any && target.system == System::Linux;
  if (!is_open && format_of(read_file(first)) != system.format) {
    throw InputError(fmt::format("--cc {:?} does not compile for {} on {}", build.options.cc,
                                 target.name, system.name));
  }
  if (target.system == System::Windows)
    build.compile("windows.c", runtime_declarations({}) +
                                   amalgamate({"src/libc/print.c", "src/libc/stack_probe.c"}));
}

// Apple's linker checks each object's platform and oldest version against the app's.
std::string triple_for(const Build& build) {
  if (rules_of(build.target.system).format != ObjectFormat::MachO) return triple_of(build.target);
  Command question = split_command(build.options.cc);
  question.emplace_back("-print-effective-triple");
  const std::string answer = run_checked(question);
  return answer.substr(0, answer.find('\n'));
}

void archive_objects(const Build& build) {
  std::set<std::string> objects;
  for (const fs::path& file : fs::directory_iterator(build.work)) {
    if (file.extension() == ".o") objects.insert(file);
  }
  write_archive(build.outputs / ("lib" + build.name + ".a"), objects,
                rules_of(build.target.system).format == ObjectFormat::MachO);
}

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
  const ObjectFormat format = rules_of(target.system).format;
  const bool needs_no_sdk = target.system != System::Linux && path.extension() == ".c";
  replace_file(path, needs_no_sdk ? without_system_headers(source) : source);
  Command command = split_command(options.cc);
  if (path.extension() == ".c") {
    // The archive's index has only the symbols of machine code, whatever the project's flags say.
    command.insert(command.end(),
                   {"-x", "c", "-std=gnu99", "-O1", "-fno-lto", "-ffp-contract=off"});
    if (format == ObjectFormat::Elf) {
      for (const std::string& flag : branch_protection_flags(target.processor))
        command.push_back(flag);
    }
  }
  // Code for Windows is always relocatable. For WebAssembly, that is the choice of --cc.
  if (format == ObjectFormat::Elf || format == ObjectFormat::MachO) command.emplace_back("-fPIC");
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

void Build::run(const std::vector<Job>& jobs) const {
  const auto kernels = static_cast<int>(
      std::count_if(jobs.begin(), jobs.end(), [](const Job& job) { return !job.kernel.empty(); }));
  int done = 0;
  run_in_children(
      static_cast<int>(jobs.size()),
      [&](int index) {
        static StrictReporter reporter;
        Halide::set_custom_compile_time_error_reporter(&reporter);
        jobs[index].run();
      },
      [&](int index) {
        return jobs[index].kernel.empty() ? fmt::format("library {:?}", name)
                                          : fmt::format("kernel {:?}", jobs[index].kernel);
      },
      [&](int index) {
        if (options.on_progress && !jobs[index].kernel.empty())
          options.on_progress(++done, kernels);
      },
      options.jobs);
}

void check_embedded_size(std::uint64_t bytes, const std::string& remedy) {
  if (bytes <= kMostEmbeddedBytes) return;
  throw InputError(fmt::format(
      "the archive would hold {} bytes of weights, but a program links with at most {}; {}", bytes,
      kMostEmbeddedBytes, remedy));
}

void stage_library(const std::string& name, const Target& target, const fs::path& folder,
                   const BuildOptions& options, const std::function<void(const Build&)>& fill) {
  for (const std::string& kind : options.emit) {
    if (backend_of(target).can_emit(kind)) continue;
    throw InputError(fmt::format("--emit {}: the target {} has no such output", kind, target.name));
  }
  // Outputs are staged on their final file system, so that publishing them is only renaming.
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing)) existing = existing.parent_path();
  if (!fs::is_directory(existing)) {
    throw InputError(fmt::format("{}: {} is not a folder", folder.string(), existing.string()));
  }
  const TemporaryFolder work;
  const TemporaryFolder outputs(existing);
  Build build{name, target, options, work.path(), outputs.path(), {}};
  if (options.cc.empty()) build.options.cc = default_cc(target);
  write_common_objects(build);
  build.triple = triple_for(build);
  fill(build);
  archive_objects(build);
  write_shared_headers(build);
  fs::create_directories(folder);
  publish_files(build.outputs, folder);
}

}  // namespace convc
