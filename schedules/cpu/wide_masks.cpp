#include "schedules/cpu/passes.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

struct Lanes {
  int first;
  int count;
};

Expr cut(const Expr& vector, Lanes lanes) {
  return Shuffle::make_slice(vector, lanes.first, 1, lanes.count);
}

class SplitWideMasks : public IRMutator {
 public:
  explicit SplitWideMasks(int register_bytes) : register_bytes_(register_bytes) {}

 private:
  using IRMutator::visit;

  // Empty for an access that stays as it is.
  [[nodiscard]] std::vector<Lanes> pieces(Halide::Type type, const Expr& index,
                                          const Expr& mask) const {
    const int most = register_bytes_ / type.bytes();
    const auto* ramp = index.as<Ramp>();
    if (type.lanes() <= most || is_const_one(mask) || !ramp || !is_const_one(ramp->stride))
      return {};
    std::vector<Lanes> all;
    for (int first = 0; first < type.lanes(); first += most)
      all.push_back({first, std::min(most, type.lanes() - first)});
    return all;
  }

  template <typename Binary, typename... Others>
  Expr recomputed_binary(const Expr& vector, Lanes lanes) {
    if (const auto* node = vector.as<Binary>())
      return Binary::make(recomputed(node->a, lanes), recomputed(node->b, lanes));
    if constexpr (sizeof...(Others) > 0) return recomputed_binary<Others...>(vector, lanes);
    return cut(vector, lanes);
  }

  // Some lanes of an index or a mask, computed without the others.
  Expr recomputed(const Expr& vector, Lanes lanes) {
    if (const auto* ramp = vector.as<Ramp>(); ramp && ramp->base.type().is_scalar()) {
      const Expr base = ramp->base + ramp->stride * lanes.first;
      return lanes.count == 1 ? base : Ramp::make(base, ramp->stride, lanes.count);
    }
    if (const auto* same = vector.as<Broadcast>(); same && same->value.type().is_scalar())
      return lanes.count == 1 ? same->value : Broadcast::make(same->value, lanes.count);
    if (const auto* name = vector.as<Variable>(); name && lets_.contains(name->name))
      return recomputed(lets_.get(name->name), lanes);
    if (const auto* opposite = vector.as<Not>()) return Not::make(recomputed(opposite->a, lanes));
    return recomputed_binary<And, Or, LT, LE, EQ, NE, Add, Sub, Mul, Min, Max>(vector, lanes);
  }

  template <typename Node, typename LetType>
  Node visit_let(const LetType* let) {
    const Expr value = mutate(let->value);
    const ScopedBinding<Expr> known(lets_, let->name, value);
    return LetType::make(let->name, value, mutate(let->body));
  }
  Expr visit(const Let* let) override { return visit_let<Expr>(let); }
  Stmt visit(const LetStmt* let) override { return visit_let<Stmt>(let); }

  Expr visit(const Load* load) override {
    std::vector<Expr> loads;
    for (const Lanes lanes : pieces(load->type, load->index, load->predicate)) {
      loads.push_back(Load::make(load->type.with_lanes(lanes.count), load->name,
                                 recomputed(load->index, lanes), load->image, load->param,
                                 recomputed(load->predicate, lanes),
                                 load->alignment + lanes.first));
    }
    return loads.empty() ? IRMutator::visit(load) : Shuffle::make_concat(loads);
  }

  Stmt visit(const Store* store) override {
    const Halide::Type type = store->value.type();
    const std::vector<Lanes> all = pieces(type, store->index, store->predicate);
    if (all.empty()) return IRMutator::visit(store);
    const std::string value = unique_name("wide_value");
    std::vector<Stmt> stores;
    stores.reserve(all.size());
    for (const Lanes lanes : all) {
      stores.push_back(Store::make(
          store->name, cut(Variable::make(type, value), lanes), recomputed(store->index, lanes),
          store->param, recomputed(store->predicate, lanes), store->alignment + lanes.first));
    }
    return LetStmt::make(value, mutate(store->value), Block::make(stores));
  }

  int register_bytes_;
  Scope<Expr> lets_;
};

}  // namespace

Lowering::Pass split_wide_masks(const Cpu& cpu) {
  if (cpu.is_source) return [](const Stmt& body) { return body; };
  const int bytes = Halide::Target(cpu.platform.halide_target).natural_vector_size<std::uint8_t>();
  return [=](const Stmt& body) { return SplitWideMasks(bytes).mutate(body); };
}

}  // namespace convc
