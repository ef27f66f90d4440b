// Joins one of a model's kernels with its schedule.
#pragma once

#include "compiler/codegen/model/kernel_spec.h"
#include "compiler/codegen/pipelines.h"

namespace convc {

// Gives `symbol`, and `symbol`_argv, which takes what convc_rt_step describes.
RunPipeline lower_kernel(const KernelSpec& spec, const std::string& symbol,
                         bool is_fallback = false);

}  // namespace convc
