#include "schedules/cpu/passes.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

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

class CollapseParallelLoops : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const For* outer) override {
    if (!outer->is_parallel()) return IRMutator::visit(outer);
    std::vector<Stmt> between;  // lets and guards, which move inside
    Stmt body = mutate(outer->body);
    const Stmt unchanged = For::make(outer->name, outer->min, outer->extent, outer->for_type,
                                     outer->partition_policy, outer->device_api, body);
    while (body.as<LetStmt>() ||
           (body.as<IfThenElse>() && !body.as<IfThenElse>()->else_case.defined())) {
      between.push_back(body);
      body = body.as<LetStmt>() ? body.as<LetStmt>()->body : body.as<IfThenElse>()->then_case;
    }
    const For* inner = body.as<For>();
    if (inner == nullptr || !inner->is_parallel()) return unchanged;

    const std::string name = outer->name + ".and_inner";
    const Expr task = Variable::make(Halide::Int(32), name);
    Expr extent = inner->extent;
    body = LetStmt::make(inner->name, inner->min + task % extent, inner->body);
    for (auto node = between.rbegin(); node != between.rend(); ++node) {
      if (const auto* let = node->as<LetStmt>()) {
        body = LetStmt::make(let->name, let->value, body);
        extent = substitute(let->name, let->value, extent);
      } else {
        body = IfThenElse::make(node->as<IfThenElse>()->condition, body);
      }
    }
    if (expr_uses_var(extent, outer->name)) return unchanged;
    return For::make(name, 0, outer->extent * extent, outer->for_type, outer->partition_policy,
                     outer->device_api,
                     LetStmt::make(outer->name, outer->min + task / extent, body));
  }
};

}  // namespace

Stmt collapse_parallel_loops(const Stmt& body) {
  return CollapseParallelLoops().mutate(body);
}

Stmt unmask_padded_loads(const Stmt& body) {
  return UnmaskLoads().mutate(body);
}

}  // namespace convc
