#include "schedules/cpu/prefetch.h"

#include <cmath>

#include "schedules/statements.h"

namespace convc {
namespace {

using Halide::cast;
using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

constexpr int kMaxLinesPerIteration = 16;
const char* const kNextRun = "next_run";

// The loads from one buffer in a statement, unless it holds a loop of its own. With
// `enters_loops`, they are those of each loop's first turn.
class BufferLoads : public IRVisitor {
 public:
  BufferLoads(std::string buffer, const Stmt& body, bool enters_loops = false)
      : buffer_(std::move(buffer)), enters_loops_(enters_loops) {
    body.accept(this);
    if (enters_loops) first_index = simplify(extract_lane(first_index, 0));
  }

  Expr first_index;  // with the lets around it put back
  int element_bytes = 1;
  std::set<Expr, IRDeepCompare> indices;
  int elements = 0;
  bool has_loop = false;

 private:
  using IRVisitor::visit;

  void visit(const For* loop) override {
    has_loop = true;
    if (enters_loops_) LetStmt::make(loop->name, loop->min, loop->body).accept(this);
  }
  void visit(const Load* load) override {
    IRVisitor::visit(load);
    if (load->name != buffer_ || !indices.insert(load->index).second) return;
    if (!first_index.defined()) first_index = load->index;
    element_bytes = load->type.bytes();
    elements += load->type.lanes();
  }
  template <typename LetType>
  void visit_let(const LetType* let) {
    let->value.accept(this);
    const bool found_earlier = first_index.defined();
    let->body.accept(this);
    if (first_index.defined() && !found_earlier) {
      first_index = substitute(let->name, let->value, first_index);
    }
  }
  void visit(const Let* let) override { visit_let(let); }
  void visit(const LetStmt* let) override { visit_let(let); }

  std::string buffer_;
  bool enters_loops_;
};

Expr wide(const Expr& value) {
  return cast<std::int64_t>(value);
}

// Images are asked through their descriptors, since Halide unpacks only the fields that it uses.
Expr descriptor(const std::string& name) {
  return Variable::make(Halide::type_of<halide_buffer_t*>(), name + ".buffer");
}

Expr buffer_field(const std::string& name, const char* getter, int axis) {
  return wide(Call::make(Halide::Int(32), getter, {descriptor(name), axis}, Call::Extern));
}

Expr image_address(const std::string& name) {
  return Halide::reinterpret<std::int64_t>(
      Call::make(Halide::Handle(), Call::buffer_get_host, {descriptor(name)}, Call::Extern));
}

// Elements from the first to the last, over the axes from `first_axis` up.
Expr image_span(const std::string& name, int first_axis) {
  Expr elements = wide(1);
  for (int axis = first_axis; axis < 4; ++axis) {
    elements += (buffer_field(name, Call::buffer_get_extent, axis) - 1) *
                buffer_field(name, Call::buffer_get_stride, axis);
  }
  return elements;
}

void fetch_lines(const Expr& first, int bytes, std::vector<Stmt>& body) {
  for (int i = 0; i < std::min(divide_up(bytes, kCacheLine), kMaxLinesPerIteration); ++i)
    body.push_back(fetch(first + i * kCacheLine));
}

class AddPrefetches : public IRMutator {
 public:
  explicit AddPrefetches(const Prefetch& prefetch) : p_(prefetch) {}

 private:
  using IRMutator::visit;

  Stmt visit(const ProducerConsumer* stage) override {
    return stage->is_producer && stage->name == p_.rare_stage ? stage : IRMutator::visit(stage);
  }

  Stmt visit(const For* loop) override {
    const Expr index = index_of(loop);
    const auto is_named = [&](const std::string& suffix) { return ends_with(loop->name, suffix); };
    if (!p_.slices.empty() && loop->is_parallel() && !in_task_) return visit_task(loop, index);

    const bool counts_tiles = std::any_of(p_.tile_loops.begin(), p_.tile_loops.end(), is_named);
    const ScopedValue<Expr> tile(tile_, counts_tiles ? tile_ * loop->extent + index : tile_);
    const ScopedValue<Expr> iteration(iteration_, iteration_ * wide(loop->extent) + wide(index));
    const bool counts_runs = !p_.run_loop.empty() && is_named(p_.run_loop);
    const ScopedValue<Expr> in_run(in_run_, counts_runs ? 0 : in_run_ * loop->extent + index);
    if (counts_runs) {
      const Expr first = wide(BufferLoads(kWeightsBuffer, loop->body, true).first_index);
      return with_body(
          loop, LetStmt::make(kNextRun, address_of(kWeightsBuffer) + first * 4 + p_.run_bytes,
                              mutate(loop->body)));
    }
    const BufferLoads loads(p_.weights, loop->body);
    if (loads.has_loop || loads.elements == 0) return IRMutator::visit(loop);

    std::vector<Stmt> body;
    if (p_.weights_span > 0) fetch_weights(loads, body);
    if (!p_.operands.empty()) fetch_operands(loop, loads.elements / p_.weights_per_step, body);
    const double steps = 1.0 * loads.elements / p_.weights_per_step;
    if (!p_.run_loop.empty()) fetch_next_run(p_.run_products / steps, body);
    for (std::size_t i = 0; in_task_ && i < p_.slices.size(); ++i)
      fetch_slice(p_.slices[i], p_.products / steps, body);
    body.push_back(loop->body);
    return with_body(loop, Block::make(body));
  }

  Stmt visit_task(const For* loop, const Expr& index) {
    const ScopedValue<bool> in_task(in_task_, true);
    Stmt body = mutate(loop->body);
    for (const Prefetch::Slice& slice : p_.slices) {
      const std::string& buffer = slice.buffer;
      const Expr bytes = image_span(buffer, slice.planes > 1 ? 1 : 0) * p_.element_bytes;
      const Expr start =
          image_address(buffer) + bytes / wide(loop->extent) * wide(index + p_.blocks_ahead);
      body = LetStmt::make(buffer + ".next_slice", start, body);
      body =
          LetStmt::make(buffer + ".plane_bytes",
                        buffer_field(buffer, Call::buffer_get_stride, 0) * p_.element_bytes, body);
    }
    return with_body(loop, body);
  }

  void fetch_weights(const BufferLoads& loads, std::vector<Stmt>& body) const {
    const Expr next = wide(simplify(extract_lane(loads.first_index, 0))) + p_.weights_span;
    const int lines = divide_up(loads.elements * loads.element_bytes, kCacheLine);
    const int share = divide_up(lines, p_.tiles) * kCacheLine;
    fetch_lines(address_of(kWeightsBuffer) + next * loads.element_bytes + wide(tile_) * share,
                share, body);
  }

  // The next tile's rows are contiguous, and are fetched in memory order.
  void fetch_operands(const For* loop, int steps, std::vector<Stmt>& body) const {
    const BufferLoads loads(p_.operands, loop->body);
    if (!loads.first_index.defined()) return;
    const Expr first = substitute(loop->name, loop->min, extract_lane(loads.first_index, 0));
    const Expr next = wide(simplify(first + p_.tile_rows * p_.row_pitch)) * loads.element_bytes;
    const int stride = p_.tile_rows * steps * p_.step * loads.element_bytes;
    fetch_lines(address_of(p_.operands) + next + wide(index_of(loop)) * stride, stride, body);
  }

  void fetch_next_run(double iterations, std::vector<Stmt>& body) const {
    const int stride = static_cast<int>(std::ceil(p_.run_bytes / iterations));
    fetch_lines(Variable::make(Halide::Int(64), kNextRun) + wide(in_run_) * stride, stride, body);
  }

  void fetch_slice(const Prefetch::Slice& slice, double iterations, std::vector<Stmt>& body) const {
    const std::string& buffer = slice.buffer;
    const int stride = static_cast<int>(std::min(std::ceil(slice.bytes / iterations), 1e6));
    Expr offset = iteration_ * stride;
    if (slice.planes > 1) {
      const int piece = std::max(static_cast<int>(slice.bytes / slice.planes), 1);
      const Expr position = cast<std::uint32_t>(offset);
      offset = wide(position / piece) * Variable::make(Halide::Int(64), buffer + ".plane_bytes") +
               wide(position % piece);
    }
    fetch_lines(Variable::make(Halide::Int(64), buffer + ".next_slice") + offset, stride, body);
  }

  const Prefetch& p_;
  bool in_task_ = false;
  Expr tile_ = 0;
  Expr in_run_ = 0;
  Expr iteration_ = wide(0);
};

}  // namespace

Expr address_of(const std::string& buffer) {
  return Halide::reinterpret<std::int64_t>(Variable::make(Halide::Handle(), buffer));
}

// Halide's own prefetch is non-temporal, which would keep the line out of the second-level cache.
Stmt fetch(const Expr& address) {
  const Expr pointer = reinterpret(Halide::Handle(), address);
  return Evaluate::make(
      Call::make(Halide::Int(32), "llvm.prefetch.p0", {pointer, 0, 2, 1}, Call::Extern));
}

Lowering::Pass prefetch_ahead(const Prefetch& prefetch) {
  return [prefetch](const Stmt& body) { return AddPrefetches(prefetch).mutate(body); };
}

}  // namespace convc
