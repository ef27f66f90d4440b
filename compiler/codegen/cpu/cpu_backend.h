// Machine code from Halide, with a C wrapper and runtime built by the target's C compiler.
#pragma once

#include "compiler/codegen/backend.h"

namespace convc {

class CpuBackend : public Backend {
 public:
  [[nodiscard]] bool can_emit(const std::string& kind) const override { return kind != "opencl"; }
  [[nodiscard]] HalfCodec half_codec(const Platform& platform) const override;
  void finish(const std::string& kernel, Lowering& lowering,
              RunResources& resources) const override;
  void finish(const std::string& kernel, OpLowering& lowering,
              RunResources& resources) const override;
  [[nodiscard]] std::string wrapper_preamble() const override;
  [[nodiscard]] std::vector<Job> library_jobs(const Build& build) const override {
    return native_jobs(build);
  }
  [[nodiscard]] std::string object_of(const Build& build, const std::string& name,
                                      const Halide::Module& module) const override;
  void embed(const Build& build, const std::string& stem, const std::string& symbol,
             std::string_view bytes) const override;
};

struct MachineCode {
  std::string object;
  std::uint32_t further_features = 0;  // that it turned out to need, beyond its schedule's
};
MachineCode machine_code_of(const Build& build, const std::string& name,
                            const Halide::Module& module);

}  // namespace convc
