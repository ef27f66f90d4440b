// The systems that an archive can be for, and all that differs between them.
#pragma once

#include <cstdint>

namespace convc {

enum class System : std::uint8_t { Linux, Android, MacOs, Ios, Windows, Wasm };
enum class ObjectFormat : std::uint8_t { Elf, MachO, Coff, Wasm };

struct SystemRules {
  const char* name;
  ObjectFormat format;
  // What LLVM and clang are told, with the oldest version that the archive runs on.
  const char *x86_triple, *other_triple;
  bool has_opencl;
  // The C compiler that links a program for it which can run here, if there is one.
  const char* program_cc;
};

// In the order of System.
inline constexpr SystemRules kSystems[] = {
    {"linux", ObjectFormat::Elf, "x86_64-linux-gnu", "aarch64-linux-gnu", true, ""},
    {"android", ObjectFormat::Elf, "x86_64-linux-android21", "aarch64-linux-android21", true, ""},
    {"macos", ObjectFormat::MachO, "x86_64-apple-macos10.14", "arm64-apple-macos11", true, ""},
    {"ios", ObjectFormat::MachO, "x86_64-apple-ios13-simulator", "arm64-apple-ios12", false, ""},
    {"windows", ObjectFormat::Coff, "x86_64-pc-windows-msvc", "aarch64-pc-windows-msvc", false,
     "x86_64-w64-mingw32-gcc"},
    {"wasm", ObjectFormat::Wasm, "", "wasm32", false, "clang --target=wasm32-wasi"},
};

constexpr const SystemRules& rules_of(System system) {
  return kSystems[static_cast<int>(system)];
}

}  // namespace convc
