// The back ends, and what some of them share.
#pragma once

#include "compiler/codegen/backend.h"

namespace convc {

const Backend& machine_backend();
const Backend& wasm_backend();
const Backend& cpp_backend();
const Backend& opencl_backend();

// For those whose objects LLVM makes.
class LlvmBackend : public Backend {
 public:
  [[nodiscard]] MachineCode compile(const Build& build, const Platform& platform,
                                    const Halide::Module& module,
                                    const std::string& label) const override;
  void embed(const Build& build, const std::string& stem, const std::string& symbol,
             std::string_view bytes) const override;
};

// The modules as one C++ file, which lacks only the runtime.
std::string cpp_source(const std::string& name, const std::vector<Halide::Module>& modules);

}  // namespace convc
