#include "compiler/codegen/model/kernel_pipeline.h"

#include "compiler/codegen/backend.h"
#include "generators/conv/packing.h"
#include "schedules/lowering.h"
#include "schedules/schedule.h"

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
  const Backend& backend = backend_of(platform);
  return {backend.half_codec(platform), backend.has_doubles(),
          backend.has_machine_code() ? signature.threads >> 31 : Expr()};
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
  if (layout.sizes[0].typical == 1) image.dim(0).set_stride(1);
}

Halide::Module module_of(const Halide::Func& output, const std::vector<Lowering::Pass>& passes,
                         const Signature& signature, const std::string& symbol,
                         const Platform& platform) {
  Halide::Pipeline pipeline(output);
  add_passes(passes, pipeline);
  Halide::Module module =
      pipeline.compile_to_module(signature.arguments, symbol, bare_target(platform.halide_target),
                                 Halide::LinkageType::ExternalPlusArgv);
  redirect_runtime_calls(module);
  return module;
}

RunPipeline lower_operation(const OpProblem& problem, const Schedule& schedule,
                            const std::string& symbol, bool is_fallback) {
  RunResources resources;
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
    resources.images.push_back({input.name(), layout.alignment});
  }
  OpFormat format;
  schedule.choose_format(problem, format);
  const Backend& backend = backend_of(schedule.platform());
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
  resources.images.push_back({output.name(), problem.output.alignment});
  backend.finish(symbol, lowering, resources);
  Halide::Module module =
      module_of(output, lowering.passes, signature, symbol, schedule.platform());
  // Even without one strict operation, LLVM must not take calls and choices for free of NaN.
  module.set_any_strict_float(true);
  return {module, resources.scratch, resources.program};
}

RunPipeline lower_layer(const LayerSpec& spec, const Schedule& schedule, const std::string& symbol,
                        bool is_fallback) {
  const Platform platform = schedule.platform();
  const Backend& backend = backend_of(platform);
  const Problem problem = problem_as_built(spec.problem, schedule);
  const Geometry geometry(problem, spec.plan.format);

  Signature signature;
  std::vector<ImageParam> reads;
  for (const TensorLayout& layout : spec.reads) {
    reads.emplace_back(
        element_type(layout.type), 4,
        reads.empty() ? kInputBuffer : kResidualBuffer + std::to_string(reads.size()));
    constrain_image(reads.back(), layout);
    signature.arguments.emplace_back(reads.back());
  }
  const ImageParam weights(packed_weight_type(spec.plan.format.arithmetic), 1, kWeightsBuffer);
  const ImageParam terms(Halide::Int(32), 4, kTermsBuffer);
  constrain_dense(weights, {static_cast<int>(geometry.weight_count())});
  constrain_dense(terms, geometry.term_extents);
  signature.arguments.insert(signature.arguments.end(), {weights, terms});

  const auto size = [&](int axis, bool dynamic, int fixed) {
    return dynamic ? reads[0].dim(axis).extent() : Expr(fixed);
  };
  Inputs inputs{reads[0],
                {},
                unflatten(weights, geometry.weight_extents),
                terms,
                size(1, problem.width.dynamic, problem.width.size),
                size(2, problem.height.dynamic, problem.height.size),
                size(3, problem.dynamic_batch, problem.batch),
                backend.half_codec(platform),
                false};
  inputs.finish = [&](const Expr& total, const ReadBeside& read) {
    const auto load = [&](ir::Formula part, const std::vector<Expr>& /*position*/) {
      return loaded_value(spec.reads[part->subject].type, read(reads[part->subject]), inputs.half);
    };
    const Expr value =
        to_halide(spec.finish, {{}, {}, total, load}, numerics_of(platform, signature));
    return stored_value(spec.output.type, value, inputs.half);
  };
  if (spec.band) {
    (spec.band == ir::kColumns ? inputs.column_band : inputs.row_band) =
        Band{signature.first_input, signature.first_output, signature.outputs};
  }
  Lowering lowering{define_convolution(problem, spec.plan.format, inputs), signature.threads, {}};
  for (std::size_t i = 1; i < reads.size(); ++i) {
    if (spec.reads[i].strides[ir::kColumns].typical != 0)
      lowering.side_buffers.push_back(reads[i].name());
  }
  lowering.has_long_finish =
      reads.size() == 1 && ir::operation_count(spec.finish) >= ir::kFunctionOperations;
  constrain_image(lowering.stages.output.output_buffer(), spec.output);
  lowering.is_fallback = is_fallback;
  schedule.apply(problem, spec.plan, lowering);
  // The output may lie over a tensor that the epilogue reads.
  RunResources resources;
  for (std::size_t i = 0; i < reads.size(); ++i)
    resources.images.push_back({reads[i].name(), spec.reads[i].alignment, i > 0});
  resources.images.push_back(
      {lowering.stages.output.name(), spec.output.alignment, reads.size() > 1});
  backend.finish(symbol, lowering, resources);
  const Halide::Module module =
      module_of(lowering.stages.output, lowering.passes, signature, symbol, platform);
  return {module, resources.scratch, resources.program};
}

}  // namespace

RunPipeline lower_kernel(const KernelSpec& spec, const std::string& symbol, bool is_fallback) {
  const Schedule& schedule = find_schedule(spec.schedule);
  if (const auto* layer = std::get_if<LayerSpec>(&spec.work))
    return lower_layer(*layer, schedule, symbol, is_fallback);
  if (const auto* op = std::get_if<OpProblem>(&spec.work))
    return lower_operation(*op, schedule, symbol, is_fallback);
  const auto& pack = std::get<PackSpec>(spec.work);
  return {lower_model_pack(pack.problem, pack.format, schedule.platform(), symbol), {}, {}};
}

}  // namespace convc
