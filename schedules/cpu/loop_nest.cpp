// Arranges the stages into the loop nest of tiling.h.
#include "schedules/cpu/borders.h"
#include "schedules/cpu/cpu_schedule.h"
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
using Loops = std::vector<Halide::VarOrRVar>;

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
    lowering_.passes.emplace_back(collapse_parallel_loops);
    if (s_.winograd) {
      arrange_winograd(*s_.winograd);
    } else {
      arrange_direct();
    }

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
      store_.split(o_.panel, share_, panel_, per_share, TailStrategy::GuardWithIf);
      store_.split(share_, share_, source_, 1);
    } else {
      store_.split(o_.panel, source_, panel_, t_.panels_per_source);
      store_.split(source_, share_, source_, per_share, TailStrategy::GuardWithIf);
    }
  }

  void arrange_direct() {
    const RVar block_y("block_y"), tile_x("tile_x"), tile_y("tile_y");
    const RVar in_x("in_x"), in_y("in_y");
    const auto into_blocks = [&](const RVar& whole, const RVar& block, const RVar& tiles,
                                 const RVar& in_tile, int block_size, int tile_size) {
      store_.split(whole, tiles, in_tile, tile_size, TailStrategy::GuardWithIf)
          .split(tiles, block, tiles, block_size / tile_size, TailStrategy::GuardWithIf);
      return (whole.extent() + block_size - 1) / block_size;
    };
    const Expr across = into_blocks(o_.x, task_, tile_x, in_x, t_.block_width, t_.register_width);
    const Expr down = into_blocks(o_.y, block_y, tile_y, in_y, t_.block_height, t_.register_height);
    share_panels(across * down * o_.n.extent());
    Loops order = {o_.lane, o_.vector, in_x, in_y};
    if (t_.panels_inside) {
      order.insert(order.end(), {panel_, source_, tile_x, tile_y});
    } else {
      order.insert(order.end(), {tile_x, tile_y, panel_, source_});
    }
    order.insert(order.end(), {task_, block_y, o_.n, share_});
    store_.reorder(order).vectorize(o_.lane).unroll(o_.vector).unroll(in_x).unroll(in_y);
    store_.parallel(task_).parallel(block_y).parallel(o_.n).parallel(share_);

    const LoopLevel register_tile(s_.output, t_.panels_inside ? panel_ : tile_x);
    sum_in_registers(register_tile);
    // Tiles at the edge are computed whole. This also fixes the extents that Halide infers for a
    // block, which is why copy_input() states its own.
    Func sums = format_.parts > 1 ? s_.total : s_.outer_reduction().sum;
    sums.bound_extent(x, t_.register_width)
        .bound_extent(y, t_.register_height)
        .bound_extent(n, 1)
        .bound_extent(panel, 1);
    if (format_.parts > 1) add_parts(register_tile);
    if (t_.staged) copy_input();
    treat_borders();
    prefetch({".tile_x", ".tile_y"},
             t_.block_width / t_.register_width * t_.block_height / t_.register_height);
  }

  void copy_input() {
    s_.source.compute_at(s_.output, t_.panels_inside ? task_ : source_)
        .bound_storage(c, t_.channel_pitch)
        .bound_extent(x, g_.width.window.footprint(t_.block_width))
        .bound_extent(y, g_.height.window.footprint(t_.block_height))
        .bound_extent(n, 1)
        .never_partition_all();
    if (t_.panels_inside) {
      s_.source.bound(c, 0, t_.staged_channels);
    } else {
      s_.source.bound_extent(c, t_.staged_channels);
    }
    const int one_source = g_.depth() * (format_.across_groups ? format_.panel_width() : 1);
    vectorize_channels(s_.source, one_source, cpu_.vector_bytes / s_.source.type().bytes());
  }

  // A register tile decides at each tap, or at each unrolled group of them.
  void treat_borders() {
    TileRanges ranges = {{x.name(), run_around(x, t_.register_width)},
                         {y.name(), run_around(y, t_.register_height)}};
    if (t_.unroll_pieces > 0) ranges[piece_x.name()] = {0, g_.width.pieces() - 1};
    if (t_.unroll_pieces > 1) ranges[piece_y.name()] = {0, g_.height.pieces() - 1};
    if (t_.skips_padding) {
      const Reduction& inner = s_.products;
      const Reduction& outer = s_.outer_reduction();
      skip_padding(
          ranges,
          {inner.piece_x.name(), inner.piece_y.name(), outer.piece_x.name(), outer.piece_y.name()},
          lowering_);
    }
    if (t_.has_interior) add_interior_version(problem_, s_.operand, ranges, lowering_);
  }

  void arrange_winograd(WinogradStages& w) {
    const RVar in_block("in_block");
    store_.split(o_.n, task_, in_block, t_.block_width, TailStrategy::GuardWithIf);
    share_panels((o_.n.extent() + t_.block_width - 1) / t_.block_width);
    const bool across = g_.width.points() > 1;
    const bool down = g_.height.points() > 1;
    // The last transform runs along y where there is one, and its outputs are stored together.
    const RVar unrolled = down ? o_.y : o_.x;
    const RVar looped = down ? o_.x : o_.y;
    store_.reorder(o_.lane, unrolled, looped, o_.vector, in_block, panel_, source_, task_, share_)
        .vectorize(o_.lane)
        .unroll(unrolled)
        .parallel(task_)
        .parallel(share_);
    s_.result.compute_at(s_.output, looped)
        .store_in(MemoryType::Stack)
        .bound_storage(x, down ? 1 : format_.tile_width)
        .bound_storage(y, format_.tile_height)
        .bound_storage(vector, 1)
        .bound_storage(n, 1)
        .bound_storage(panel, 1)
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
      add_interior_version(problem_, w.input_columns, {{i.name(), {0, g_.width.points() - 1}}},
                           lowering_);
    }
    Func input = w.transformed_input;
    input.compute_at(s_.output, source_)
        .bound_storage(c, t_.channel_pitch)
        .bound(piece_x, 0, g_.width.pieces())
        .bound(piece_y, 0, g_.height.pieces())
        .bound_storage(tile, t_.block_width | 1)
        .reorder(c, piece_x, piece_y, tile, u, v);
    const int lanes = cpu_.vector_bytes / w.input_columns.type().bytes();
    if (g_.source_channels < format_.lanes && problem_.groups == 1 && cpu_.has_masks) {
      input.split(c, c, channel_lane_, format_.lanes, TailStrategy::RoundUp)
          .vectorize(channel_lane_);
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
    Func finished = s_.outer_reduction().sum;
    Func copy = finished.in(s_.total);
    fix_tile_size(copy);
    fix_tile_size(s_.total);
    unroll_tile(
        copy.compute_at(register_tile).store_in(MemoryType::Stack).vectorize(part).vectorize(lane));
    s_.total.compute_at(register_tile)
        .store_in(MemoryType::Stack)
        .vectorize(lane)
        .vectorize(vector)
        .vectorize(x)
        .unroll(y);
    s_.total.update()
        .reorder(s_.parts, lane, vector, x, y)
        .atomic()
        .vectorize(s_.parts)
        .vectorize(lane)
        .vectorize(vector)
        .vectorize(x)
        .unroll(y);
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

  // Winograd's y is a point, and which pieces a sum visits depends on it.
  [[nodiscard]] Loops around_tile(Loops inside, const Loops& outside) const {
    inside.insert(inside.end(), {part, lane, vector, x});
    if (!s_.winograd) inside.emplace_back(y);
    inside.insert(inside.end(), outside.begin(), outside.end());
    if (s_.winograd) inside.emplace_back(y);
    return inside;
  }

  // Stated outright, since Halide cannot always prove it beside the guards of the output.
  void fix_tile_size(Func& sums) const {
    sums.bound_storage(x, t_.register_width)
        .bound_storage(y, t_.register_height)
        .bound_storage(n, 1)
        .bound_storage(panel, 1);
  }

  // A register tile's sums stay in registers from the first step to the last.
  void sum_in_registers(const LoopLevel& register_tile) {
    Reduction& r = s_.products;
    LoopLevel level = register_tile;
    if (s_.runs) {
      Reduction& runs = *s_.runs;
      runs.sum.compute_at(register_tile)
          .store_in(MemoryType::Stack)
          .vectorize(part)
          .vectorize(lane);
      unroll_tile(runs.sum);
      unroll_tile(runs.sum.update()
                      .reorder(around_tile({}, {runs.step, runs.piece_x, runs.piece_y}))
                      .vectorize(part)
                      .vectorize(lane)
                      .never_partition_all());
      level = LoopLevel(runs.sum, runs.step);
      fix_tile_size(runs.sum);
      r.sum.bound_extent(piece_x, 1).bound_extent(piece_y, 1);
    }
    unroll_tile(
        r.sum.compute_at(level).store_in(MemoryType::Stack).vectorize(part).vectorize(lane));

    fix_tile_size(r.sum);

    Stage update = r.sum.update();
    const RVar in_steps("in_steps");
    update.split(r.step, steps_, in_steps, t_.unroll_steps);

    // Unrolled taps go inside the steps, where neighbouring columns share their loads.
    const bool taps_inside = t_.unroll_pieces > 0 && (format_.parts > 1 || format_.across_groups);
    const Loops order = around_tile({r.dot}, {in_steps, taps_inside ? r.piece_x : steps_,
                                              taps_inside ? steps_ : r.piece_x, r.piece_y});
    unroll_tile(update.reorder(order).vectorize(part).vectorize(lane).unroll(in_steps));
    if (format_.dot > 1) update.atomic().vectorize(r.dot);
    if (t_.unroll_pieces > 0) update.unroll(r.piece_x);
    if (t_.unroll_pieces > 1) update.unroll(r.piece_y);
    update.never_partition_all();

    const bool contiguous = t_.staged || problem_.layout == Layout::NHWC;
    if (cpu_.multiplies_by_lane && !format_.across_groups && format_.parts == 1 && contiguous) {
      s_.operand.compute_at(r.sum, steps_)
          .store_in(MemoryType::Stack)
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
      plan.output = s_.output.name();
      plan.element_bytes = size_of(problem_.dtype);
      // The next row of blocks begins to read where this one ends.
      const int across = s_.winograd ? g_.width.winograd.tiles : t_.rows_x;
      const bool one_row = problem_.height.size == 1;
      plan.blocks_ahead = one_row ? 1 : divide_up(across, t_.block_width);
      const double bytes = 1.0 * size_of(problem_.dtype) * problem_.batch / t_.blocks;
      plan.input_bytes = bytes * problem_.in_channels * problem_.height.size * problem_.width.size;
      plan.output_bytes =
          bytes * problem_.out_channels * problem_.out_height() * problem_.out_width();
      plan.products = 1.0 * g_.panels * tiles * g_.points() * g_.steps() * g_.pieces();
    }
    if (t_.prefetch_operands) {
      plan.operands = s_.winograd->transformed_input.name();
      plan.tile_rows = t_.register_width;
      plan.row_pitch = t_.channel_pitch;
      plan.step = g_.step;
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
  const RVar task_{"block"}, share_{"share"}, source_{"group"}, panel_{"group_panel"},
      steps_{"steps"};
  const Var channel_lane_{"channel_lane"};
};

}  // namespace

void CpuSchedule::apply(const Problem& problem, const Plan& plan, Lowering& lowering) const {
  LoopNest(cpu_, problem, plan, lowering).arrange();
}

}  // namespace convc
