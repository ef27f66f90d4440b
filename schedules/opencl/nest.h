// The words in which the OpenCL schedules arrange a stage's loops.
#pragma once

#include "schedules/lowering.h"

namespace convc::gpu {

using Loop = Halide::VarOrRVar;
using Loops = std::vector<Loop>;

// Splits off and returns an inner loop. `loop` keeps its name.
inline Loop split_off(Halide::Stage stage, const Loop& loop, int factor,
                      Halide::TailStrategy tail = Halide::TailStrategy::GuardWithIf) {
  Loop inner(Halide::Internal::unique_name('i'), loop.is_rvar);
  stage.split(loop, loop, inner, factor, tail);
  return inner;
}

// Halide would narrow what a stage computes to suit a reduction's guard, but blocks must be whole.
inline void hide_guard(const Halide::Func& sum) {
  using Halide::Internal::Call;
  Halide::Expr& guard = sum.function().update(0).predicate();
  if (Halide::Internal::is_const_one(Halide::Internal::simplify(guard))) return;
  guard = Call::make(guard.type(), kOpaqueCall, {guard}, Call::PureExtern);
}

// One stage's loops, each list innermost first.
struct Nest {
  Loops unrolled, serial, items, outer, groups;

  void apply(Halide::Stage stage, const Loop& lanes, bool vectorized = true) const {
    // The compiler turns these loops into OpenCL itself; Halide's own offloading must not see them.
    constexpr Halide::DeviceAPI kDevice = Halide::DeviceAPI::Host;
    Loops order = {lanes};
    for (const Loops* loops : {&unrolled, &serial, &items, &outer, &groups}) {
      order.insert(order.end(), loops->begin(), loops->end());
    }
    stage.reorder(order).never_partition_all();
    vectorized ? stage.vectorize(lanes) : stage.unroll(lanes);
    for (const Loop& loop : unrolled) stage.unroll(loop);
    for (const Loop& loop : items) stage.gpu_threads(loop, kDevice);
    for (const Loop& loop : groups) stage.gpu_blocks(loop, kDevice);
    // Halide allows a guard among GPU loops only within a loop of this name.
    const std::string name = Halide::Internal::gpu_thread_name(0).substr(1);
    if (!groups.empty()) stage.rename(groups.back(), {name, groups.back().is_rvar});
  }
};

// Whether a vector's lanes are adjacent channels that all exist, so that they are stored at once.
inline bool stores_vectors(const Problem& problem, const Format& format, const Geometry& g) {
  return problem.layout == Layout::NHWC && g.channels % format.lanes == 0;
}

// Gives each of Winograd's transforms a kernel, and computes `total` between them, for
// `pass_tiles` tiles at a time. A work-item transforms up to `lanes` channels.
void arrange_transforms(const Problem& problem, const Format& format, int lanes, int pass_tiles,
                        Lowering& lowering);

// The parts of that which deal with outliers. At `level`, a work-item stores `lanes` channels of
// `columns` columns of one tile.
void arrange_inspection(const Problem& problem, const Geometry& g, const Halide::LoopLevel& pass,
                        int pass_tiles, Lowering& lowering);
void arrange_mending(const Halide::LoopLevel& level, int lanes, int columns, Lowering& lowering);

}  // namespace convc::gpu
