#include "compiler/codegen/kernels/fixed_rounding.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

class FixRounding : public IRGraphMutator {
  using IRGraphMutator::visit;

  static const Mul* as_product(const Expr& term) {
    return term.type() == Halide::Float(32) ? term.as<Mul>() : nullptr;
  }

  static Expr opposite(const Expr& real) {
    return Call::make(real.type(), Call::strict_mul, {real, Expr(-1.0F)}, Call::PureIntrinsic);
  }

  static Expr fused(const Expr& a, const Expr& b, const Expr& c) {
    return Call::make(a.type(), kFusedCall, {a, b, c}, Call::PureExtern);
  }

  Expr visit(const Add* sum) override {
    if (const Mul* last = as_product(sum->b))
      return fused(mutate(last->a), mutate(last->b), mutate(sum->a));
    if (const Mul* first = as_product(sum->a))
      return fused(mutate(first->a), mutate(first->b), mutate(sum->b));
    return IRGraphMutator::visit(sum);
  }

  Expr visit(const Sub* rest) override {
    if (const Mul* last = as_product(rest->b))
      return fused(mutate(last->a), opposite(mutate(last->b)), mutate(rest->a));
    if (const Mul* first = as_product(rest->a))
      return fused(mutate(first->a), mutate(first->b), opposite(mutate(rest->b)));
    return IRGraphMutator::visit(rest);
  }

  // Processors' own instructions disagree on NaN, and on zeros of two signs.
  Expr extreme(bool is_least, const Expr& first, const Expr& second) {
    const Expr a = mutate(first), b = mutate(second);
    return Select::make(is_least ? LT::make(a, b) : LT::make(b, a), a, b);
  }
  Expr visit(const Min* least) override {
    return least->type.is_float() ? extreme(true, least->a, least->b)
                                  : IRGraphMutator::visit(least);
  }
  Expr visit(const Max* most) override {
    return most->type.is_float() ? extreme(false, most->a, most->b) : IRGraphMutator::visit(most);
  }
  Expr visit(const Call* call) override {
    if (!call->is_intrinsic({Call::strict_min, Call::strict_max}))
      return IRGraphMutator::visit(call);
    return extreme(call->is_intrinsic(Call::strict_min), call->args[0], call->args[1]);
  }
};

// A product is fused with each sum that takes it, whether or not it has been given a name.
class FixEachExpression : public IRMutator {
 public:
  using IRMutator::mutate;
  Expr mutate(const Expr& whole) override {
    const Expr plain = substitute_in_all_lets(whole), fixed = FixRounding().mutate(plain);
    return fixed.same_as(plain) ? whole : common_subexpression_elimination(fixed);
  }
};

// A vector's lanes would be added up in an order that depends on its width.
void add_terms_in_turn(StageSchedule& schedule) {
  if (!std::exchange(schedule.atomic(), false)) return;
  for (Dim& loop : schedule.dims()) {
    if (loop.is_rvar() && loop.for_type == ForType::Vectorized) loop.for_type = ForType::Unrolled;
  }
}

}  // namespace

void fix_rounding(const Halide::Func& output) {
  FixEachExpression fix;
  for (auto& entry : build_environment({output.function()})) {
    Function& stage = entry.second;
    stage.mutate(&fix);
    if (!stage.output_types().front().is_float()) continue;
    for (int i = 0; i < static_cast<int>(stage.updates().size()); ++i)
      add_terms_in_turn(stage.update(i).schedule());
  }
}

}  // namespace convc
