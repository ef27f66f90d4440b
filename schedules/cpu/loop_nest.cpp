// Arranges the stages into the loop nest of tiling.h.
#include "schedules/cpu/cpu_schedule.h"
#include "schedules/cpu/interior.h"
#include "schedules/cpu/passes.h"
#include "schedules/cpu/prefetch.h"
#include "schedules/cpu/tiling.h"

namespace convc {
namespace {

using dim::c, dim::x, dim::y, dim::n, dim::part, dim::lane, dim::vector, dim::panel;
using dim::tile, dim::u, dim::v, dim::i, dim::piece_x, dim::piece_y;
using Halide::Expr;
using Halide::Func;
using Halide::LoopLevel;
using Halide::MemoryType;
using Halide::RVar;
using Halide::Stage;
using Halide::TailStrategy;
using Halide::Var;
using Halide::Internal::Interval;

// The aligned run of `size` values that holds `var`.
Interval run_around(const Var& var, int size) {
  return {var / size * size, var / size * size + (size - 1)};
}

class LoopNest {
 public:
  LoopNest(const Cpu& cpu, const Problem& problem, const Plan& plan, Lowering& lowering)
      : cpu_(cpu),
        problem_(problem),
        format_(plan.format),
        g_(problem, plan.format),
        t_(cpu, problem, plan.format, g_, plan.knobs),
        lowering_(lowering),
        s_(lowering.stages),
        o_(s_.loops),
        store_(s_.output.update()) {}

  void arrange() {
    if (s_.winograd) {
      arrange_winograd(*s_.winograd);
    } else {
      arrange_direct();
    }
    // Lanes without a column are computed anyway, since whole vectors are the quickest.
    for (Func stage : whole_vectors_) stage.bound(lane, 0, format_.lanes);
    // Every guard is a cheap, predictable branch; peeling them would multiply the code.
    store_.never_partition_all();
    lowering_.passes.emplace_back(unmask_padded_loads);
  }

 private:
  // Splits the panels into (share_, source_, o_.panel). One thread takes them all, so that each
  // block's input is prepared once; more threads split them if there are too few blocks to go
  // round.
  void share_panels(const Expr& blocks) {
    const Expr threads = lowering_.threads;
    const bool one_source = t_.panels_per_source == g_.panels;
    const int units = one_source ? g_.panels : g_.panels / t_.panels_per_source;
    const Expr shares = select(blocks % threads == 0 || blocks >= 6 * threads, 1,
                               min(threads, (4 * threads + blocks - 1) / blocks));
    const Expr per_share = units == 1 ? 1 : max((units + shares - 1) / shares, 1);
    if (one_source) {
      store_.split(o_.panel, share_, panel_, per_share, TailStrategy::GuardWithIf)
          .split(share_, share_, source_, 1);
    } else {
      store_.split(o_.panel, source_, panel_, t_.panels_per_source)
          .split(source_, share_, source_, per_share, TailStrategy::GuardWithIf);
    }
  }

  void arrange_direct() {
    const RVar block_x("block_x"), block_y("block_y"), tile_x("tile_x"), tile_y("tile_y");
    const RVar in_x("in_x"), in_y("in_y");
    store_.split(o_.x, tile_x, in_x, t_.register_width, TailStrategy::GuardWithIf)
        .split(tile_x, block_x, tile_x, t_.block_width / t_.register_width,
               TailStrategy::GuardWithIf)
        .split(o_.y, tile_y, in_y, t_.register_height, TailStrategy::GuardWithIf)
        .split(tile_y, block_y, tile_y, t_.block_height / t_.register_height,
               TailStrategy::GuardWithIf);
    share_panels((o_.x.extent() + t_.block_width - 1) / t_.block_width *
                 ((o_.y.extent() + t_.block_height - 1) / t_.block_height) * o_.n.extent());
    std::vector<Halide::VarOrRVar> order = {o_.lane, o_.vector, in_x, in_y};
    if (t_.panels_inside) {
      order.insert(order.end(), {panel_, source_, tile_x, tile_y});
    } else {
      order.insert(order.end(), {tile_x, tile_y, panel_, source_});
    }
    order.insert(order.end(), {block_x, block_y, o_.n, share_});
    store_.reorder(order).vectorize(o_.lane).unroll(o_.vector).unroll(in_x).unroll(in_y);
    store_.fuse(block_x, block_y, task_)
        .fuse(task_, o_.n, task_)
        .fuse(task_, share_, task_)
        .parallel(task_);

    const LoopLevel register_tile(s_.output, t_.panels_inside ? panel_ : tile_x);
    sum_in_registers(register_tile);
    // Tiles at the edge are computed whole. This also fixes the extents that Halide infers for a
    // block, which is why those of `source` are given as well.
    Func sums = format_.parts > 1 ? s_.total : s_.outer_reduction().sum;
    sums.bound_extent(x, t_.register_width).bound_extent(y, t_.register_height);
    if (format_.parts > 1) {
      add_parts(register_tile);
    }
    if (t_.staged) {
      const int block = t_.panels_inside && g_.panels > 1
                            ? t_.staged_channels / (g_.panels / t_.panels_per_source)
                            : t_.staged_channels;
      s_.source.compute_at(s_.output, t_.panels_inside ? task_ : source_)
          .bound_storage(c, t_.channel_pitch)
          .bound_extent(x, g_.width.window.footprint(t_.block_width))
          .bound_extent(y, g_.height.window.footprint(t_.block_height))
          .bound_storage(n, 1)
          .never_partition_all();
      vectorize_channels(s_.source, std::max(block, 1),
                         cpu_.vector_bytes / s_.source.type().bytes());
    } else if (t_.has_interior) {
      add_interior_version(problem_, s_.operand,
                           {{x.name(), run_around(x, t_.register_width)},
                            {y.name(), run_around(y, t_.register_height)},
                            {piece_x.name(), {0, g_.width.pieces() - 1}},
                            {piece_y.name(), {0, g_.height.pieces() - 1}}},
                           lowering_);
    }
    prefetch({".tile_x", ".tile_y"},
             t_.block_width / t_.register_width * t_.block_height / t_.register_height);
  }

  void arrange_winograd(WinogradStages& w) {
    const RVar block("block"), in_block("in_block");
    store_.split(o_.n, block, in_block, t_.block_width, TailStrategy::GuardWithIf);
    share_panels((o_.n.extent() + t_.block_width - 1) / t_.block_width);
    const bool across = g_.width.points() > 1;
    const bool down = g_.height.points() > 1;
    // The last transform runs along y where there is one, and its outputs are stored together.
    const RVar unrolled = down ? o_.y : o_.x;
    const RVar looped = down ? o_.x : o_.y;
    store_.reorder(o_.lane, unrolled, looped, o_.vector, in_block, panel_, source_, block, share_)
        .vectorize(o_.lane)
        .unroll(unrolled)
        .fuse(block, share_, task_)
        .parallel(task_);
    whole_vectors_ = {s_.result, s_.total};
    s_.result.compute_at(s_.output, looped)
        .store_in(MemoryType::Register)
        .vectorize(lane)
        .unroll(x)
        .unroll(y);
    if (across && down) {
      w.output_rows.compute_at(s_.output, o_.vector)
          .store_in(MemoryType::Stack)
          .vectorize(lane)
          .unroll(i);
    }

    const Var tile_x("tile_x"), in_x("in_x");
    s_.total.compute_at(s_.output, panel_)
        .reorder_storage(lane, vector, y, n, x)
        .bound_storage(y, g_.width.points() | 1)
        .bound_storage(x, t_.block_width)
        .split(x, tile_x, in_x, t_.register_width, TailStrategy::RoundUp)
        .vectorize(lane)
        .unroll(vector)
        .unroll(in_x)
        .never_partition_all();
    sum_in_registers(LoopLevel(s_.total, tile_x));
    prefetch({".tile_x"}, t_.block_width / t_.register_width);

    if (t_.has_interior) {
      add_interior_version(problem_, w.input_columns, {{i.name(), {0, g_.width.points() - 1}}}, lowering_);
    }
    Func input = w.transformed_input;
    input.compute_at(s_.output, source_)
        .bound_storage(c, t_.channel_pitch)
        .bound_storage(tile, t_.block_width | 1)
        .reorder(c, piece_x, piece_y, tile, u, v);
    const int lanes = cpu_.vector_bytes / w.input_columns.type().bytes();
    if (g_.source_channels < format_.lanes && problem_.groups == 1 && cpu_.has_masks) {
      input.split(c, c, channel_lane_, format_.lanes, TailStrategy::RoundUp).vectorize(channel_lane_);
    } else {
      vectorize_channels(input, g_.depth(), lanes);
    }
    input.reorder(channel_lane_, u, v, c, piece_x, piece_y, tile)
        .unroll(across ? u : v)
        .never_partition_all();
    if (across && down) {
      w.input_columns.compute_at(input, c)
          .store_in(MemoryType::Stack)
          .reorder(c, v, i)
          .vectorize(c)
          .unroll(v)
          .never_partition_all();
    }
  }

  // Adding the parts of a whole row at once takes far fewer shuffles than one vector at a time.
  void add_parts(const LoopLevel& register_tile) {
    whole_vectors_.push_back(s_.total);
    Func finished = s_.outer_reduction().sum;
    unroll_tile(finished.in(s_.total).compute_at(register_tile).store_in(MemoryType::Stack).vectorize(part).vectorize(lane));
    s_.total.compute_at(register_tile).store_in(MemoryType::Register).vectorize(lane).vectorize(vector).vectorize(x).unroll(y);
    s_.total.update().reorder(s_.parts, lane, vector, x, y).atomic().vectorize(s_.parts).vectorize(lane).vectorize(vector).vectorize(x).unroll(y);
  }

  // The last vector overlaps the one before it, so nothing is masked or read out of bounds.
  void vectorize_channels(Func& stage, int channels, int lanes) {
    stage.split(c, c, channel_lane_, std::min(lanes, channels), TailStrategy::ShiftInwards)
        .vectorize(channel_lane_);
  }

  template <typename FuncOrStage>
  static void unroll_tile(FuncOrStage&& stage) {
    stage.unroll(vector).unroll(x).unroll(y);
  }

  // A register tile's sums stay in registers from the first step to the last.
  void sum_in_registers(const LoopLevel& register_tile) {
    Reduction& r = s_.products;
    whole_vectors_.push_back(s_.outer_reduction().sum);
    LoopLevel level = register_tile;
    if (s_.runs) {
      Reduction& runs = *s_.runs;
      runs.sum.compute_at(register_tile)
          .store_in(MemoryType::Stack)
          .vectorize(part)
          .vectorize(lane);
      unroll_tile(runs.sum);
      unroll_tile(runs.sum.update()
                      .reorder(part, lane, vector, x, y, runs.step, runs.piece_x, runs.piece_y)
                      .vectorize(part)
                      .vectorize(lane)
                      .never_partition_all());
      level = LoopLevel(runs.sum, runs.step);
    }
    unroll_tile(
        r.sum.compute_at(level).store_in(MemoryType::Register).vectorize(part).vectorize(lane));

    Stage update = r.sum.update();
    const RVar in_steps("in_steps");
    update.split(r.step, steps_, in_steps, t_.unroll_steps);
    std::vector<Halide::VarOrRVar> order = {r.dot, part, lane, vector, x};
    // A tile of several rows never skips taps, so only then need y be inside their loops.
    if (t_.register_height > 1) order.emplace_back(y);
    // Unrolled taps go inside the steps, where neighbouring columns share their loads.
    const bool taps_inside = t_.unroll_pieces > 0 && (format_.parts > 1 || format_.across_groups);
    order.emplace_back(in_steps);
    order.emplace_back(taps_inside ? r.piece_x : steps_);
    order.emplace_back(taps_inside ? steps_ : r.piece_x);
    order.emplace_back(r.piece_y);
    if (t_.register_height == 1) order.emplace_back(y);
    unroll_tile(update.reorder(order).vectorize(part).vectorize(lane).unroll(in_steps));
    if (format_.dot > 1) update.atomic().vectorize(r.dot);
    if (t_.unroll_pieces > 0) update.unroll(r.piece_x);
    if (t_.unroll_pieces > 1) update.unroll(r.piece_y);
    update.never_partition_all();

    const bool contiguous = t_.staged || problem_.layout == Layout::NHWC;
    if (cpu_.multiplies_by_lane && !format_.across_groups && format_.parts == 1 && contiguous) {
      s_.operand.compute_at(r.sum, steps_)
          .store_in(MemoryType::Register)
          .vectorize(c)
          .unroll(x)
          .unroll(y);
    }
  }

  void prefetch(const std::vector<std::string>& tile_loops, int tiles) {
    Prefetch plan;
    if (t_.prefetch_weights && !t_.panels_inside) {
      plan.tile_loops = tile_loops;
      plan.tiles = tiles;
      plan.weights_span = format_.panel_width() * g_.step * g_.steps() * g_.pieces();
    }
    if (t_.prefetch_images) {
      plan.task_loop = "." + task_.name();
      plan.output = s_.output.name();
      plan.element_bytes = size_of(problem_.dtype);
      // The next row of blocks begins to read where this one ends.
      const int across = s_.winograd ? g_.width.winograd.tiles : t_.rows_x;
      const bool one_row = problem_.height.size == 1;
      plan.blocks_ahead = one_row ? 1 : divide_up(across, t_.block_width);
      const double bytes = 1.0 * size_of(problem_.dtype) * problem_.batch / t_.blocks;
      plan.input_bytes = bytes * problem_.in_channels * problem_.height.size * problem_.width.size;
      plan.output_bytes = bytes * problem_.out_channels * problem_.out_height() * problem_.out_width();
      plan.products = 1.0 * g_.panels * tiles * g_.points() * g_.steps() * g_.pieces();
    }
    plan.weights_per_step = format_.panel_width() * g_.step;
    lowering_.passes.push_back(prefetch_ahead(plan));
  }

  const Cpu& cpu_;
  const Problem& problem_;
  const Format& format_;
  const Geometry g_;
  const Tiling t_;
  Lowering& lowering_;
  Stages& s_;
  const OutputLoops& o_;
  Stage store_;
  std::vector<Func> whole_vectors_;
  const RVar task_{"task"}, share_{"share"}, source_{"group"}, panel_{"group_panel"},
      steps_{"steps"};
  const Var channel_lane_{"channel_lane"};
};

}  // namespace

void CpuSchedule::apply(const Problem& problem, const Plan& plan, Lowering& lowering) const {
  LoopNest(cpu_, problem, plan, lowering).arrange();
}

}  // namespace convc
