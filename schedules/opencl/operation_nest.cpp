// The kernel of a Map or a Reduce. A work-item computes one vector of outputs. Where a long
// reduction has few outputs, each part of it gets a work-item, and they meet in local memory.
#include <algorithm>

#include "schedules/opencl/nest.h"
#include "schedules/opencl/opencl_schedule.h"
#include "schedules/opencl/passes.h"
#include "schedules/opencl/tiling.h"

namespace convc {
namespace {

using gpu::Loop, gpu::Loops, gpu::Nest, gpu::split_off;
using Halide::Func;
using Halide::MemoryType;
using Halide::Var;

constexpr int kGroupItems = 128;
// About as many work-items as keep a large GPU busy.
constexpr std::int64_t kEnoughItems = 1 << 15;
constexpr std::int64_t kLongestUnrolledWindow = 64;

std::int64_t output_count(const OpProblem& problem) {
  std::int64_t count = 1;
  for (const Measure& size : problem.output.sizes) count *= size.typical;
  return count;
}

class OperationKernel {
 public:
  OperationKernel(const OpProblem& problem, OpStages& stages)
      : problem_(problem), s_(stages), order_(looped_axes(problem)) {}

  void independent_items() {
    const int lanes = s_.partial.defined() ? 1 : vector_lanes();
    auto [lane, groups] = split_first_axis(lanes);
    if (!problem_.reducer) {
      const Loop all = fused(groups);
      return Nest{{}, {}, {split_off(s_.output, all, kGroupItems)}, {}, {all}}.apply(
          s_.output, lane, lanes > 1);
    }
    const Loops items = tile_of(groups, lanes);
    Nest{{}, {}, items, {}, groups}.apply(s_.output, lane, lanes > 1);
    keep_in_registers(s_.total.compute_at(s_.output, items[0].var), lanes);
    if (s_.partial.defined())
      return keep_in_registers(s_.partial.compute_at(s_.total, s_.parts), 1);
    const auto vectorize = [&](Func& sums, const std::vector<Halide::RVar>& reduced) {
      if (lanes == 1) return;
      const Var& along = s_.axes[order_[0]];
      Loops loops = {along};
      loops.insert(loops.end(), reduced.rbegin(), reduced.rend());
      sums.vectorize(along).update().reorder(loops).vectorize(along);
    };
    if (s_.run.defined()) {
      keep_in_registers(s_.run.compute_at(s_.total, s_.parts), lanes);
      vectorize(s_.run, s_.reduced);
      return vectorize(s_.total, {s_.parts});
    }
    vectorize(s_.total, s_.reduced);
    const auto terms = ir::element_count(problem_.extents).constant();
    for (std::size_t i = 0; terms && *terms <= kLongestUnrolledWindow && i < s_.reduced.size(); ++i)
      s_.total.update().rename(s_.reduced[i], Halide::RVar(kUnrolledByDevice + std::to_string(i)));
  }

  // Outputs that are neighbours in the input share a work-group, so that its loads coalesce.
  void shared_parts(int parts) {
    const bool has_neighbours =
        !order_.empty() && size(order_[0]).is_fixed && main_strides(problem_)[order_[0]] == 1;
    const int outputs = has_neighbours ? largest_divisor(static_cast<int>(size(order_[0]).typical),
                                                         kMaxWorkItems / parts)
                                       : 1;
    const auto [item, groups] = split_first_axis(outputs);
    const Loop lane = split_off(s_.output, item, 1);
    const Loop group = split_off(s_.output, groups[0], 1);
    Loops blocks = groups;
    blocks.insert(blocks.begin(), group);
    Nest{{}, {}, {item}, {}, blocks}.apply(s_.output, lane, false);
    keep_in_registers(s_.total.compute_at(s_.output, item.var), 1);

    Func shared = s_.partial.in();
    shared.compute_at(s_.output, group.var).store_in(MemoryType::GPUShared);
    Loops items = {s_.part};
    for (int axis = 0; axis < problem_.rank(); ++axis) {
      const bool is_shared = outputs > 1 && axis == order_[0];
      shared.bound_extent(s_.axes[axis], is_shared ? outputs : 1);
      if (is_shared) items.insert(items.begin(), s_.axes[axis]);
    }
    Nest{{}, {}, items, {}, {}}.apply(shared, split_off(shared, s_.part, 1), false);
    keep_in_registers(s_.partial.compute_at(shared, items[0].var), 1);
  }

 private:
  [[nodiscard]] const Measure& size(int axis) const { return problem_.output.sizes[axis]; }

  [[nodiscard]] int vector_lanes() const {
    if (order_.empty() || !size(order_[0]).is_fixed ||
        problem_.output.strides[order_[0]].typical != 1)
      return 1;
    int lanes = size_of(problem_.output.type) > 2 ? 4 : 8;
    while (lanes > 1 &&
           (size(order_[0]).typical % lanes != 0 || output_count(problem_) / lanes < kEnoughItems))
      lanes /= 2;
    return lanes;
  }

  // Returns a loop over `count` neighbouring outputs, and the loops around it, innermost first.
  std::pair<Loop, Loops> split_first_axis(int count) {
    if (order_.empty()) {
      const Var inner("inner"), all("all");
      s_.output.split(Var::outermost(), all, inner, 1);
      // Splitting took away the loop that Halide wants around all others.
      std::vector<Halide::Internal::Dim>& loops =
          s_.output.function().definition().schedule().dims();
      if (loops.back().var != Var::outermost().name()) {
        loops.push_back(loops.back());
        loops.back().var = Var::outermost().name();
      }
      return {inner, Loops{all}};
    }
    const Loop inner = split_off(s_.output, s_.axes[order_[0]], count);
    Loops loops = {inner};
    for (const int axis : order_) loops.emplace_back(s_.axes[axis]);
    s_.output.reorder(loops);
    return {inner, Loops(loops.begin() + 1, loops.end())};
  }

  // Not for reductions: Halide's bounds of a fused axis are wider than one place, and it would then
  // take the sums' extent of 1 as a fact about the output.
  Loop fused(const Loops& loops) {
    Loop all = loops[0];
    for (std::size_t i = 1; i < loops.size(); ++i) {
      const Var next("fused" + std::to_string(i));
      s_.output.fuse(all, loops[i], next);
      all = next;
    }
    return all;
  }

  // Splits a work-group's items off the inner loops.
  Loops tile_of(const Loops& loops, int lanes) {
    Loops items;
    int room = kGroupItems;
    for (std::size_t i = 0; i < loops.size() && room > 1 && i < 3; ++i) {
      const std::int64_t length =
          order_.empty() ? 1 : size(order_[i]).typical / (i == 0 ? lanes : 1);
      const std::int64_t tiles = (length + room - 1) / room;
      const auto count = static_cast<int>((length + tiles - 1) / tiles);
      items.push_back(split_off(s_.output, loops[i], count));
      room /= count;
    }
    return items;
  }

  void keep_in_registers(Func& sums, int lanes) const {
    sums.store_in(MemoryType::Register).never_partition_all();
    for (const Var& axis : sums.args())
      sums.bound_extent(axis, lanes > 1 && axis.same_as(s_.axes[order_[0]]) ? lanes : 1);
    for (int update = 0; update < sums.num_update_definitions(); ++update) {
      sums.update(update).unscheduled();
      sums.update(update).never_partition_all();
    }
  }

  const OpProblem& problem_;
  OpStages& s_;
  std::vector<int> order_;  // the output's axes that have a loop, innermost first
};

}  // namespace

void OpenclSchedule::choose_format(const OpProblem& problem, OpFormat& format) const {
  if (!problem.reducer || finds_index(*problem.reducer)) return;
  const std::vector<std::int64_t> strides = main_strides(problem);
  const std::int64_t terms = ir::element_count(problem.extents).at(problem.typical);
  const bool has_dense_outputs =
      std::count(strides.begin(), strides.begin() + problem.rank(), 1) > 0;
  const std::int64_t outputs = output_count(problem);
  if (terms <= kLongestUnrolledWindow || (has_dense_outputs && outputs >= kEnoughItems) ||
      (is_matrix_product(problem) && outputs >= kEnoughItems / 8)) {
    return;
  }
  const auto length = [&](int axis) { return problem.extents[axis].at(problem.typical); };
  for (int axis = 0; axis < static_cast<int>(problem.extents.size()); ++axis) {
    if (length(axis) >= length(format.parted_axis)) format.parted_axis = axis;
  }
  // The parts are added up in turn, so there should be no more of them than terms in each.
  while (format.parts < kMaxWorkItems && 2 * format.parts <= length(format.parted_axis) &&
         format.parts * format.parts < 2 * terms) {
    format.parts *= 2;
  }
}

void OpenclSchedule::apply_to_operation(const OpProblem& problem, OpLowering& lowering) const {
  OpFormat format;
  choose_format(problem, format);
  OperationKernel kernel(problem, lowering.stages);
  if (format.parts == 1 || lowering.is_fallback) return kernel.independent_items();
  kernel.shared_parts(format.parts);
  lowering.passes.emplace_back(add_barriers);
}

}  // namespace convc
