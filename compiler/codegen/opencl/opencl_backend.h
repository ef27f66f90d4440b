// An OpenCL program, with host code that is built as a CPU's is.
#pragma once

#include "compiler/codegen/cpu/cpu_backend.h"

namespace convc {

class OpenclBackend : public CpuBackend {
 public:
  [[nodiscard]] bool has_device() const override { return true; }
  [[nodiscard]] bool has_doubles() const override { return false; }
  [[nodiscard]] bool has_machine_code() const override { return false; }
  [[nodiscard]] bool can_emit(const std::string& /*kind*/) const override { return true; }
  [[nodiscard]] HalfCodec half_codec(const Platform& platform) const override;
  void finish(const std::string& kernel, Lowering& lowering,
              RunResources& resources) const override;
  void finish(const std::string& kernel, OpLowering& lowering,
              RunResources& resources) const override;
  [[nodiscard]] std::string wrapper_preamble() const override;
  [[nodiscard]] std::string header_includes() const override;
  [[nodiscard]] std::vector<PublicFunction> further_functions(
      const std::string& kernel) const override;
  [[nodiscard]] std::vector<Job> library_jobs(const Build& build) const override;
};

}  // namespace convc
