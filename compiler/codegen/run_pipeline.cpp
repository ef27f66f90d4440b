#include "compiler/codegen/backend.h"
#include "compiler/codegen/pipelines.h"
#include "generators/conv/packing.h"
#include "schedules/lowering.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

using Halide::Expr;
using Halide::ImageParam;

void constrain_image(Halide::OutputImageParam image, const Problem& problem, int channels) {
  for (int axis = 0; axis < 4; ++axis) image.dim(axis).set_min(0);
  image.dim(0).set_extent(channels);
  if (problem.layout == Layout::NCHW) image.dim(0).set_stride(Expr());
}

}  // namespace

Halide::Target bare_target(const std::string& halide_target, bool assertions) {
  Halide::Target target(halide_target);
  // Code for Fuchsia differs only in that it leaves x18 alone, which Android, Apple's systems and
  // Windows reserve too.
  if (target.arch == Halide::Target::ARM) target.os = Halide::Target::Fuchsia;
  target.set_features(
      {Halide::Target::NoRuntime, Halide::Target::NoBoundsQuery, Halide::Target::UserContext});
  target.set_feature(Halide::Target::NoAsserts, !assertions);
  return target;
}

void constrain_dense(Halide::OutputImageParam buffer, const std::vector<int>& extents) {
  int stride = 1;
  for (int axis = 0; axis < buffer.dimensions(); ++axis) {
    buffer.dim(axis).set_bounds(0, extents[axis]).set_stride(stride);
    stride *= extents[axis];
  }
}

RunPipeline lower_run(const Problem& given, const Plan& plan, const std::string& symbol,
                      bool assertions, bool is_fallback) {
  const Schedule& schedule = find_schedule(plan.schedule);
  const Platform platform = schedule.platform();
  const Backend& backend = backend_of(platform);
  const Problem problem = problem_as_built(given, schedule);
  const Geometry geometry(problem, plan.format);

  const Halide::Param<int> threads("threads");
  const ImageParam input(stored_type(problem.dtype), 4, kInputBuffer);
  const ImageParam residual(stored_type(problem.dtype), 4, kResidualBuffer);
  const ImageParam weights(packed_weight_type(plan.format.arithmetic), 1, kWeightsBuffer);
  const ImageParam terms(Halide::Int(32), 4, kTermsBuffer);
  constrain_image(input, problem, problem.in_channels);
  constrain_image(residual, problem, problem.out_channels);
  constrain_dense(weights, {static_cast<int>(geometry.weight_count())});
  constrain_dense(terms, geometry.term_extents);

  const auto size = [&](int axis, bool dynamic, int fixed) {
    return dynamic ? input.dim(axis).extent() : Expr(fixed);
  };
  // The runtime may split any batch of more than one item.
  const Inputs inputs{input,
                      residual,
                      unflatten(weights, geometry.weight_extents),
                      terms,
                      size(1, problem.width.dynamic, problem.width.size),
                      size(2, problem.height.dynamic, problem.height.size),
                      size(3, problem.dynamic_batch || problem.batch > 1, 1),
                      backend.half_codec(platform),
                      assertions};
  Lowering lowering{define_convolution(problem, plan.format, inputs), threads, {}};
  constrain_image(lowering.stages.output.output_buffer(), problem, problem.out_channels);
  lowering.pixel_stride = input.dim(1).stride();
  lowering.is_fallback = is_fallback;
  schedule.apply(problem, plan, lowering);

  RunResources resources{
      {{kInputBuffer}, {kResidualBuffer, 0, true}, {lowering.stages.output.name(), 0, true}}};
  backend.finish(problem.name, lowering, resources);
  Halide::Pipeline pipeline(lowering.stages.output);
  add_passes(lowering.passes, pipeline);
  Halide::Module module = pipeline.compile_to_module(
      {threads, input, residual, weights, terms}, symbol,
      bare_target(platform.halide_target, assertions), Halide::LinkageType::External);
  redirect_runtime_calls(module);
  return {module, resources.scratch, resources.program};
}

}  // namespace convc
