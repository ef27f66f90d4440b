// All that the code of one kernel depends on. Equal specs are generated once.
#pragma once

#include <string>
#include <variant>

#include "compiler/plan/model_plan.h"
#include "generators/ops/fused.h"

namespace convc {

// Tensors have the dimensions (c, x, y, n). `finish` loads them by number, from 1.
struct LayerSpec {
  Problem problem;
  Plan plan;
  ir::Formula finish;  // not defined where it requantizes
  std::vector<TensorLayout> reads;
  TensorLayout output;
  std::optional<ir::ImageAxis> band;
  bool takes_strides = false;  // and any part of the batch
  bool has_assertions = false;
};

struct PackSpec {
  Problem problem;
  Format format;
  bool takes_strides = false;  // and then runs on any CPU, so that one can pack for every plan
};

struct KernelSpec {
  std::string schedule;
  std::variant<OpProblem, LayerSpec, PackSpec, FusedProblem> work;

  // Differs wherever the code could.
  [[nodiscard]] std::string key() const;
};

struct StepKernel {
  KernelSpec spec;
  ir::Shape parameters;  // what the runtime passes for each of the kernel's symbols
};

StepKernel step_kernel(const ModelPlan& plan, const ModelStep& step, std::size_t variant,
                       bool is_banded);
// Of a Map or a Reduce in a reproducible plan.
OpFormat fixed_format(const ModelPlan& plan, const ModelStep& step);
KernelSpec pack_kernel(const ModelPlan& plan, const ModelStep& step, std::size_t variant);

}  // namespace convc
