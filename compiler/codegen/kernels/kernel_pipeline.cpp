#include "compiler/codegen/kernels/kernel_pipeline.h"

#include "compiler/codegen/backend.h"
#include "compiler/codegen/kernels/fixed_rounding.h"
#include "core/support/files.h"
#include "generators/conv/packing.h"
#include "generators/ops/words.h"

namespace convc {
namespace {

using Halide::Expr;
using Halide::ImageParam;
using Halide::Param;

// The arguments that every step's kernel begins with.
struct Signature {
  Param<int> threads{"threads"}, first_output{"first_output"}, outputs{"outputs"},
      first_input{"first_input"};
  std::vector<Halide::Argument> arguments{threads, first_output, outputs, first_input};
};

Numerics numerics_of(const Platform& platform, const Signature& signature) {
  return backend_of(platform).numerics(platform, signature.threads >> 31);
}

void constrain_strides(Halide::OutputImageParam buffer, const TensorLayout& layout) {
  for (int axis = 0; axis < buffer.dimensions(); ++axis) {
    const Measure& stride = layout.strides[axis];
    buffer.dim(axis).set_stride(stride.is_fixed ? Expr(static_cast<int>(stride.typical)) : Expr());
    if (!layout.is_banded[axis]) buffer.dim(axis).set_min(0);
  }
}

void constrain_image(Halide::OutputImageParam image, const TensorLayout& layout) {
  constrain_strides(image, layout);
  image.dim(0).set_extent(static_cast<int>(layout.sizes[0].typical));
  if (layout.sizes[0].typical == 1 && layout.strides[0].is_fixed) image.dim(0).set_stride(1);
}

LoweredKernel finished(const Halide::Func& output, KernelDraft draft, const Signature& signature,
                       const std::string& symbol, bool assertions = false) {
  backend_of(draft.platform).finish(draft);
  Halide::Target target = bare_target(Halide::Target(draft.platform.halide_target), assertions);
  target.set_feature(Halide::Target::StrictFloat, draft.has_fixed_rounding);
  if (draft.has_fixed_rounding) fix_rounding(output);
  Halide::Pipeline pipeline(output);
  add_passes(draft.passes, pipeline);
  Halide::Module module = pipeline.compile_to_module(signature.arguments, symbol, target,
                                                     Halide::LinkageType::ExternalPlusArgv);
  redirect_runtime_calls(module);
  return {module, draft.scratch, draft.program};
}

LoweredKernel lower_operation(const OpProblem& problem, const Schedule& schedule,
                              const std::string& symbol, bool is_fallback) {
  std::vector<KernelImage> images;
  Signature signature;
  std::vector<Expr> parameters;
  for (std::size_t i = 0; i < problem.typical.size(); ++i) {
    const Param<int> parameter("size" + std::to_string(i));
    signature.arguments.emplace_back(parameter);
    parameters.emplace_back(parameter);
  }
  std::vector<Halide::Func> inputs;
  for (const TensorLayout& layout : problem.inputs) {
    const ImageParam input(element_type(layout.type), static_cast<int>(layout.sizes.size()),
                           "input" + std::to_string(inputs.size()));
    constrain_strides(input, layout);
    signature.arguments.emplace_back(input);
    inputs.emplace_back(input);
    images.push_back({input.name(), layout.alignment});
  }
  OpFormat format = problem.fixed_format.value_or(OpFormat());
  if (!problem.fixed_format) schedule.choose_format(problem, format);

  OpLowering lowering{define_operation(problem, format, inputs, parameters,
                                       numerics_of(schedule.platform(), signature)),
                      {},
                      is_fallback};
  Halide::Func& output = lowering.stages.output;
  constrain_strides(output.output_buffer(), problem.output);
  for (int axis = 0; axis < problem.rank(); ++axis) {
    if (!problem.output.sizes[axis].is_fixed) continue;
    const auto size = static_cast<int>(problem.output.sizes[axis].typical);
    output.bound(lowering.stages.axes[axis], 0, size).output_buffer().dim(axis).set_extent(size);
  }
  schedule.apply_to_operation(problem, lowering);
  lowering.passes.emplace_back(load_words_by_bytes);
  images.push_back({output.name(), problem.output.alignment});
  const std::shared_ptr<KernelFrame> no_frame;
  LoweredKernel lowered = finished(output,
                                   {symbol, schedule.platform(), lowering.passes, no_frame, images,
                                    problem.fixed_format.has_value()},
                                   signature, symbol);
  // Even without one strict operation, LLVM must not take calls and choices for free of NaN.
  lowered.module.set_any_strict_float(true);
  return lowered;
}

// The pipeline only gives the host's function its arguments, since the schedule writes the kernel.
LoweredKernel lower_fused(const FusedProblem& problem, const Schedule& schedule,
                          const std::string& symbol) {
  Signature signature;
  FusedLowering lowering{numerics_of(schedule.platform(), signature), {}, {}};
  for (std::size_t i = 0; i < problem.typical.size(); ++i) {
    const Param<int> parameter("size" + std::to_string(i));
    signature.arguments.emplace_back(parameter);
    lowering.parameters.emplace_back(parameter);
  }
  std::vector<KernelImage> images;
  for (const TensorLayout& tensor : problem.tensors) {
    const ImageParam image(element_type(tensor.type), 0, "tensor" + std::to_string(images.size()));
    if (&tensor != &problem.tensors.back()) signature.arguments.emplace_back(image);
    lowering.buffers.push_back(image.name());
    images.push_back({image.name(), tensor.alignment});
  }
  schedule.apply_to_fused(problem, lowering);
  std::vector<Lowering::Pass> passes = {[&](const Halide::Internal::Stmt& /*body*/) {
    using Halide::Internal::Call;
    return Halide::Internal::Evaluate::make(
        Call::make(Halide::Int(32), kFrameCall, {1, lowering.groups}, Call::Extern));
  }};
  Halide::Func output("output");
  output() = 0;
  return finished(output, {symbol, schedule.platform(), passes, lowering.frame, images}, signature,
                  symbol);
}

LoweredKernel lower_layer(const LayerSpec& spec, const Schedule& schedule,
                          const std::string& symbol, bool is_fallback) {
  const Platform platform = schedule.platform();

  const Problem problem = problem_as_built(spec.problem, schedule);
  const Geometry geometry(problem, spec.plan.format);

  Signature signature;
  std::vector<ImageParam> reads;
  std::vector<SideTensor> sides;
  for (const TensorLayout& layout : spec.reads) {
    reads.emplace_back(
        element_type(layout.type), 4,
        reads.empty() ? kInputBuffer : kResidualBuffer + std::to_string(reads.size()));
    constrain_image(reads.back(), layout);
    signature.arguments.emplace_back(reads.back());
    if (reads.size() > 1)
      sides.push_back({layout.type, reads.back(), static_cast<int>(layout.sizes[0].typical)});
  }
  const ImageParam weights(packed_weight_type(spec.plan.format.arithmetic), 1, kWeightsBuffer);
  const ImageParam terms(Halide::Int(32), 4, kTermsBuffer);
  constrain_dense(weights, {static_cast<int>(geometry.weight_count())});
  constrain_dense(terms, geometry.term_extents);
  signature.arguments.insert(signature.arguments.end(), {weights, terms});

  const auto size = [&](int axis, bool dynamic, int fixed) {
    return dynamic ? reads[0].dim(axis).extent() : Expr(fixed);
  };
  const Numerics numerics = numerics_of(platform, signature);
  Inputs inputs{
      reads[0],
      unflatten(weights, geometry.weight_extents),
      terms,
      size(1, problem.width.dynamic, problem.width.size),
      size(2, problem.height.dynamic, problem.height.size),
      size(3, problem.dynamic_batch || (spec.takes_strides && problem.batch > 1), problem.batch),
      numerics.half,
      spec.has_assertions,
      to_finish(spec.finish, sides, spec.output.type, numerics)};
  if (spec.band) {
    (spec.band == ir::kColumns ? inputs.column_band : inputs.row_band) =
        Band{signature.first_input, signature.first_output, signature.outputs};
  }
  Lowering lowering{define_convolution(problem, spec.plan.format, inputs), signature.threads, {}};
  for (std::size_t i = 1; i < reads.size(); ++i) {
    if (spec.reads[i].strides[ir::kColumns].typical != 0)
      lowering.side_buffers.push_back(reads[i].name());
  }
  lowering.has_long_finish = sides.empty() && spec.finish.defined() &&
                             ir::operation_count(spec.finish) >= ir::kFunctionOperations;
  constrain_image(lowering.stages.output.output_buffer(), spec.output);
  if (spec.takes_strides) lowering.pixel_stride = reads[0].dim(1).stride();
  lowering.is_fallback = is_fallback;
  schedule.apply(problem, spec.plan, lowering);
  // The output may lie over a tensor that the epilogue reads.
  std::vector<KernelImage> images;
  for (std::size_t i = 0; i < reads.size(); ++i)
    images.push_back({reads[i].name(), spec.reads[i].alignment, i > 0});
  images.push_back({lowering.stages.output.name(), spec.output.alignment, reads.size() > 1});
  // A profiler shows the name of a device's kernel, so a lone layer's is its own.
  return finished(
      lowering.stages.output,
      {spec.takes_strides ? problem.name : symbol, platform, lowering.passes, lowering.frame,
       images, spec.plan.format.fixed_rounding, spec.takes_strides, true},
      signature, symbol, spec.has_assertions);
}

}  // namespace

LoweredKernel lower_kernel(const KernelSpec& spec, const std::string& symbol, bool is_fallback) {
  const Schedule& schedule = find_schedule(spec.schedule);
  if (const auto* layer = std::get_if<LayerSpec>(&spec.work))
    return lower_layer(*layer, schedule, symbol, is_fallback);
  if (const auto* op = std::get_if<OpProblem>(&spec.work))
    return lower_operation(*op, schedule, symbol, is_fallback);
  if (const auto* fused = std::get_if<FusedProblem>(&spec.work))
    return lower_fused(*fused, schedule, symbol);
  return {lower_pack(std::get<PackSpec>(spec.work), schedule.platform(), symbol), {}, {}};
}

Halide::Target bare_target(Halide::Target target, bool assertions) {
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

std::string output_of(const Halide::Module& module, Halide::OutputFileType kind) {
  const MemoryFile file;
  module.compile({{kind, file.path()}});
  return file.contents();
}

}  // namespace convc
