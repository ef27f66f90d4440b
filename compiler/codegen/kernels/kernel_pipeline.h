// Joins a kernel's algorithm with its schedule.
#pragma once

#include "compiler/codegen/kernels/kernel_spec.h"
#include "compiler/codegen/kernels/runtime_calls.h"
#include "compiler/codegen/opencl/program.h"
#include "schedules/lowering.h"
#include "schedules/schedule.h"

namespace convc {

// A scheduled kernel, for its Backend to finish. The passes that it adds fill in the last two.
struct KernelDraft {
  std::string name;
  Platform platform;
  std::vector<Lowering::Pass>& passes;
  const std::shared_ptr<KernelFrame>& frame;
  std::vector<KernelImage> images;  // what the kernel reads, and then its output
  bool has_fixed_rounding = false;
  bool takes_strides = false;
  bool has_weights = false;
  ScratchSizes scratch{};
  OpenclProgram program{};
};

struct LoweredKernel {
  Halide::Module module;
  ScratchSizes scratch;
  OpenclProgram program;  // without stages on a CPU
};

// Gives `symbol`, and `symbol`_argv, which takes what convc_rt_step or convc_rt_packing describes.
LoweredKernel lower_kernel(const KernelSpec& spec, const std::string& symbol,
                           bool is_fallback = false);
Halide::Module lower_pack(const PackSpec& spec, const Platform& platform,
                          const std::string& symbol);

// For functions that call Halide's runtime nowhere and check nothing, unless asked to.
Halide::Target bare_target(Halide::Target target, bool assertions = false);

// Fixes a buffer's extents, and makes it dense.
void constrain_dense(Halide::OutputImageParam buffer, const std::vector<int>& extents);

std::string output_of(const Halide::Module& module, Halide::OutputFileType kind);

}  // namespace convc
