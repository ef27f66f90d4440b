#include "compiler/codegen/cpu/wide_offsets.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// Each let that holds a multiple of a stride gets a wide twin. LLVM drops whichever is unused.
class WidenOffsets : public IRMutator {
  using IRMutator::visit;

  // The 64-bit form of a sum of products that has a stride in it; undefined for anything else.
  Expr widened(const Expr& e) {
    if (e.type().element_of() != Halide::Int(32)) return {};
    if (const auto* variable = e.as<Variable>()) {
      if (twins_.contains(variable->name))
        return Variable::make(e.type().with_bits(64), variable->name + ".wide");
      return variable->name.find(".stride.") != std::string::npos ? as_64_bits(e) : Expr();
    }
    if (const auto* sum = e.as<Add>()) return joined(sum->a, sum->b, Add::make);
    if (const auto* difference = e.as<Sub>())
      return joined(difference->a, difference->b, Sub::make);
    if (const auto* product = e.as<Mul>()) return joined(product->a, product->b, Mul::make);
    if (const auto* ramp = e.as<Ramp>()) {
      return joined(ramp->base, ramp->stride, [&](const Expr& base, const Expr& stride) {
        return Ramp::make(base, stride, ramp->lanes);
      });
    }
    if (const auto* broadcast = e.as<Broadcast>()) {
      const Expr value = widened(broadcast->value);
      return value.defined() ? Broadcast::make(value, broadcast->lanes) : value;
    }
    const auto* let = e.as<Let>();
    return let != nullptr ? widened(substitute(let->name, let->value, let->body)) : Expr();
  }

  static Expr as_64_bits(const Expr& e) { return Halide::cast(e.type().with_bits(64), e); }

  Expr joined(const Expr& a, const Expr& b, const std::function<Expr(Expr, Expr)>& make) {
    const Expr wide_a = widened(a);
    const Expr wide_b = widened(b);
    if (!wide_a.defined() && !wide_b.defined()) return {};
    return make(wide_a.defined() ? wide_a : as_64_bits(a),
                wide_b.defined() ? wide_b : as_64_bits(b));
  }

  // Halide's C++ takes only 32-bit offsets where each lane has its own. The results fit in those.
  Expr offset(const Expr& index, const Expr& predicate) {
    Expr wide = widened(index);
    if (!wide.defined()) return mutate(index);
    const auto* ramp = index.as<Ramp>();
    if (index.type().is_scalar()) return wide;
    if (ramp == nullptr) return Halide::cast(index.type(), wide);
    if (is_const_one(ramp->stride) && is_const_one(predicate)) return wide;
    return Ramp::make(Halide::cast(ramp->base.type(), wide.as<Ramp>()->base), ramp->stride,
                      ramp->lanes);
  }

  template <typename Node, typename LetType>
  Node visit_let(const LetType* let) {
    const Expr wide = widened(let->value);
    const Expr value = mutate(let->value);
    const ScopedBinding<> twin(wide.defined(), twins_, let->name);
    const Node body = LetType::make(let->name, value, mutate(let->body));
    return wide.defined() ? LetType::make(let->name + ".wide", wide, body) : body;
  }
  Expr visit(const Let* let) override { return visit_let<Expr>(let); }
  Stmt visit(const LetStmt* let) override { return visit_let<Stmt>(let); }

  Expr visit(const Load* load) override {
    return Load::make(load->type, load->name, offset(load->index, load->predicate), load->image,
                      load->param, mutate(load->predicate), load->alignment);
  }
  Stmt visit(const Store* store) override {
    return Store::make(store->name, mutate(store->value), offset(store->index, store->predicate),
                       store->param, mutate(store->predicate), store->alignment);
  }

  Scope<> twins_;
};

}  // namespace

Stmt widen_offsets(const Stmt& body) {
  return WidenOffsets().mutate(body);
}

}  // namespace convc
