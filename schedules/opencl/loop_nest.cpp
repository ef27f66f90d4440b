// Arranges the stages into the kernels of tiling.h.
#include "schedules/opencl/nest.h"
#include "schedules/opencl/opencl_schedule.h"
#include "schedules/opencl/passes.h"
#include "schedules/opencl/tiling.h"

namespace convc {
namespace {

using dim::c, dim::x, dim::y, dim::n, dim::part, dim::lane, dim::vector, dim::panel;
using dim::piece_x, dim::piece_y;
using gpu::Loop, gpu::Loops, gpu::Nest, gpu::split_off;
using Halide::Func;
using Halide::LoopLevel;
using Halide::MemoryType;
using Halide::RVar;
using Halide::Stage;

class GpuLoopNest {
 public:
  GpuLoopNest(const Problem& problem, const Plan& plan, Lowering& lowering)
      : problem_(problem),
        format_(plan.format),
        g_(problem, plan.format),
        t_(problem, plan.format, g_, plan.knobs, lowering.is_fallback),
        s_(lowering.stages),
        o_(s_.loops),
        store_(s_.output.update()) {
    if (s_.winograd) {
      gpu::arrange_transforms(problem, format_, t_.transform_lanes, t_.pass_tiles, lowering);
      arrange_winograd();
    } else {
      arrange_direct();
    }
    lowering.passes.emplace_back(privatize_sums);
    if (t_.staging >= Staging::Prefetched) {
      lowering.passes.push_back(
          prefetch_stages("." + stage_.name(), t_.staging == Staging::TwoBuffers));
    }
    lowering.passes.emplace_back(add_barriers);
  }

 private:
  // Shares a block among the work-items. Neighbours take neighbouring vectors and runs of rows, so
  // that their accesses coalesce and meet no bank conflict.
  [[nodiscard]] Nest share_block(const Stage& stage, const Loop& vectors, const Loop& rows) const {
    const Loop column_item = split_off(stage, vectors, t_.column_items);
    const Loop adjacent = split_off(stage, rows, t_.adjacent_rows);
    const Loop row_item = split_off(stage, rows, t_.row_items);
    Nest nest{{vectors, adjacent, rows}, {}, {column_item, row_item}, {}, {}};
    if (problem_.layout == Layout::NCHW && !s_.winograd) std::swap(nest.items[0], nest.items[1]);
    return nest;
  }

  [[nodiscard]] Nest share_sums(const Stage& stage) const {
    Nest nest = share_block(stage, vector, x);
    if (t_.line_items > 1) nest.items.emplace_back(y);
    (t_.part_items > 1 ? nest.items : nest.unrolled).emplace_back(part);
    return nest;
  }

  void arrange_direct() {
    Nest nest = share_block(store_, o_.vector, split_off(store_, o_.x, t_.block_rows()));
    if (t_.line_items > 1) nest.items.push_back(split_off(store_, o_.y, t_.line_items));
    nest.groups = {o_.panel, o_.x, o_.y, o_.n};
    nest.apply(store_, o_.lane, gpu::stores_vectors(problem_, format_, g_));
    const LoopLevel block(s_.output, o_.panel);
    arrange_product(block);
    if (format_.parts > 1) s_.total.update().unroll(s_.parts);
    if (t_.part_items == 1) return;
    Func part_sums = Func(s_.outer_reduction().sum).in();
    bound_block(part_sums).compute_at(block).store_in(MemoryType::GPUShared);
    part_sums.reorder_storage(lane, vector, x, part);
    share_sums(part_sums).apply(part_sums, lane);
  }

  void arrange_winograd() {
    Nest nest = share_block(s_.total, vector,
                            split_off(s_.total, x, t_.block_rows(), Halide::TailStrategy::RoundUp));
    nest.groups = {panel, x, y, n};
    nest.apply(s_.total, lane);
    arrange_product(LoopLevel(s_.total, panel));
  }

  // Blocks at the edge are computed whole.
  Func& bound_block(Func& sums) const {
    return sums.bound(lane, 0, format_.lanes)
        .bound(vector, 0, format_.vectors)
        .bound_extent(x, t_.block_rows())
        .bound_extent(y, t_.line_items)
        .bound_extent(n, 1)
        .bound_extent(panel, 1);
  }

  void start_sums(Func& sums, const LoopLevel& level) const {
    bound_block(sums).compute_at(level).store_in(MemoryType::Register);
    share_sums(sums).apply(sums, lane);
    gpu::hide_guard(sums);
  }

  void arrange_product(LoopLevel level) {
    if (s_.runs) {
      Reduction& runs = *s_.runs;
      start_sums(runs.sum, level);
      Nest nest = share_sums(runs.sum.update());
      nest.outer = {runs.step, runs.piece_x, runs.piece_y};
      nest.apply(runs.sum.update(), lane);
      level = LoopLevel(runs.sum, runs.step);
    }
    Reduction& r = s_.products;
    start_sums(r.sum, level);
    Stage update = r.sum.update();
    Nest nest = share_sums(update);
    const RVar step(kUnrolledByDevice + "_step"), tap(kUnrolledByDevice + "_tap");
    update.split(r.step, r.step, step, t_.steps)
        .split(r.piece_x, r.piece_x, tap, t_.taps)
        .reorder(step, tap, r.step, r.piece_x)
        .fuse(r.step, r.piece_x, stage_)
        .fuse(stage_, r.piece_y, stage_);
    nest.unrolled.emplace_back(r.dot);
    nest.serial = {step, tap};
    (t_.staging == Staging::None ? nest.serial : nest.outer).emplace_back(stage_);
    nest.apply(update, lane);
    if (t_.staging != Staging::None) {
      stage_in_local_memory(LoopLevel(r.sum, stage_));
    } else if (t_.shared_inputs > 0) {
      // Blocks at the edge are computed whole, so only a test of every position keeps loads inside.
      if (g_.width.window.reads_padding && g_.height.window.reads_padding)
        s_.source.function().definition().values()[0] = s_.guarded.value();
      s_.source.compute_at(r.sum, stage_)
          .store_in(MemoryType::Register)
          .bound_extent(c, format_.lanes)
          .bound_extent(x, t_.shared_inputs)
          .bound_extent(y, 1)
          .bound_extent(n, 1);
      Nest{{x}, {}, {}, {}, {}}.apply(s_.source, c);
    } else if (!format_.across_groups && format_.parts == 1 && t_.channel_lanes > 1) {
      s_.operand.compute_at(r.sum, tap)
          .store_in(MemoryType::Register)
          .bound_extent(c, t_.channels)
          .bound_extent(x, t_.rows)
          .bound_extent(piece_x, 1)
          .bound_extent(piece_y, 1);
      const Loop lanes = split_off(s_.operand, c, t_.channel_lanes);
      Nest{{c, x}, {}, {}, {}, {}}.apply(s_.operand, lanes);
    }
  }

  template <std::size_t Count>
  static void copy_together(Func& stage, const Loop& lanes, const Loops& loops,
                            const std::array<CopyLoop, Count>& shares, bool second_first = false) {
    Nest nest{loops, {}, {}, {}, {}};
    for (std::size_t k = 0; k < Count; ++k)
      nest.items.push_back(split_off(stage, loops[k], shares[k].items));
    if (second_first) std::swap(nest.items[0], nest.items[1]);
    nest.apply(stage, lanes);
  }

  void stage_in_local_memory(const LoopLevel& stage) {
    for (Func* side : {&s_.operand, &s_.weights}) {
      side->compute_at(stage)
          .store_in(MemoryType::GPUShared)
          .bound_extent(piece_x, t_.taps)
          .bound_extent(piece_y, 1);
    }
    s_.operand.bound_extent(c, t_.channels)
        .reorder_storage(x, c, piece_x)
        .bound_storage(x, t_.row_pitch);
    copy_together(s_.operand, split_off(s_.operand, c, t_.channel_lanes), {c, x, piece_x},
                  t_.operand_copy, t_.channel_lanes == 1);

    s_.weights.bound_extent(dim::step, t_.steps).reorder_storage(lane, vector, dim::dot, part);
    const Loops packed = {dim::dot, part, lane, vector, dim::step, piece_x};
    const Loop lanes =
        split_off(s_.weights, packed[adjacent_weights_axis(format_)], t_.weight_lanes);
    copy_together(s_.weights, lanes, packed, t_.weights_copy);
  }

  const Problem& problem_;
  const Format& format_;
  const Geometry g_;
  const GpuTiling t_;
  Stages& s_;
  const OutputLoops& o_;
  Stage store_;
  // A short window is unrolled whole, so that all its loads are in flight together.
  const RVar stage_{t_.shared_inputs > 0 && g_.pieces() <= 25 ? kUnrolledByDevice + "_stage"
                                                              : "stage"};
};

}  // namespace

void OpenclSchedule::apply(const Problem& problem, const Plan& plan, Lowering& lowering) const {
  const GpuLoopNest nest(problem, plan, lowering);
}

}  // namespace convc
