// Arranges the stages into the kernels of tiling.h.
#include "schedules/opencl/opencl_schedule.h"
#include "schedules/opencl/passes.h"
#include "schedules/opencl/tiling.h"

namespace convc {
namespace {

using dim::c, dim::x, dim::y, dim::n, dim::part, dim::lane, dim::vector, dim::panel;
using dim::tile, dim::u, dim::v, dim::i, dim::piece_x, dim::piece_y;
using Halide::Func;
using Halide::LoopLevel;
using Halide::MemoryType;
using Halide::RVar;
using Halide::Stage;
using Halide::TailStrategy;
using Loop = Halide::VarOrRVar;
using Loops = std::vector<Loop>;

// The compiler turns these loops into OpenCL itself; Halide's own offloading must not see them.
constexpr Halide::DeviceAPI kDevice = Halide::DeviceAPI::Host;
constexpr int kTransformItems = 128;

// Splits off and returns an inner loop. `loop` keeps its name.
Loop split_off(Stage stage, const Loop& loop, int factor,
               TailStrategy tail = TailStrategy::GuardWithIf) {
  Loop inner(Halide::Internal::unique_name('i'), loop.is_rvar);
  stage.split(loop, loop, inner, factor, tail);
  return inner;
}

// Halide would narrow what a stage computes to suit a reduction's guard, but blocks must be whole.
void hide_guard(const Func& sum) {
  using Halide::Internal::Call;
  Halide::Expr& guard = sum.function().update(0).predicate();
  if (Halide::Internal::is_const_one(Halide::Internal::simplify(guard))) return;
  guard = Call::make(guard.type(), kOpaqueCall, {guard}, Call::PureExtern);
}

// One stage's loops, each list innermost first.
struct Nest {
  Loops unrolled, serial, items, outer, groups;

  void apply(Stage stage, const Loop& lanes, bool vectorized = true) const {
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

class GpuLoopNest {
 public:
  GpuLoopNest(const Problem& problem, const Plan& plan, Lowering& lowering)
      : problem_(problem),
        format_(plan.format),
        g_(problem, plan.format),
        t_(problem, plan.format, g_, plan.knobs),
        s_(lowering.stages),
        o_(s_.loops),
        store_(s_.output.update()) {
    if (s_.winograd) {
      arrange_winograd(*s_.winograd);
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
  // Whether a vector's lanes are adjacent channels that all exist, so that they are stored at once.
  [[nodiscard]] bool stores_vectors() const {
    return problem_.layout == Layout::NHWC && g_.channels % format_.lanes == 0;
  }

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
    nest.items.emplace_back(part);
    return nest;
  }

  void arrange_direct() {
    Nest nest = share_block(store_, o_.vector, split_off(store_, o_.x, t_.block_rows()));
    nest.groups = {o_.panel, o_.x, o_.y, o_.n};
    nest.apply(store_, o_.lane, stores_vectors());
    const LoopLevel block(s_.output, o_.panel);
    arrange_product(block);
    if (format_.parts == 1) return;
    Func part_sums = Func(s_.outer_reduction().sum).in();
    bound_block(part_sums).compute_at(block).store_in(MemoryType::GPUShared);
    part_sums.reorder_storage(lane, vector, x, part);
    share_sums(part_sums).apply(part_sums, lane);
    s_.total.update().unroll(s_.parts);
  }

  void arrange_winograd(WinogradStages& w) {
    const Loop in_pass = split_off(store_, o_.n, t_.pass_tiles);
    const LoopLevel pass(s_.output, o_.n);
    w.transformed_input.compute_at(pass)
        .bound(c, 0, g_.source_channels)
        .bound_storage(tile, t_.pass_tiles);
    w.output_rows.bound(i, 0, format_.tile_width).bound_extent(panel, 1);
    if (problem_.layout == Layout::NHWC) {
      transform_input_in_registers(w);
      transform_output_in_registers(w, in_pass);
    } else {
      transform_input_transposing(w);
      transform_output_transposing(w, in_pass);
    }

    s_.total.compute_at(pass)
        .bound(lane, 0, format_.lanes)
        .bound(vector, 0, format_.vectors)
        .bound(panel, 0, g_.panels)
        .reorder_storage(lane, vector, panel, x, y, n)
        .bound_storage(x, t_.pass_tiles);
    Nest nest = share_block(s_.total, vector,
                            split_off(s_.total, x, t_.block_rows(), TailStrategy::RoundUp));
    nest.groups = {panel, x, y, n};
    nest.apply(s_.total, lane);
    arrange_product(LoopLevel(s_.total, panel));
  }

  void transform_input_in_registers(WinogradStages& w) const {
    const int lanes = largest_divisor(g_.source_channels, t_.transform_lanes);
    const int channel_items = std::min(g_.source_channels / lanes, 32);
    Func input = w.transformed_input;
    const Loop in_vector = split_off(input, c, lanes);
    const Loop channel_item = split_off(input, c, channel_items);
    const Loop tile_item = split_off(input, tile, kTransformItems / channel_items);
    const Nest nest{{u, v}, {}, {channel_item, tile_item}, {}, {c, piece_x, piece_y, tile}};
    nest.apply(input, in_vector);
    w.input_columns.compute_at(input, channel_item.var)
        .store_in(MemoryType::Register)
        .bound_extent(c, lanes)
        .bound_extent(tile, 1);
    Nest{{v, i}, {}, {}, {}, {}}.apply(w.input_columns, c);
  }

  void transform_output_in_registers(WinogradStages& w, const Loop& tiles) {
    const int lanes = largest_divisor(format_.lanes, t_.transform_lanes);
    const int column_items = format_.panel_width() / lanes;
    const Loop tile_item = split_off(store_, tiles, std::max(kTransformItems / column_items, 1));
    const Loop in_vector = split_off(store_, o_.lane, lanes);
    const Nest nest{{o_.x, o_.y}, {}, {o_.lane, o_.vector, tile_item}, {}, {o_.panel, tiles}};
    nest.apply(store_.reorder(o_.panel, tiles, o_.n), in_vector, stores_vectors());
    w.output_rows.compute_at(s_.output, o_.lane)
        .store_in(MemoryType::Register)
        .bound_extent(lane, lanes)
        .bound_extent(vector, 1)
        .bound_extent(tile, 1);
    Nest{{i, v}, {}, {}, {}, {}}.apply(w.output_rows, lane);
  }

  // Work-items run along the image's rows for one half of a transform, and along channels for the
  // other.
  void transform_input_transposing(WinogradStages& w) const {
    const int channels = largest_divisor(g_.source_channels, kTransposedChannels);
    Func input = w.transformed_input;
    const Loop channel_item = split_off(input, c, channels);
    const Loop tile_item = split_off(input, tile, kTransposedTiles);
    const Nest nest{{v}, {}, {channel_item, tile_item}, {}, {c, piece_x, piece_y, tile}};
    nest.apply(input, u, false);
    Func columns = w.input_columns.compute_at(input, c)
                       .store_in(MemoryType::GPUShared)
                       .reorder_storage(i, tile, c, v)
                       .bound_storage(i, g_.width.points() | 1)
                       .bound_extent(c, channels)
                       .bound_extent(tile, kTransposedTiles);
    const int spare = kTransposedChannels / g_.width.points();
    const Loop share = split_off(columns, c, largest_divisor(channels, spare));
    Nest{{c}, {}, {i, tile, share}, {}, {}}.apply(columns, v, false);
  }

  void transform_output_transposing(WinogradStages& w, const Loop& tiles) {
    const int vectors = largest_divisor(format_.vectors, kTransposedChannels / format_.lanes);
    const Loop tile_item = split_off(store_, tiles, kTransposedTiles);
    const Loop in_group = split_off(store_, o_.vector, vectors);
    const int spare = kTransposedChannels / format_.tile_width;
    const Loop share = split_off(store_, in_group, largest_divisor(vectors, spare));
    const Nest nest{{o_.y}, {in_group}, {o_.x, tile_item, share}, {}, {o_.vector, o_.panel, tiles}};
    nest.apply(store_.reorder(o_.panel, tiles, o_.n), o_.lane, false);
    w.output_rows.compute_at(s_.output, o_.vector)
        .store_in(MemoryType::GPUShared)
        .reorder_storage(i, tile, lane, vector, v)
        .bound_storage(i, format_.tile_width | 1)
        .bound(lane, 0, format_.lanes)
        .bound_extent(vector, vectors)
        .bound_extent(tile, kTransposedTiles);
    Nest{{v}, {}, {lane, vector, tile}, {}, {}}.apply(w.output_rows, i, false);
  }

  // Blocks at the edge are computed whole.
  Func& bound_block(Func& sums) const {
    return sums.bound(lane, 0, format_.lanes)
        .bound(vector, 0, format_.vectors)
        .bound_extent(x, t_.block_rows())
        .bound_extent(y, 1)
        .bound_extent(n, 1)
        .bound_extent(panel, 1);
  }

  void start_sums(Func& sums, const LoopLevel& level) const {
    bound_block(sums).compute_at(level).store_in(MemoryType::Register);
    share_sums(sums).apply(sums, lane);
    hide_guard(sums);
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
  const RVar stage_{"stage"};
};

}  // namespace

void OpenclSchedule::apply(const Problem& problem, const Plan& plan, Lowering& lowering) const {
  const GpuLoopNest nest(problem, plan, lowering);
}

}  // namespace convc
