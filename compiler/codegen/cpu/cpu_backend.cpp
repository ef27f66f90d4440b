// Halide's bitcode, finished by LLVM.
#include "compiler/codegen/backends.h"
#include "compiler/codegen/cpu/instructions.h"
#include "compiler/codegen/cpu/wide_offsets.h"
#include "compiler/codegen/kernels/kernel_pipeline.h"
#include "compiler/plan/targets.h"
#include "core/support/files.h"

namespace convc {
namespace {

// The engine that runs it makes the machine code.
class WasmBackend : public LlvmBackend {
 public:
  [[nodiscard]] bool can_emit(const std::string& kind) const override { return kind != "opencl"; }
};

class MachineBackend : public WasmBackend {
 public:
  [[nodiscard]] std::string assembly(const Target& target, const Platform& platform,
                                     const Halide::Module& module) const override {
    const std::string bitcode = output_of(module, Halide::OutputFileType::bitcode);
    return assembly_of_bitcode(bitcode, machine_for(triple_of(target), platform, module));
  }
};

}  // namespace

Numerics Backend::numerics(const Platform& platform, const Halide::Expr& hidden_zero) const {
  return {platform.converts_half ? HalfCodec::instructions() : HalfCodec::integer_arithmetic(),
          true, hidden_zero};
}

void Backend::finish(KernelDraft& draft) const {
  if (draft.takes_strides) draft.passes.emplace_back(widen_offsets);
  draft.passes.emplace_back([&](const Halide::Internal::Stmt& body) {
    return call_instructions(place_in_workspace(body, draft.scratch), draft.platform);
  });
}

MachineCode LlvmBackend::compile(const Build& build, const Platform& platform,
                                 const Halide::Module& module, const std::string& label) const {
  const std::string bitcode = output_of(module, Halide::OutputFileType::bitcode);
  const Machine machine = machine_for(build.triple, platform, module);
  if (!label.empty() && build.emits("asm"))
    replace_file(build.outputs / (label + ".s"), assembly_of_bitcode(bitcode, machine));
  if (!label.empty() && build.emits("stmt_html"))
    replace_file(build.outputs / (label + ".html"),
                 output_of(module, Halide::OutputFileType::stmt_html));
  return compile_bitcode(bitcode, module.name(), machine);
}

void LlvmBackend::embed(const Build& build, const std::string& stem, const std::string& symbol,
                        std::string_view bytes) const {
  write_data_object(build.work / (stem + ".o"), symbol, bytes, build.triple);
}

const Backend& machine_backend() {
  static const MachineBackend backend;
  return backend;
}

const Backend& wasm_backend() {
  static const WasmBackend backend;
  return backend;
}

}  // namespace convc
