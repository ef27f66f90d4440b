// The loops of a Map or a Reduce, other than those of product_nest.cpp:
//
//   in parallel, for each task:
//     for each remaining position, in the order of the output's memory:
//       for a tile of a few vectors: reduce, then finish and store
//
// Vectors run along the axis whose elements are neighbours. Where that axis is very short, it is
// unrolled and vectors run along the next.
#include <algorithm>

#include "schedules/cpu/cpu_schedule.h"
#include "schedules/cpu/gathers.h"
#include "schedules/cpu/passes.h"
#include "schedules/cpu/product_nest.h"
#include "schedules/lowering.h"

namespace convc {
namespace {

using Halide::TailStrategy;
using Halide::Var;

// Elements, or terms, that are worth waking a thread for.
constexpr std::int64_t kTaskWork = 1 << 13;
constexpr std::int64_t kShortAxis = 7;

ir::Formulas words_of(const OpProblem& problem) {
  ir::Formulas words;
  for (const ir::Formula& part : ir::parts_of({problem.term, problem.finish})) {
    if (part.is(ir::Operation::LoadWord)) words.push_back(part);
  }
  return words;
}

class OperationNest {
 public:
  OperationNest(const Cpu& cpu, const OpProblem& problem, OpStages& stages)
      : lanes_(cpu.float_lanes()),
        is_source_(cpu.is_source),
        problem_(problem),
        s_(stages),
        read_strides_(main_strides(problem)),
        order_(looped_axes(problem)) {
    for (int axis = 0; axis < problem.rank(); ++axis)
      outer_[axis] = {s_.axes[axis], size(axis).typical};
  }

  void arrange() {
    if (!order_.empty() && !s_.partial.defined()) choose_tile();
    std::vector<Halide::VarOrRVar> loops(tile_.begin(), tile_.end());
    std::vector<Loop> rest;
    for (const int axis : order_) {
      if (outer_.count(axis) > 0) rest.push_back(outer_[axis]);
    }
    for (const Loop& loop : rest) loops.emplace_back(loop.var);
    if (loops.size() > 1) s_.output.reorder(loops);
    share_out(rest);
    s_.output.never_partition_all();
    if (problem_.reducer) reduce_in_registers(rest.empty() ? Var::outermost() : rest.front().var);
  }

 private:
  struct Loop {
    Var var;
    std::int64_t trips = 1;
  };

  [[nodiscard]] const Measure& size(int axis) const { return problem_.output.sizes[axis]; }
  [[nodiscard]] bool is_short(int axis) const {
    return size(axis).is_fixed && size(axis).typical <= std::min<int>(kShortAxis, lanes_ - 1);
  }

  void unroll_whole(int axis) {
    s_.output.unroll(s_.axes[axis]);
    tile_.push_back(s_.axes[axis]);
    unrolled_.push_back(axis);
    outer_.erase(axis);
    tile_elements_ *= size(axis).typical;
  }

  // A fixed axis ends with a tile that overlaps the one before, so nothing is masked.
  Var split_off(int axis, std::int64_t length) {
    Var inner(s_.axes[axis].name() + "_tile");
    s_.output.split(s_.axes[axis], s_.axes[axis], inner, static_cast<int>(length),
                    size(axis).is_fixed ? TailStrategy::ShiftInwards : TailStrategy::GuardWithIf);
    outer_[axis].trips = (size(axis).typical + length - 1) / length;
    tile_elements_ *= length;
    return inner;
  }

  // A function is one long chain of instructions, and a core looks ahead over too few of those to
  // keep busy. In one wide vector, several chains are interleaved.
  [[nodiscard]] int chains(std::int64_t length) const {
    const int operations = ir::operation_count(problem_.finish);
    if (is_source_ || operations < ir::kFunctionOperations ||
        operations > 3 * ir::kFunctionOperations)
      return 1;
    for (const int count : {4, 2}) {
      const int width = count * lanes_;
      if (length % width == 0 || length > 8 * width) return count;
    }
    return 1;
  }

  // As a picture in YUV does.
  [[nodiscard]] bool fills_vectors_with_shorts() const {
    const ir::Formulas parts = ir::parts_of({problem_.finish});
    return !words_of(problem_).empty() &&
           std::any_of(parts.begin(), parts.end(),
                       [](ir::Formula part) { return part->type == DType::S16; });
  }

  void choose_tile() {
    std::size_t along = 0;
    for (std::int64_t inside = 1; along + 1 < order_.size() && is_short(order_[along]); ++along) {
      inside *= size(order_[along]).typical;
      if (inside > 2 * kShortAxis) break;
    }
    if (size(order_[along]).typical < lanes_ &&
        size(order_[along]).typical <= size(order_[0]).typical)
      along = 0;
    vector_axis_ = order_[along];
    const Measure& length = size(vector_axis_);
    const int lanes = fills_vectors_with_shorts() ? 2 * lanes_ : lanes_;
    width_ =
        length.is_fixed ? static_cast<int>(std::min<std::int64_t>(lanes, length.typical)) : lanes;

    if (!problem_.reducer && along == 0 && words_of(problem_).empty())
      width_ *= chains(length.typical);

    // A long reduction needs several sums in flight.
    int vectors = 1;
    if (problem_.reducer && length.is_fixed && along == 0) {
      const std::int64_t whole = std::max<std::int64_t>(length.typical / width_, 1);
      vectors = static_cast<int>(std::min<std::int64_t>(whole, 4));
      while (vectors > 2 && whole % vectors != 0) --vectors;
    }
    const Var tile = split_off(vector_axis_, std::int64_t{vectors} * width_);
    const Var lane("lane");
    s_.output.split(tile, tile, lane, width_).vectorize(lane).unroll(tile);
    tile_ = {lane, tile};
    for (std::size_t i = 0; i < along; ++i) unroll_whole(order_[i]);

    // Where the input's neighbours lie along another axis, that comes next, while they are in
    // cache.
    const auto next = order_.begin() + static_cast<std::ptrdiff_t>(along) + 1;
    if (const auto read =
            std::find_if(next, order_.end(), [&](int axis) { return read_strides_[axis] == 1; });
        read != order_.end()) {
      const int axis = *read;
      if (is_short(axis) && unrolled_.size() < 2) unroll_whole(axis);
      std::rotate(order_.begin(), read, read + 1);
    }
    unroll_sharers_of_words();
  }

  // A picture's channels all come from the same words.
  void unroll_sharers_of_words() {
    const ir::Formulas parts = ir::parts_of(words_of(problem_));
    for (const int axis : order_) {
      if (!parts.empty() && is_short(axis) && axis != vector_axis_ && unrolled_.empty() &&
          std::count(parts.begin(), parts.end(), ir::index(axis)) == 0)
        unroll_whole(axis);
    }
  }

  void share_out(const std::vector<Loop>& loops) {
    if (std::count(problem_.output.is_banded.begin(), problem_.output.is_banded.end(), true) > 0)
      return;
    std::int64_t work = tile_elements_ * ir::element_count(problem_.extents).at(problem_.typical);
    auto loop = loops.begin();
    for (; loop != loops.end() && work * loop->trips < 2 * kTaskWork; ++loop) work *= loop->trips;
    if (loop == loops.end()) return;
    const Var task("task");
    const std::int64_t tasks = work * loop->trips / kTaskWork;
    s_.output
        .split(loop->var, task, loop->var, static_cast<int>((loop->trips + tasks - 1) / tasks),
               TailStrategy::GuardWithIf)
        .parallel(task);
    while (++loop != loops.end()) s_.output.parallel(loop->var);
  }

  void reduce_in_registers(const Var& level) {
    const auto terms = ir::element_count(problem_.extents).constant();
    const bool unrolls = terms && *terms <= kLongestUnrolledSum;
    s_.total.compute_at(s_.output, level).store_in(Halide::MemoryType::Stack).never_partition_all();
    s_.total.update().never_partition_all();
    if (s_.partial.defined()) {
      s_.total.update().unroll(s_.parts);
      s_.partial.compute_at(s_.output, level)
          .store_in(Halide::MemoryType::Stack)
          .vectorize(s_.part);
      for (int update = 0; update < 2; ++update) {
        // The part is the first pure dimension, and goes inside all of the reduction's.
        Halide::Stage stage = s_.partial.update(update);
        std::vector<Halide::Internal::Dim>& dims =
            s_.partial.function().update(update).schedule().dims();
        const auto part = dims.begin() + static_cast<std::ptrdiff_t>(s_.reduced.size());
        std::rotate(dims.begin(), part, part + 1);
        stage.vectorize(s_.part).never_partition_all();
      }
      return;
    }
    if (s_.run.defined()) {
      s_.run.compute_at(s_.total, s_.parts).store_in(Halide::MemoryType::Stack);
      s_.run.never_partition_all().update().never_partition_all();
      hold_tile(s_.run, s_.reduced);
      return hold_tile(s_.total, {s_.parts});
    }
    hold_tile(s_.total, s_.reduced);
    for (std::size_t axis = 0; unrolls && axis < s_.reduced.size(); ++axis)
      s_.total.update().unroll(s_.reduced[axis]);
  }

  // Puts the tile's loops inside those of the reduction, of which the last is innermost.
  void hold_tile(Halide::Func& sums, const std::vector<Halide::RVar>& reduced) const {
    if (vector_axis_ < 0) return;
    const Var& along = s_.axes[vector_axis_];
    const Var lane("lane");
    std::vector<Halide::VarOrRVar> loops = {lane, along};
    for (const int axis : unrolled_) loops.emplace_back(s_.axes[axis]);
    for (Halide::Stage stage : {Halide::Stage(sums), sums.update()}) {
      stage.split(along, along, lane, width_, TailStrategy::GuardWithIf).vectorize(lane);
      if (size(vector_axis_).is_fixed) stage.unroll(along);
      for (const int axis : unrolled_) stage.unroll(s_.axes[axis]);
      stage.reorder(loops);
    }
    loops.insert(loops.end(), reduced.rbegin(), reduced.rend());
    sums.update().reorder(loops);
    std::vector<Var> storage = {along};
    for (int axis = 0; axis < problem_.rank(); ++axis) {
      if (axis != vector_axis_) storage.push_back(s_.axes[axis]);
    }
    if (storage.size() > 1) sums.reorder_storage(storage);
    if (!size(vector_axis_).is_fixed) sums.bound_storage(along, width_);
  }

  const int lanes_;
  const bool is_source_;
  const OpProblem& problem_;
  OpStages& s_;
  const std::vector<std::int64_t> read_strides_;
  std::vector<int> order_;     // the output's axes that have a loop, innermost first
  std::map<int, Loop> outer_;  // by axis, what is left of it outside the tile
  std::vector<Var> tile_;
  std::vector<int> unrolled_;
  int vector_axis_ = -1;
  int width_ = 1;
  std::int64_t tile_elements_ = 1;
};

}  // namespace

// Where the terms are neighbours in memory, each lane sums its own part of them.
void CpuSchedule::choose_format(const OpProblem& problem, OpFormat& format) const {
  if (!problem.reducer || finds_index(*problem.reducer)) return;
  format = scaled_format(cpu_, problem).value_or(format);
  if (format.is_scaled) return;
  const std::vector<std::int64_t> strides = main_strides(problem);
  std::int64_t outputs = 1;
  for (const Measure& size : problem.output.sizes) outputs *= size.typical;
  const bool has_dense_outputs =
      std::count(strides.begin(), strides.begin() + problem.rank(), 1) > 0;
  if (has_dense_outputs || (is_matrix_product(problem) && outputs >= 4 * cpu_.float_lanes()))
    return;
  for (int axis = 0; axis < static_cast<int>(problem.extents.size()); ++axis) {
    const std::int64_t length = problem.extents[axis].at(problem.typical);
    if (strides[problem.rank() + axis] != 1 || length < 2 * kShortAxis) continue;
    int parts = cpu_.float_lanes();
    while (parts < 2 * cpu_.float_lanes() && length >= 32 * parts) parts *= 2;
    while (parts > length) parts /= 2;
    format = {axis, parts};
  }
}

void CpuSchedule::apply_to_operation(const OpProblem& problem, OpLowering& lowering) const {
  if (!arrange_product(cpu_, problem, lowering))
    OperationNest(cpu_, problem, lowering.stages).arrange();
  lowering.passes.emplace_back(collapse_parallel_loops);
  if (!cpu_.is_source && !words_of(problem).empty()) {
    const auto arrange = [has_prefetch = cpu_.has_prefetch](const Halide::Internal::Stmt& body) {
      return arrange_gathers(body, has_prefetch);
    };
    lowering.passes.insert(lowering.passes.end(), {arrange, gather_words, keep_products_signed});
  }
  lowering.passes.push_back(split_wide_masks(cpu_));
  lowering.passes.emplace_back(name_odd_interleavings);
}

}  // namespace convc
