// What Schedule::apply works on.
#pragma once

#include "generators/conv/stages.h"
#include "generators/ops/stages.h"

namespace convc {

struct Lowering {
  Stages stages;
  Halide::Expr threads;  // how many will share the parallel loops; known at run time

  // Rewrites of the lowered statement, for what Halide's directives cannot say. They run in order
  // and may change only speed.
  using Pass = std::function<Halide::Internal::Stmt(const Halide::Internal::Stmt&)>;
  std::vector<Pass> passes;

  Halide::Expr pixel_stride{};  // of the input, in elements; undefined where it is no buffer
  std::vector<std::string> side_buffers{};  // of the output's size, which the epilogue reads
  bool has_long_finish = false;  // the epilogue has a function such as exp, and reads no tensor
};

// What Schedule::apply_to_operation works on.
struct OpLowering {
  OpStages stages;
  std::vector<Lowering::Pass> passes;
};

inline void add_passes(const std::vector<Lowering::Pass>& passes, Halide::Pipeline pipeline) {
  using Halide::Internal::Stmt;
  struct Adapter : Halide::Internal::IRMutator {
    explicit Adapter(Lowering::Pass rewrite) : rewrite(std::move(rewrite)) {}
    using IRMutator::mutate;
    Stmt mutate(const Stmt& body) override { return rewrite(body); }
    Lowering::Pass rewrite;
  };
  for (const Lowering::Pass& pass : passes) pipeline.add_custom_lowering_pass(new Adapter(pass));
}

// The names of the pipeline's buffers in the lowered statement.
inline const std::string kInputBuffer = "input_image";
inline const std::string kResidualBuffer = "residual_image";  // a model's are numbered
inline const std::string kWeightsBuffer = "weights_section";
inline const std::string kTermsBuffer = "terms_section";

// On OpenCL, a loop with this in its name is left for the device's compiler to unroll.
inline const std::string kUnrolledByDevice = "unrolled";
// And a pure extern call of this name is its argument, which Halide then cannot reason about.
inline const std::string kOpaqueCall = "opaque";

}  // namespace convc
