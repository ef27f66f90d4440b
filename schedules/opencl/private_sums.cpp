#include <map>

#include "core/support/error.h"
#include "schedules/opencl/passes.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// Work-items differ only by an offset, so each can use the indices of the very first. Those are
// found by evaluating the nest at the start of every loop.
class PrivatizeSums : public IRMutator {
  using IRMutator::visit;

  // Sizes that come at run time do not matter there, if they are large enough to clamp nothing.
  static constexpr int kAnySize = 512;

  class AtStart : public IRMutator {
   public:
    explicit AtStart(const Scope<Expr>& values) : values_(values) {}

   private:
    using IRMutator::visit;
    Expr visit(const Variable* variable) override {
      const Expr* value = values_.find(variable->name);
      return value != nullptr ? *value : variable;
    }
    Expr visit(const Call* call) override {
      if (call->name == Call::buffer_get_min) return 0;
      if (call->call_type == Call::Extern && call->type == Halide::Int(32)) return kAnySize;
      return IRMutator::visit(call);
    }
    const Scope<Expr>& values_;
  };

  Expr at_start(const Expr& e) const { return simplify(AtStart(values_).mutate(e)); }

  template <typename LetType>
  auto visit_let(const LetType* let) {
    const bool is_index = !let->value.type().is_float() && !let->value.type().is_handle();
    const ScopedBinding<Expr> bound(is_index, values_, let->name,
                                    is_index ? at_start(let->value) : Expr());
    return IRMutator::visit(let);
  }
  Expr visit(const Let* let) override { return visit_let(let); }
  Stmt visit(const LetStmt* let) override { return visit_let(let); }

  Stmt visit(const For* loop) override {
    const ScopedBinding<Expr> bound(values_, loop->name, at_start(loop->min));
    const ScopedValue<bool> inside(in_item_, in_item_ || loop->for_type == ForType::GPUThread);
    return IRMutator::visit(loop);
  }

  Stmt visit(const Allocate* allocation) override {
    if (in_item_ || allocation->memory_type != Halide::MemoryType::Register) {
      return IRMutator::visit(allocation);
    }
    const std::map<std::int64_t, int>& places = places_[allocation->name];
    const Stmt body = mutate(allocation->body);
    return Allocate::make(allocation->name, allocation->type, allocation->memory_type,
                          {static_cast<int>(places.size())}, const_true(), body);
  }

  Expr private_index(const std::string& name, const Expr& index) {
    std::map<std::int64_t, int>& places = places_.at(name);
    const Expr first = at_start(index);
    std::vector<Expr> lanes;
    for (int lane = 0; lane < index.type().lanes(); ++lane) {
      const auto value = as_const_int(simplify(extract_lane(first, lane)));
      if (!value) throw RunError("the schedule indexes \"" + name + "\" by a run-time value");
      lanes.emplace_back(places.emplace(*value, places.size()).first->second);
    }
    return simplify(Shuffle::make_concat(lanes));
  }

  Expr visit(const Load* load) override {
    if (places_.count(load->name) == 0) return IRMutator::visit(load);
    return Load::make(load->type, load->name, private_index(load->name, load->index), {}, {},
                      const_true(load->type.lanes()), {});
  }

  Stmt visit(const Store* store) override {
    if (places_.count(store->name) == 0) return IRMutator::visit(store);
    return Store::make(store->name, mutate(store->value), private_index(store->name, store->index),
                       {}, mutate(store->predicate), {});
  }

  Scope<Expr> values_;
  std::map<std::string, std::map<std::int64_t, int>> places_;
  bool in_item_ = false;
};

}  // namespace

Stmt privatize_sums(const Stmt& body) {
  return PrivatizeSums().mutate(body);
}

}  // namespace convc
