#include "schedules/cpu/passes.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

constexpr int kCacheLine = 64;

class UnmaskLoads : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Load* load) override {
    if (is_const_one(load->predicate) || load->name == kInputBuffer ||
        load->name == kResidualBuffer) {
      return IRMutator::visit(load);
    }
    return Load::make(load->type, load->name, mutate(load->index), load->image, load->param,
                      const_true(load->type.lanes()), load->alignment);
  }
};

// Finds the first load of packed weights, with the lets around it put back into its index.
class FirstWeightsLoad : public IRVisitor {
 public:
  Expr index;
  Halide::Type type;

 private:
  using IRVisitor::visit;

  void visit(const Load* load) override {
    IRVisitor::visit(load);
    if (index.defined() || load->name != kWeightsBuffer) return;
    index = load->index;
    type = load->type.element_of();
  }
  template <typename LetType>
  void visit_let(const LetType* let) {
    let->value.accept(this);
    if (index.defined()) return;
    let->body.accept(this);
    if (index.defined()) index = substitute(let->name, let->value, index);
  }
  void visit(const Let* let) override { visit_let(let); }
  void visit(const LetStmt* let) override { visit_let(let); }
};

class PrefetchWeights : public IRMutator {
 public:
  explicit PrefetchWeights(const WeightPrefetch& prefetch) : prefetch_(prefetch) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    const auto is_named = [&](const std::string& suffix) { return ends_with(loop->name, suffix); };
    if (is_named(prefetch_.step_loop)) return with_prefetches(loop);
    const Expr outer_tile = tile_;
    if (std::any_of(prefetch_.tile_loops.begin(), prefetch_.tile_loops.end(), is_named)) {
      tile_ = tile_ * loop->extent + Variable::make(Halide::Int(32), loop->name) - loop->min;
    }
    Stmt result = IRMutator::visit(loop);
    tile_ = outer_tile;
    return result;
  }

  Stmt with_prefetches(const For* loop) {
    FirstWeightsLoad first;
    loop->body.accept(&first);
    if (!first.index.defined()) return loop;
    const Expr index = simplify(extract_lane(first.index, 0));
    const int line = kCacheLine / first.type.bytes();
    const int share = divide_up(divide_up(prefetch_.per_iteration, line), prefetch_.tiles);
    Stmt body = loop->body;
    for (int i = 0; i < share; ++i) {
      const Expr offset = simplify(index + prefetch_.span + (tile_ * share + i) * line);
      const Expr base = Variable::make(Halide::Handle(), kWeightsBuffer);
      const Expr call =
          Call::make(first.type, Call::prefetch, {base, offset, 1, 1}, Call::Intrinsic);
      body = Block::make(Evaluate::make(call), body);
    }
    return For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                     loop->device_api, body);
  }

  const WeightPrefetch& prefetch_;
  Expr tile_ = 0;
};

}  // namespace

Stmt unmask_padded_loads(const Stmt& body) {
  return UnmaskLoads().mutate(body);
}

Lowering::Pass prefetch_weights(const WeightPrefetch& prefetch) {
  return [prefetch](const Stmt& body) { return PrefetchWeights(prefetch).mutate(body); };
}

}  // namespace convc
