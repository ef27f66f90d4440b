#include "compiler/codegen/cpu/objects.h"

#include <Halide.h>
#include <fmt/format.h>

#include <set>

#include "compiler/codegen/cpu/apple_marks.h"
#include "compiler/codegen/cpu/branch_protection.h"
#include "compiler/codegen/cpu/stack_probe.h"
#include "compiler/codegen/runtime_sources.h"
#include "compiler/plan/targets.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/process.h"

namespace convc {
namespace {

using Halide::OutputFileType;

// In the order of ObjectFormat. {0} is the symbol, and {1} gives its bytes, and {2} is their count.
constexpr const char* kDataSources[] = {
    ".section .rodata\n.balign 64\n.globl {0}\n.hidden {0}\n{0}:\n{1}\n"
    ".section .note.GNU-stack,\"\",%progbits\n",
    ".section __TEXT,__const\n.balign 64\n.globl _{0}\n.private_extern _{0}\n_{0}:\n{1}\n",
    ".section .rdata,\"dr\"\n.balign 64\n.globl {0}\n{0}:\n{1}\n",
    ".section .rodata.{0},\"\",@\n.balign 64\n.globl {0}\n.hidden {0}\n.type {0},@object\n"
    "{0}:\n{1}\n.size {0}, {2}\n"};

constexpr const char* kFirstObject = "last_error.o";

ObjectFormat format_of(std::string_view object) {
  const std::string_view magic = object.substr(0, 4);
  if (magic == "\177ELF") return ObjectFormat::Elf;
  if (magic == "\xcf\xfa\xed\xfe") return ObjectFormat::MachO;
  return magic == std::string_view("\0asm", 4) ? ObjectFormat::Wasm : ObjectFormat::Coff;
}

bool needs_own_probe(const Target& target) {
  return target.system == System::Windows && target.processor == Processor::X86;
}

// Schedules lower for no system in particular. LLVM then follows this one's calling convention,
// reserved registers and stack probes.
Halide::Module for_system(const Halide::Module& module, const SystemRules& system) {
  if (*system.halide_os == '\0') return module;
  Halide::Target target = module.target();
  target.os = Halide::Target(fmt::format("x86-64-{}", system.halide_os)).os;
  // Windows requires unwind tables, and Apple frame pointers.
  target.set_feature(Halide::Target::EnableBacktraces);
  Halide::Module moved(module.name(), target, module.get_metadata_name_map());
  for (const auto& buffer : module.buffers()) moved.append(buffer);
  for (const auto& function : module.functions()) moved.append(function);
  moved.set_any_strict_float(module.any_strict_float());
  moved.set_conceptual_code_stmt(module.get_conceptual_stmt());
  return moved;
}

std::string output_of(const Halide::Module& module, OutputFileType kind) {
  const MemoryFile file;
  module.compile({{kind, file.path()}});
  return file.contents();
}

std::string with_marks(const std::string& assembly, const Target& target) {
  const bool is_elf = rules_of(target.system).format == ObjectFormat::Elf;
  return is_elf ? with_branch_protection(assembly, target.processor) : assembly;
}

// LLVM does not tell the assembler which extensions it used. Empty for other processors.
std::string arm_architecture(const Halide::Target& target) {
  if (target.arch != Halide::Target::ARM) return {};
  return target.has_feature(Halide::Target::ARMv86a) ? "armv8.6-a+fp16" : "armv8.2-a+fp16+dotprod";
}

// Edits a finished object, which may have come from the cache.
void adapt_to_linker(const Build& build, const std::filesystem::path& object) {
  const Target& target = build.library.target;
  if (needs_own_probe(target)) replace_file(object, with_own_stack_probe(read_file(object)));
  if (rules_of(target.system).format == ObjectFormat::MachO)
    replace_file(object, with_marks_of(read_file(build.work / kFirstObject), read_file(object)));
}

}  // namespace

std::string write_object(const Build& build, const std::string& stem, const Halide::Module& lowered,
                         const std::string& name) {
  const Target& target = build.library.target;
  const SystemRules& system = rules_of(target.system);
  const Halide::Module module = for_system(lowered, system);
  // Branch protection is added to the text. Other formats' assemblers may not know LLVM's syntax.
  const bool is_assembled = system.format == ObjectFormat::Elf;
  const bool shows_assembly = !name.empty() && build.emits("asm");
  const std::string architecture = arm_architecture(module.target());
  std::string assembly;
  if (is_assembled || shows_assembly || module.target().has_feature(Halide::Target::AVX512_Zen4))
    assembly = with_marks(output_of(module, OutputFileType::assembly), target);
  if (is_assembled) {
    // Older clangs ignore the directive `.arch`, so the architecture is a flag.
    BuildOptions options = build.options;
    if (options.cc.empty()) options.cc = default_cc(target);
    if (!architecture.empty()) options.cc += " -march=" + architecture;
    Build{build.library, options, build.work, build.outputs}.compile(stem + ".s", assembly);
  } else {
    replace_file(build.work / (stem + ".o"), output_of(module, OutputFileType::object));
  }
  if (shows_assembly) {
    replace_file(build.outputs / (name + ".s"),
                 (architecture.empty() ? "" : ".arch " + architecture + "\n") + assembly);
  }
  if (!name.empty() && build.emits("stmt_html"))
    replace_file(build.outputs / (name + ".html"), output_of(module, OutputFileType::stmt_html));
  return assembly;
}

void write_data_object(const Build& build, const std::string& stem, const std::string& symbol,
                       std::string_view bytes) {
  const Target& target = build.library.target;
  replace_file(build.work / (stem + ".bin"), bytes);
  const char* source = kDataSources[static_cast<int>(rules_of(target.system).format)];
  build.compile(stem + ".s", with_marks(fmt::format(fmt::runtime(source), symbol,
                                                    ".incbin \"" + stem + ".bin\"", bytes.size()),
                                        target));
}

void write_common_objects(const Build& build) {
  const Target& target = build.library.target;
  try {
    build.compile(std::filesystem::path(kFirstObject).replace_extension(".c"),
                  runtime_declarations() + amalgamate({"src/last_error.h"}));
  } catch (const RunError& error) {
    if (target.system == System::Linux || !build.options.cc.empty()) throw;
    throw RunError(fmt::format("{}; building for {} needs clang, or its own compiler as --cc",
                               error.what(), rules_of(target.system).name));
  }
  // The `cpp` target's archive is for whatever its compiler is for.
  const bool is_open = target.processor == Processor::Any && target.system == System::Linux;
  if (!is_open &&
      format_of(read_file(build.work / kFirstObject)) != rules_of(target.system).format) {
    throw InputError(fmt::format("--cc {:?} does not compile for {} on {}", build.options.cc,
                                 target.name, rules_of(target.system).name));
  }
  if (target.system == System::Windows)
    build.compile("print.c", runtime_declarations() + amalgamate({"src/libc/print.c"}));
  if (needs_own_probe(target)) build.compile("stack_probe.s", stack_probe_source());
}

void write_archive(const Build& build, const std::filesystem::path& archive) {
  const Target& target = build.library.target;
  std::set<std::string> objects;
  for (const auto& entry : std::filesystem::directory_iterator(build.work)) {
    if (entry.path().extension() == ".o") objects.insert(entry.path().string());
  }
  for (const std::string& object : objects) adapt_to_linker(build, object);
  // This chooses the form of the index. Windows' linkers read GNU's.
  const bool is_apple = rules_of(target.system).format == ObjectFormat::MachO;
  const Halide::Target form(is_apple ? "x86-64-osx" : "x86-64-linux");
  // LLVM ends its process when it cannot write.
  run_in_children(
      1,
      [&](int /*index*/) {
        Halide::create_static_library({objects.begin(), objects.end()}, form, archive.string());
      },
      [&](int /*index*/) { return "cannot write " + archive.filename().string(); });
}

}  // namespace convc
