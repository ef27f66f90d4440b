#include "schedules/cpu/borders.h"

#include "schedules/statements.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// Markers that Halide treats as opaque until ChooseVersion removes them.
const char* const kEither = "convc_either";  // (is interior, interior value, other value)
const char* const kUnlessPadding = "convc_unless_padding";  // (meets the image, value)

// A let that only the other version used may read outside the image.
class DropUnusedLets : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Variable* variable) override {
    used_.insert(variable->name);
    return variable;
  }
  template <typename Node, typename LetType>
  Node visit_let(const LetType* let) {
    Node body = mutate(let->body);
    if (used_.count(let->name) == 0 && !let->value.type().is_handle()) return body;
    return LetType::make(let->name, mutate(let->value), body);
  }
  Expr visit(const Let* let) override { return visit_let<Expr>(let); }
  Stmt visit(const LetStmt* let) override { return visit_let<Stmt>(let); }

  std::set<std::string> used_;
};

Stmt with_argument(const Stmt& body, const char* marker, int argument) {
  RewriteEach<Call> choose(
      [=](const Call* call) { return call->name == marker ? call->args[argument] : call; });
  return DropUnusedLets().mutate(choose.mutate(body));
}

// Lifts a marker's condition to the innermost loop that it depends on, and has `branch` rewrite
// that loop's body.
class ChooseVersion : public IRMutator {
 public:
  using Branch =
      std::function<Stmt(const Expr& condition, const Stmt& body, const std::string& loop)>;

  static Lowering::Pass pass(const char* marker, const Branch& branch) {
    return [=](const Stmt& pipeline) {
      ChooseVersion choose(marker, branch);
      const Stmt body = choose.mutate(pipeline);
      return choose.condition_.defined() ? choose.branch(body, {}) : body;
    };
  }

 private:
  using IRMutator::visit;

  ChooseVersion(const char* marker, Branch branch) : marker_(marker), branch_(std::move(branch)) {}

  Stmt branch(const Stmt& body, const std::string& loop) {
    const Expr condition = std::exchange(condition_, Expr());
    return branch_(condition.type().is_vector() ? extract_lane(condition, 0) : condition, body,
                   loop);
  }

  Expr visit(const Call* call) override {
    if (call->name != marker_) return IRMutator::visit(call);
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
      body = branch(body, loop->name);
    }
    return with_body(loop, body);
  }

  const char* marker_;
  Branch branch_;
  Expr condition_;
};

// Removes the guards around a tile's stores, as far as they can be decided before the tile. LLVM
// would move each pixel's products behind its guard, where they wait for each other.
class LiftGuards : public IRMutator {
 public:
  explicit LiftGuards(std::string output) : output_(std::move(output)) {}

  Expr all = const_true();

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    const ScopedBinding<> inner(inner_, loop->name);
    return IRMutator::visit(loop);
  }
  Stmt visit(const LetStmt* let) override {
    lets_.emplace_back(let->name, let->value);
    Stmt mutated = IRMutator::visit(let);
    lets_.pop_back();
    return mutated;
  }
  Stmt visit(const Store* store) override {
    stores_ += store->name == output_ ? 1 : 0;
    return store;
  }
  Stmt visit(const IfThenElse* guard) override {
    if (guard->else_case.defined()) return guard;
    const int before = stores_;
    Stmt body = mutate(guard->then_case);
    Expr condition = guard->condition;
    for (auto let = lets_.rbegin(); let != lets_.rend(); ++let) {
      if (expr_uses_var(condition, let->first))
        condition = Let::make(let->first, let->second, condition);
    }
    if (stores_ == before || expr_uses_vars(condition, inner_))
      return IfThenElse::make(guard->condition, body);
    all = all && condition;
    return body;
  }

  std::string output_;
  std::vector<std::pair<std::string, Expr>> lets_;
  Scope<> inner_;
  int stores_ = 0;
};

// The coordinates of `source` that a tile of `reader` reads.
Box source_box(const Stages& stages, const Halide::Func& reader, const TileRanges& tile) {
  Scope<Interval> scope;
  for (const auto& [name, range] : tile) scope.push(name, range);
  return box_required(reader.value(), stages.source.name(), scope);
}

// Has `reader` call `fast` instead of `source` where the condition holds and, if that can be
// known, the input's pixels are dense.
void add_version(const Problem& problem, const Halide::Func& reader, Expr condition,
                 const Halide::Func& fast, Lowering& lowering) {
  const Stages& stages = lowering.stages;
  const bool is_interior = fast.name() == stages.unpadded.name();
  Expr value = fast.value();
  if (lowering.pixel_stride.defined() && problem.layout == Layout::NHWC) {
    condition = condition && lowering.pixel_stride == problem.in_channels;
    // With dense pixels, a row is one long run of channels.
    const auto as_one_run = [&](const Call* call) -> Expr {
      if (call->name != stages.inputs.input.name()) return call;
      const std::vector<Expr>& at = call->args;
      const Call* promise = Call::as_intrinsic(at[1], {Call::unsafe_promise_clamped});
      const Expr position =
          at[0] + (promise != nullptr ? promise->args[0] : at[1]) * problem.in_channels;
      return stages.inputs.input(unsafe_promise_clamped(position, 0, problem.in_channels - 1), 0,
                                 at[2], at[3]);
    };
    value = RewriteEach<Call>(as_one_run).mutate(value);
  }
  Halide::Func version("fast_source");
  version(fast.args()) = value;

  RewriteEach<Call> offer_both([&](const Call* call) -> Expr {
    if (call->name != stages.source.name()) return call;
    return Call::make(call->type, kEither, {condition, version(call->args), call},
                      Call::PureExtern);
  });
  reader.function().mutate(&offer_both);
  lowering.passes.push_back(ChooseVersion::pass(
      kEither, [=, output = stages.output.name()](const Expr& is_fast, const Stmt& body,
                                                  const std::string& /*loop*/) {
        Stmt fast_body = with_argument(body, kEither, 1);
        LiftGuards guards(output);
        if (is_interior) fast_body = guards.mutate(fast_body);
        return IfThenElse::make(is_fast && simplify(guards.all), fast_body,
                                with_argument(body, kEither, 2));
      }));
}

}  // namespace

void add_interior_version(const Problem& problem, const Halide::Func& reader,
                          const TileRanges& tile, Lowering& lowering) {
  const Stages& stages = lowering.stages;
  const Box read = source_box(stages, reader, tile);
  // LLVM must not learn that a border tile's last columns are one. It would then share their
  // products instead of fusing them, and a pixel's rounding would depend on its place in a tile.
  // The remainder keeps Halide from scaling the comparison up, which would overflow.
  const Expr opaque_zero = (lowering.threads >> 24) % 128;
  add_version(problem, reader,
              read[1].min >= 0 && read[1].max + opaque_zero < stages.inputs.width &&
                  read[2].min >= 0 && read[2].max < stages.inputs.height,
              stages.unpadded, lowering);
}

void add_dense_version(const Problem& problem, const Halide::Func& reader, Lowering& lowering) {
  if (!lowering.pixel_stride.defined() || problem.layout != Layout::NHWC) return;
  add_version(problem, reader, const_true(), lowering.stages.source, lowering);
}

void skip_padding(const TileRanges& tile, const std::vector<std::string>& tap_loops,
                  const Expr& zeros_matter, Lowering& lowering) {
  const Stages& stages = lowering.stages;
  const Box read = source_box(stages, stages.operand, tile);
  const Expr meets_image = read[1].max >= 0 && read[1].min < stages.inputs.width &&
                           read[2].max >= 0 && read[2].min < stages.inputs.height;
  Expr& value = stages.operand.function().definition().values()[0];
  value = Call::make(value.type(), kUnlessPadding, {meets_image || zeros_matter, value},
                     Call::PureExtern);
  lowering.passes.push_back(ChooseVersion::pass(
      kUnlessPadding, [=](const Expr& condition, const Stmt& body, const std::string& loop) {
        const bool only_adds =
            std::any_of(tap_loops.begin(), tap_loops.end(),
                        [&](const std::string& name) { return ends_with(loop, name); });
        const Stmt plain = with_argument(body, kUnlessPadding, 1);
        return only_adds ? IfThenElse::make(condition, plain) : plain;
      }));
}

}  // namespace convc
