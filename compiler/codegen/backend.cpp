#include "compiler/codegen/backend.h"

#include "compiler/codegen/cpp/cpp_backend.h"
#include "compiler/codegen/opencl/opencl_backend.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

// The engine that runs it makes the machine code.
class WasmBackend : public CpuBackend {
  [[nodiscard]] bool has_machine_code() const override { return false; }
};

const CpuBackend kCpu;
const WasmBackend kWasm;
const OpenclBackend kOpencl;
const CppBackend kCpp;

}  // namespace

const Backend& backend_of(const Target& target) {
  if (target.uses_opencl) return kOpencl;
  if (target.processor == Processor::Wasm) return kWasm;
  return target.processor == Processor::Any ? kCpp : kCpu;
}

const Backend& backend_of(const Platform& platform) {
  return platform.uses_opencl ? kOpencl : kCpu;
}

}  // namespace convc
