#include <Halide.h>  // first, since the runtime declares its buffers only where Halide has not

#include <fmt/format.h>

#include <numeric>

#include "compiler/codegen/kernels/kernel_pipeline.h"
#include "compiler/codegen/weights/host_packing.h"
#include "compiler/codegen/weights/packed_layout.h"
#include "core/support/error.h"
#include "generators/conv/convolution.h"
#include "generators/conv/matrix_tile.h"
#include "generators/conv/packing.h"
#include "schedules/lowering.h"
#include "schedules/schedule.h"
#include "schedules/statements.h"

namespace convc {
namespace {

using Halide::Expr;
using Halide::Func;
using Halide::ImageParam;

struct PackPipeline {
  PackPipeline(const Problem& problem, const Format& format);

  ImageParam weights;
  ImageParam bias;
  Halide::Pipeline pipeline;
};

// Packing has no workspace, and Halide calls malloc for over 16 KB of any other kind of memory.
Halide::Internal::Stmt without_heap(const Halide::Internal::Stmt& body) {
  using Halide::Internal::Allocate;
  return RewriteEach<Allocate>([](const Allocate* each) -> Halide::Internal::Stmt {
           if (each->constant_allocation_size() == 0) return each;
           return Allocate::make(each->name, each->type, Halide::MemoryType::Register,
                                 each->extents, each->condition, each->body, Expr(), {},
                                 each->padding);
         })
      .mutate(body);
}

// All points of a run's scales come from one pass over its weights.
void arrange_weight_scales(int lanes, Packing& packing) {
  using dim::lane, dim::u, dim::v;
  const Halide::Var some("some_lanes");
  const std::vector<Halide::RVar> each = packing.terms.rvars(), r = packing.sizes.rvars();
  packing.terms.update()
      .split(lane, some, lane, lanes)
      .reorder(lane, each[0], each[1], some)
      .vectorize(lane)
      .never_partition_all();
  packing.sizes.compute_at(packing.terms, some).store_in(Halide::MemoryType::Stack).vectorize(lane);
  packing.sizes.update().reorder(lane, u, v, r[0], r[1]).vectorize(lane).never_partition_all();
  for (Func& stage : packing.sized_transforms)
    stage.compute_at(packing.sizes, r[0]).store_in(Halide::MemoryType::Stack).never_partition_all();
  if (packing.sized_transforms.size() > 1) packing.sized_transforms.back().vectorize(lane);
}

PackPipeline::PackPipeline(const Problem& problem, const Format& format)
    : weights(stored_type(problem.weights_dtype), CONVC_RT_MAX_DIMENSIONS, "raw_weights"),
      bias(stored_type(problem.bias_dtype()), 1, "raw_bias") {
  for (int axis = 0; axis < weights.dimensions(); ++axis)
    weights.dim(axis).set_min(0).set_stride(Expr());
  bias.dim(0).set_min(0).set_stride(Expr());
  const Geometry g(problem, format);
  Packing packing = define_packing(problem, format, {weights, bias});

  Halide::Region region;
  for (const int extent : g.weight_extents) region.emplace_back(0, extent);
  const Halide::RDom r(region, "r_packed");
  std::vector<Expr> place;
  for (int axis = 0; axis < r.dimensions(); ++axis) place.emplace_back(r[axis]);
  Func flat("flat_weights");
  flat(dim::i) = Halide::undef(packing.weights.type());
  flat(dense_index(stored_place(format, place), g.weight_extents)) = packing.weights(place);
  declare_distinct_writes(flat);
  constrain_dense(flat.output_buffer(), {static_cast<int>(g.weight_count())});
  constrain_dense(packing.terms.output_buffer(), g.term_extents);

  if (!packing.transforms.empty()) {
    // Eight lanes of a whole tile's doubles still fit on the stack.
    const Halide::RVar lanes("lanes"), lane("in_lanes");
    flat.update()
        .split(r[2], lanes, lane, std::gcd(format.lanes, 8))
        .reorder(lane, r[7], r[8], lanes, r[0], r[1], r[3], r[4], r[5], r[6], r[9])
        .vectorize(lane);
    for (Func& stage : packing.transforms) {
      stage.compute_at(flat, lanes).store_in(Halide::MemoryType::Stack).never_partition_all();
    }
    if (packing.transforms.size() > 1) packing.transforms.back().vectorize(dim::lane);
    if (packing.largest_tap.defined()) {
      packing.largest_tap.compute_at(flat, lanes).vectorize(dim::lane);
      packing.largest_tap.update().vectorize(dim::lane);
    }
  }
  if (packing.sizes.defined()) arrange_weight_scales(std::gcd(format.lanes, 8), packing);
  if (format.matrix_tile && packing.transforms.empty()) flat.update().vectorize(r[0]);
  flat.update().never_partition_all();
  packing.terms.never_partition_all();
  pipeline = Halide::Pipeline({flat, packing.terms, packing.refused_channel});
  add_passes({without_heap}, pipeline);
}

Halide::Buffer<> section_buffer(std::string& packed, const convc_rt_section& section,
                                Halide::Type type) {
  const std::vector<int> extents(
      std::begin(section.extents),
      std::find(std::begin(section.extents), std::end(section.extents), 0));
  return Halide::Buffer<>(type, packed.data() + section.offset, extents);
}

}  // namespace

Halide::Module lower_pack(const PackSpec& spec, const Platform& platform,
                          const std::string& symbol) {
  PackPipeline pack(spec.problem, spec.format);
  Halide::Target target(platform.halide_target);
  if (spec.takes_strides) target = Halide::Target(target.os, target.arch, target.bits);
  target.set_feature(Halide::Target::StrictFloat, spec.format.fixed_rounding);
  for (int axis = 0; axis < CONVC_RT_MAX_DIMENSIONS && !spec.takes_strides; ++axis)
    pack.weights.dim(axis).set_stride(weights_strides(spec.problem)[axis]);
  return pack.pipeline.compile_to_module({pack.weights, pack.bias}, symbol, bare_target(target),
                                         Halide::LinkageType::ExternalPlusArgv);
}

std::string pack_on_host(const Problem& problem, const std::vector<Plan>& plans,
                         const Constants& constants) {
  const PackedLayout layout(problem, plans);
  std::string packed(layout.header.size, '\0');

  std::vector<halide_dimension_t> view;
  for (const WeightsDimension& dimension : weights_view(problem)) {
    view.emplace_back(0, dimension.extent, weights_strides(problem)[view.size()]);
  }
  Array weights = constants.weights;
  Array bias = constants.bias.value_or(Array::zeros(problem.bias_dtype(), {problem.out_channels}));
  const Halide::Target host = Halide::get_host_target();
  for (std::size_t i = 0; i < plans.size(); ++i) {
    PackPipeline pack(problem, plans[i].format);
    pack.weights.set(Halide::Buffer<>(pack.weights.type(), weights.bytes.data(),
                                      static_cast<int>(view.size()), view.data()));
    pack.bias.set(Halide::Buffer<>(pack.bias.type(), bias.bytes.data(), problem.out_channels));
    auto refused = Halide::Buffer<int>::make_scalar();
    Halide::Realization outputs({section_buffer(packed, layout.plans[i].weights,
                                                packed_weight_type(plans[i].format.arithmetic)),
                                 section_buffer(packed, layout.plans[i].terms, Halide::Int(32)),
                                 refused});
    Halide::Target target(host.os, host.arch, host.bits);
    target.set_feature(Halide::Target::StrictFloat, plans[i].format.fixed_rounding);
    pack.pipeline.realize(outputs, target);
    if (refused() < 0) continue;
    throw InputError(
        fmt::format(fmt::runtime(is_quantized(problem.dtype)
                                     ? "kernel \"{}\": the weights and bias of output channel {} "
                                       "could overflow an int32 sum"
                                     : "kernel \"{}\": a weight of output channel {} is not "
                                       "finite, which a direct conv_transpose cannot take"),
                    problem.name, refused()));
  }
  convc_rt_seal_packed(&layout.header, packed.data());
  return packed;
}

}  // namespace convc
