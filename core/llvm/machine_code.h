// Finishes Halide's bitcode with LLVM. A system's calling convention, reserved registers, stack
// probes and marks all follow from its triple.
//
// LLVM ends its process on an internal error, so kernels are compiled in children.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace convc {

struct Machine {
  std::string triple;
  std::string features{};   // beyond those that Halide chose, such as "+avx512vnni"
  std::string functions{};  // in LLVM's IR, which are inlined where the bitcode calls them
};

struct MachineCode {
  std::string symbol, object;
};

// Each entry point whose name is `placeholder`..._argv gets `symbol` in the place of that
// beginning. It is a digest of the code, so equal kernels of two libraries merge and others never
// meet.
MachineCode compile_bitcode(std::string_view bitcode, const std::string& placeholder,
                            const Machine& machine);
std::string assembly_of_bitcode(std::string_view bitcode, const Machine& machine);

// An object that defines `const char symbol[]`, aligned for vectors.
void write_data_object(const std::string& path, const std::string& symbol, std::string_view bytes,
                       const std::string& triple);

// A static library of object files, with an index and no timestamps.
void write_archive(const std::string& path, const std::set<std::string>& objects,
                   bool is_for_apple);

}  // namespace convc
