// Barriers and prefetching for the stages that pass through local memory.
#include <map>

#include "schedules/opencl/passes.h"
#include "schedules/statements.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

Stmt barrier() {
  return Evaluate::make(Call::make(Halide::Int(32), Call::gpu_thread_barrier, {}, Call::Intrinsic));
}

class LocalBuffers : public IRVisitor {
 public:
  explicit LocalBuffers(const Stmt& body) { body.accept(this); }
  [[nodiscard]] bool has(const std::string& name) const { return found.count(name) != 0; }

  std::map<std::string, const Allocate*> found;

 private:
  using IRVisitor::visit;
  void visit(const Allocate* allocation) override {
    if (allocation->memory_type == Halide::MemoryType::GPUShared)
      found[allocation->name] = allocation;
    IRVisitor::visit(allocation);
  }
};

// Calls `use` on the innermost consumer of local buffers, which all of them are filled before.
class LocalMemoryMutator : public IRMutator {
 public:
  explicit LocalMemoryMutator(const LocalBuffers& buffers) : buffers_(buffers) {}

 protected:
  using IRMutator::visit;
  virtual Stmt fill(const Stmt& producer) { return mutate(producer); }
  virtual Stmt use(const Stmt& consumer) = 0;

  Stmt visit(const ProducerConsumer* node) override {
    if (!buffers_.has(node->name)) return IRMutator::visit(node);
    if (node->is_producer) return fill(node->body);
    const int before = ++consumers_;
    const Stmt body = mutate(node->body);
    return consumers_ == before ? use(body) : body;
  }

  const LocalBuffers& buffers_;

 private:
  int consumers_ = 0;
};

class AddBarriers : public LocalMemoryMutator {
  using LocalMemoryMutator::LocalMemoryMutator;
  Stmt use(const Stmt& consumer) override { return Block::make({barrier(), consumer, barrier()}); }
};

// One of the three parts of a stage. A fetch keeps each read of global memory in a register, and a
// commit finishes the copy from there, so that nothing waits for a read until after the arithmetic.
class StagePart : public LocalMemoryMutator {
 public:
  enum Kind : std::uint8_t { Fetch, Commit, Compute };
  StagePart(const LocalBuffers& buffers, Kind kind, Expr buffer_index)
      : LocalMemoryMutator(buffers), kind_(kind), buffer_index_(std::move(buffer_index)) {}

  static std::string register_name(std::size_t index) { return "fetched" + std::to_string(index); }
  // Keeps the second buffer as aligned as the first.
  static int padded_size(const Allocate* buffer) {
    return round_up(buffer->constant_allocation_size(), 4);
  }

  std::vector<Halide::Type> registers;

 private:
  using LocalMemoryMutator::visit;

  Stmt fill(const Stmt& producer) override {
    const ScopedValue<bool> filling(filling_, true);
    return kind_ == Compute ? Evaluate::make(0) : mutate(producer);
  }
  Stmt use(const Stmt& consumer) override {
    return kind_ == Compute ? consumer : Evaluate::make(0);
  }

  Stmt visit(const Allocate* allocation) override {
    return buffers_.has(allocation->name) ? mutate(allocation->body) : IRMutator::visit(allocation);
  }

  Expr in_buffer(const std::string& name, const Expr& index) const {
    return index + buffer_index_ * padded_size(buffers_.found.at(name));
  }

  Expr through_register(const Expr& read) {
    const int lanes = read.type().lanes();
    const Expr index = lanes == 1 ? Expr(0) : Ramp::make(0, 1, lanes);
    const std::string name = register_name(registers.size());
    registers.push_back(read.type());
    reads_.push_back(Store::make(name, common_subexpression_elimination(read), index, {},
                                 const_true(lanes), {}));
    return Load::make(read.type(), name, index, {}, {}, const_true(lanes), {});
  }

  Expr visit(const Load* load) override {
    if (filling_) return through_register(load);
    if (!buffers_.has(load->name)) return IRMutator::visit(load);
    return Load::make(load->type, load->name, in_buffer(load->name, load->index), {}, {},
                      load->predicate, load->alignment);
  }
  Expr visit(const Call* call) override {
    const bool guards_read = filling_ && call->is_intrinsic(Call::if_then_else);
    return guards_read ? through_register(call) : IRMutator::visit(call);
  }

  // The value with its reads replaced, and the statement that makes those reads.
  std::pair<Expr, Stmt> split_reads(const Expr& value) {
    reads_ = {Evaluate::make(0)};
    const Expr rest = mutate(substitute_in_all_lets(value));
    return {rest, Block::make(reads_)};
  }

  Stmt visit(const LetStmt* let) override {
    if (!filling_) return IRMutator::visit(let);
    const auto [value, reads] = split_reads(let->value);
    const Stmt rest = LetStmt::make(let->name, value, mutate(let->body));
    return kind_ == Fetch ? Block::make(reads, rest) : rest;
  }
  Stmt visit(const Store* store) override {
    if (!filling_) return IRMutator::visit(store);
    const auto [value, reads] = split_reads(store->value);
    if (kind_ == Fetch) return reads;
    return Store::make(store->name, common_subexpression_elimination(value),
                       in_buffer(store->name, store->index), {}, store->predicate,
                       store->alignment);
  }

  Kind kind_;
  Expr buffer_index_;
  bool filling_ = false;
  std::vector<Stmt> reads_;
};

class PrefetchStages : public IRMutator {
 public:
  PrefetchStages(std::string stage_loop, bool two_buffers)
      : stage_loop_(std::move(stage_loop)), buffer_count_(two_buffers ? 2 : 1) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    if (!ends_with(loop->name, stage_loop_)) return IRMutator::visit(loop);
    const LocalBuffers buffers(loop->body);
    const Expr stage = Variable::make(Halide::Int(32), loop->name);
    std::vector<Halide::Type> registers;
    const auto part = [&](StagePart::Kind kind, const Expr& at) {
      StagePart mutator(buffers, kind, stage % buffer_count_);
      const Stmt body = mutator.mutate(loop->body);
      if (kind == StagePart::Fetch) registers = mutator.registers;
      return substitute(loop->name, at, body);
    };
    const auto for_next = [&](const Stmt& work) {
      return IfThenElse::make(stage + 1 < loop->min + loop->extent, work);
    };
    std::vector<Stmt> body = {for_next(part(StagePart::Fetch, stage + 1)),
                              part(StagePart::Compute, stage)};
    if (buffer_count_ == 1) body.push_back(barrier());
    body.insert(body.end(), {for_next(part(StagePart::Commit, stage + 1)), barrier()});

    Stmt result =
        Block::make({part(StagePart::Fetch, loop->min), part(StagePart::Commit, loop->min),
                     barrier(), with_body(loop, Block::make(body))});
    for (std::size_t i = 0; i < registers.size(); ++i) {
      result = Allocate::make(StagePart::register_name(i), registers[i].element_of(),
                              Halide::MemoryType::Register, {registers[i].lanes()}, const_true(),
                              result);
    }
    for (const auto& [name, buffer] : buffers.found) {
      result =
          Allocate::make(name, buffer->type, buffer->memory_type,
                         {StagePart::padded_size(buffer) * buffer_count_}, const_true(), result);
    }
    return result;
  }

  std::string stage_loop_;
  int buffer_count_;
};

}  // namespace

Stmt add_barriers(const Stmt& body) {
  const LocalBuffers buffers(body);
  return AddBarriers(buffers).mutate(body);
}

Lowering::Pass prefetch_stages(const std::string& stage_loop, bool two_buffers) {
  return [=](const Stmt& body) { return PrefetchStages(stage_loop, two_buffers).mutate(body); };
}

}  // namespace convc
