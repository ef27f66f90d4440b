//   in parallel, for each matrix and each block of rows:
//     for each panel of columns, whose part of the right factor then stays in the first cache:
//       for each tile of the block's rows: sum in registers, then finish and store
//
// The last tile overlaps the one before, so nothing is masked. Sizes that come at run time and are
// too small for that take a second, narrow copy of the loops.
#include "schedules/cpu/product_nest.h"

#include <algorithm>

namespace convc {
namespace {

using Halide::Expr;
using Halide::Stage;
using Halide::TailStrategy;
using Halide::Var;

constexpr int kFewestColumns = 4;
constexpr int kTileRows = 6;
constexpr int kTilesInBlock = 8;
// Multiply-adds that are worth waking a thread for.
constexpr std::int64_t kTaskProducts = 1 << 16;

struct Tile {
  int vectors, rows;
  bool fits;  // whether the output is known to be at least as large
};

class ProductNest {
 public:
  ProductNest(const Cpu& cpu, const OpProblem& problem, int row_axis, OpStages& stages)
      : registers_(cpu.registers),
        problem_(problem),
        s_(stages),
        order_(looped_axes(problem)),
        column_axis_(order_[0]),
        row_axis_(row_axis),
        lanes_(static_cast<int>(std::min<std::int64_t>(
            cpu.float_lanes(),
            size(column_axis_).is_fixed ? size(column_axis_).typical : INT32_MAX))),
        column_(stages.axes[column_axis_]),
        row_(stages.axes[row_axis]) {}

  void arrange() {
    const Tile tile = choose_tile();
    s_.output.never_partition_all();
    s_.total.compute_at(s_.output, row_tile_);
    hold(s_.total, tile);
    if (s_.run.defined()) hold(s_.run.compute_at(s_.total, s_.parts), tile);
    if (size(column_axis_).is_fixed && size(row_axis_).is_fixed)
      return arrange_stages(tile, [](Stage stage) { return stage; });
    const auto extent = [&](int axis) { return s_.output.output_buffer().dim(axis).extent(); };
    const Expr fits =
        extent(column_axis_) >= tile.vectors * lanes_ && extent(row_axis_) >= tile.rows;
    arrange_stages(tile, [&](Stage stage) { return stage.specialize(fits); });
    arrange_stages({1, 1, false}, [](Stage stage) { return stage; });
  }

 private:
  [[nodiscard]] const Measure& size(int axis) const { return problem_.output.sizes[axis]; }

  // The least time for the typical size, where a step of the sum takes its multiply-adds or its
  // loads, whichever are more, and at least the latency of one.
  [[nodiscard]] Tile choose_tile() const {
    constexpr int kSumsInFlight = 8;
    const std::int64_t columns = size(column_axis_).typical, rows = size(row_axis_).typical;
    Tile best{1, 1, true};
    std::int64_t least = INT64_MAX;
    for (int height = 1; height <= std::min<std::int64_t>(rows, kTileRows); ++height) {
      for (int vectors = 1; (height + 1) * vectors < registers_ && vectors * lanes_ <= columns;
           ++vectors) {
        const int width = vectors * lanes_;
        const std::int64_t tiles = (columns + width - 1) / width * ((rows + height - 1) / height);
        const std::int64_t time =
            tiles * (2 * std::max(height * vectors, kSumsInFlight) + height + 2 * vectors);
        if (time < least) std::tie(best, least) = std::pair(Tile{vectors, height, true}, time);
      }
    }
    return best;
  }

  void hold(Halide::Func& sums, const Tile& tile) const {
    std::vector<Var> storage = {column_};
    for (int axis = 0; axis < problem_.rank(); ++axis) {
      if (axis != column_axis_) storage.push_back(s_.axes[axis]);
    }
    sums.store_in(Halide::MemoryType::Stack).reorder_storage(storage);
    sums.bound_storage(column_, tile.vectors * lanes_).bound_storage(row_, tile.rows);
    sums.never_partition_all().update().never_partition_all();
  }

  void arrange_stages(const Tile& tile, const std::function<Stage(Stage)>& copy_of) {
    arrange_output(copy_of(s_.output), tile);
    const auto arrange_sums = [&](Halide::Func& sums, const Halide::RVar& reduced) {
      std::vector<Halide::VarOrRVar> loops = {lane_, vector_, tile_row_};
      Stage start = copy_of(sums), step = copy_of(sums.update());
      cut_tiles(start, tile, TailStrategy::GuardWithIf).reorder(loops);
      loops.insert(loops.end(), {reduced, column_, row_});
      cut_tiles(step, tile, TailStrategy::GuardWithIf).reorder(loops);
    };
    arrange_sums(s_.run.defined() ? s_.run : s_.total, s_.reduced[0]);
    if (s_.run.defined()) arrange_sums(s_.total, s_.parts);
  }

  Stage& cut_tiles(Stage& stage, const Tile& tile, TailStrategy tail) const {
    return stage.split(column_, column_, vector_, tile.vectors * lanes_, tail)
        .split(vector_, vector_, lane_, lanes_)
        .split(row_, row_, tile_row_, tile.rows, tail)
        .vectorize(lane_)
        .unroll(vector_)
        .unroll(tile_row_);
  }

  void arrange_output(Stage output, const Tile& tile) const {
    cut_tiles(output, tile, tile.fits ? TailStrategy::ShiftInwards : TailStrategy::GuardWithIf)
        .split(row_, row_, row_tile_, kTilesInBlock, TailStrategy::GuardWithIf);
    std::vector<Var> outer = {row_};
    for (const int axis : order_) {
      if (axis != column_axis_ && axis != row_axis_) outer.push_back(s_.axes[axis]);
    }
    std::vector<Halide::VarOrRVar> loops = {lane_, vector_, tile_row_, row_tile_, column_};
    loops.insert(loops.end(), outer.begin(), outer.end());
    output.reorder(loops);
    if (!is_worth_threads()) return;
    // One block of rows is shared out by its columns.
    if (size(row_axis_).typical <= std::int64_t{tile.rows} * kTilesInBlock && outer.size() == 1)
      output.parallel(column_);
    for (const Var& loop : outer) output.parallel(loop);
  }

  [[nodiscard]] bool is_worth_threads() const {
    const std::vector<bool>& banded = problem_.output.is_banded;
    std::int64_t work = problem_.extents[0].at(problem_.typical);
    for (const Measure& length : problem_.output.sizes) work *= length.typical;
    return work >= 2 * kTaskProducts && std::count(banded.begin(), banded.end(), true) == 0;
  }

  const int registers_;
  const OpProblem& problem_;
  OpStages& s_;
  const std::vector<int> order_;
  const int column_axis_, row_axis_, lanes_;
  const Var column_, row_;
  const Var lane_{"lane"}, vector_{"vector"}, tile_row_{"tile_row"}, row_tile_{"row_tile"};
};

}  // namespace

bool arrange_product(const Cpu& cpu, const OpProblem& problem, OpStages& stages) {
  const std::vector<int> order = looped_axes(problem);
  const std::vector<Measure>& sizes = problem.output.sizes;
  if (!is_matrix_product(problem) || stages.partial.defined() || order.empty() ||
      sizes[order[0]].typical < kFewestColumns)
    return false;
  const std::vector<int> rows = ir::axes_sharing_factor(problem.term, order[0], problem.rank());
  int longest = ir::kNoAxis;
  for (const int axis : rows) {
    if (sizes[axis].typical > (longest == ir::kNoAxis ? 1 : sizes[longest].typical)) longest = axis;
  }
  if (longest == ir::kNoAxis) return false;
  ProductNest(cpu, problem, longest, stages).arrange();
  return true;
}

}  // namespace convc
