// C++ source from Halide, followed by the runtime and the wrappers.
#pragma once

#include "compiler/codegen/cpu/cpu_backend.h"

namespace convc {

class CppBackend : public CpuBackend {
 public:
  [[nodiscard]] bool has_machine_code() const override { return false; }
  [[nodiscard]] bool can_emit(const std::string& kind) const override { return kind == "cpp"; }
  [[nodiscard]] std::vector<Job> library_jobs(const Build& build) const override;
  [[nodiscard]] std::string object_of(const Build& build, const std::string& name,
                                      const Halide::Module& module) const override;
  void embed(const Build& build, const std::string& stem, const std::string& symbol,
             std::string_view bytes) const override;
};

}  // namespace convc
