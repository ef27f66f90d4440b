#include "tools/analysis/marked_schedule.h"

#include <set>

#include "schedules/lowering.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

Stmt within(const std::string& stage, const Stmt& body, const std::string& afterwards) {
  const auto enter = [](const std::string& name) {
    return Evaluate::make(Call::make(Halide::Int(32), "convc_profile_enter", {name}, Call::Extern));
  };
  return Halide::Internal::Block::make({enter(stage), body, enter(afterwards)});
}

class FindLoop : public IRVisitor {
 public:
  bool found = false;

 private:
  using IRVisitor::visit;
  void visit(const For* /*loop*/) override { found = true; }
};

// A mark is a call, which empties the vector registers. So only the outermost stages under the
// output get one, and of those without a loop only the product.
class MarkStages : public IRMutator {
  using IRMutator::visit;

  Stmt visit(const ProducerConsumer* node) override {
    std::string stage = node->name.substr(0, node->name.find('$'));
    if (stage == "runs" || stage == "total") stage = "products";
    if (!node->is_producer || stage == "output") return IRMutator::visit(node);
    FindLoop loop;
    node->body.accept(&loop);
    return loop.found || stage == "products" ? within(stage, node, "output") : node;
  }

  Stmt visit(const For* loop) override {
    if (!loop->is_parallel()) return IRMutator::visit(loop);
    const Stmt tasks =
        For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                  loop->device_api, within("output", mutate(loop->body), "threads"));
    return within("threads", tasks, "output");
  }
};

class MarkedSchedule : public Schedule {
 public:
  explicit MarkedSchedule(const Schedule& plain) : plain_(plain) {}

  [[nodiscard]] std::string name() const override { return plain_.name() + "-marked"; }
  [[nodiscard]] Platform platform() const override { return plain_.platform(); }
  [[nodiscard]] Offer offer(const Problem& problem) const override { return plain_.offer(problem); }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem,
                                        const Format& format) const override {
    return plain_.knobs(problem, format);
  }
  [[nodiscard]] CostModel cost_model(const Problem& problem, const Format& format) const override {
    return plain_.cost_model(problem, format);
  }
  void apply(const Problem& problem, const Plan& plan, Lowering& lowering) const override {
    plain_.apply(problem, plan, lowering);
    lowering.passes.emplace_back(
        [](const Stmt& body) { return within("output", MarkStages().mutate(body), ""); });
  }

 private:
  const Schedule& plain_;
};

}  // namespace

std::string marked_schedule(const std::string& name) {
  static std::set<std::string> registered;
  auto twin = std::make_unique<MarkedSchedule>(find_schedule(name));
  std::string twin_name = twin->name();
  if (registered.insert(name).second) add_schedule(std::move(twin));
  return twin_name;
}

}  // namespace convc
