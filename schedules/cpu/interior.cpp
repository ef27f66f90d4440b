#include "schedules/cpu/interior.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// either(is interior, interior value, general value). Halide treats it as opaque until ChooseVersion.
const char* const kEither = "convc_either";

// Applies `rewrite` to each call of one function.
class RewriteCalls : public IRMutator {
 public:
  RewriteCalls(std::string name, std::function<Expr(const Call*)> rewrite)
      : name_(std::move(name)), rewrite_(std::move(rewrite)) {}

 private:
  using IRMutator::visit;

  Expr visit(const Call* call) override {
    Expr mutated = IRMutator::visit(call);
    return call->name == name_ ? rewrite_(mutated.as<Call>()) : mutated;
  }

  std::string name_;
  std::function<Expr(const Call*)> rewrite_;
};

// Branches in the innermost loop that the condition depends on.
class ChooseVersion : public IRMutator {
 public:
  Stmt branch(const Stmt& body) {
    if (!condition_.defined()) return body;
    const auto version = [&](int argument) {
      return RewriteCalls(kEither, [=](const Call* call) { return call->args[argument]; }).mutate(body);
    };
    return IfThenElse::make(std::exchange(condition_, Expr()), version(1), version(2));
  }

 private:
  using IRMutator::visit;

  Expr visit(const Call* call) override {
    if (call->name != kEither) return IRMutator::visit(call);
    if (!condition_.defined()) condition_ = call->args[0];
    return call;
  }

  template <typename Node, typename LetType>
  Node visit_let(const LetType* let) {
    const bool found_earlier = condition_.defined();
    Node body = mutate(let->body);
    if (!found_earlier && condition_.defined() && expr_uses_var(condition_, let->name)) {
      condition_ = Let::make(let->name, let->value, condition_);
    }
    mutate(let->value);
    return LetType::make(let->name, let->value, body);
  }
  Expr visit(const Let* let) override { return visit_let<Expr>(let); }
  Stmt visit(const LetStmt* let) override { return visit_let<Stmt>(let); }

  Stmt visit(const For* loop) override {
    if (condition_.defined()) return loop;
    Stmt body = mutate(loop->body);
    if (condition_.defined() && (loop->is_parallel() || expr_uses_var(condition_, loop->name))) {
      if (condition_.type().is_vector()) condition_ = Shuffle::make_extract_element(condition_, 0);
      body = branch(body);
    }
    return For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                     loop->device_api, body);
  }

  Expr condition_;
};

}  // namespace

void add_interior_version(const Problem& problem, Halide::Func reader,
                          const std::map<std::string, Interval>& tile, Lowering& lowering) {
  const Stages& stages = lowering.stages;
  Scope<Interval> scope;
  for (const auto& [name, range] : tile) scope.push(name, range);
  const Box read = box_required(reader.value(), stages.source.name(), scope);
  Expr interior = read[1].min >= 0 && read[1].max < stages.inputs.width && read[2].min >= 0 &&
                  read[2].max < stages.inputs.height;

  if (lowering.pixel_stride.defined() && problem.layout == Layout::NHWC) {
    interior = interior && lowering.pixel_stride == problem.in_channels;
    // With dense pixels, a row is one long run of channels.
    RewriteCalls as_one_run(stages.inputs.input.name(), [&](const Call* call) {
      const std::vector<Expr>& at = call->args;
      const Expr x = Call::as_intrinsic(at[1], {Call::unsafe_promise_clamped})->args[0];
      const Expr position = unsafe_promise_clamped(at[0] + x * problem.in_channels, 0, problem.in_channels - 1);
      return stages.inputs.input(position, 0, at[2], at[3]);
    });
    stages.unpadded.function().mutate(&as_one_run);
  }

  RewriteCalls offer_both(stages.source.name(), [&](const Call* call) {
    return Call::make(call->type, kEither, {interior, stages.unpadded(call->args), call}, Call::PureExtern);
  });
  reader.function().mutate(&offer_both);
  lowering.passes.emplace_back([](const Stmt& body) {
    ChooseVersion choose;
    return choose.branch(choose.mutate(body));
  });
}

}  // namespace convc
