#include "tools/analysis/lowered_plan.h"

#include <fmt/format.h>

#include <regex>

#include "compiler/codegen/backend.h"
#include "compiler/codegen/kernels/kernel_pipeline.h"
#include "core/support/error.h"

namespace convc {
namespace {

using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// Halide numbers the stages of every pipeline after a process's first: products$1 and so on.
std::string without_serials(const std::string& text) {
  static const std::regex serial(R"(([a-z])\$\d+\b)");
  return std::regex_replace(text, serial, "$1");
}

// Unrolled and vectorized loops are gone by now, and show as the count and width of the stores.
class Outline : public IRVisitor {
 public:
  explicit Outline(LoweredPlan& plan) : plan_(plan) {}

  void flush_stores() {
    for (const auto& [store, count] : stores_) {
      add_line(fmt::format("{} x {} to {}", count, store.second, store.first));
    }
    stores_.clear();
  }

 private:
  using IRVisitor::visit;

  void visit(const For* loop) override {
    const auto extent = as_const_int(loop->extent);
    if (extent) plan_.trips[without_serials(loop->name)] = static_cast<int>(*extent);
    const char* kind = loop->is_parallel() ? "parallel" : "for";
    add_block(fmt::format("{} {}{}", kind, short_name(loop->name),
                          extent ? fmt::format(" < {}", *extent) : ""),
              loop->body);
  }

  void visit(const IfThenElse* branch) override {
    if (!branch->else_case.defined()) return branch->then_case.accept(this);
    add_block("either", branch->then_case);
    add_block("or", branch->else_case);
  }

  void visit(const Store* store) override {
    std::ostringstream type;
    type << store->value.type();
    ++stores_[{store->name, type.str()}];
  }

  // The stage and the last split: output.s1.o$z.tile_x.block_x gives output.block_x.
  static std::string short_name(const std::string& name) {
    std::vector<std::string> parts = split_string(name, ".");
    if (parts.back() == "rebased") parts.pop_back();
    return parts.front() + "." + parts.back();
  }

  void add_block(const std::string& heading, const Stmt& body) {
    flush_stores();
    add_line(heading);
    ++depth_;
    body.accept(this);
    flush_stores();
    --depth_;
  }

  void add_line(const std::string& text) {
    plan_.loop_nest.push_back(std::string(2 * depth_, ' ') + without_serials(text));
  }

  LoweredPlan& plan_;
  std::size_t depth_ = 0;
  std::map<std::pair<std::string, std::string>, int> stores_;  // by buffer and type
};

// The device's loops are in its source; the host only launches kernels.
LoweredPlan outline_of(const OpenclProgram& program) {
  LoweredPlan lowered;
  for (const OpenclProgram::Stage& stage : program.stages) {
    lowered.loop_nest.push_back(
        fmt::format("kernel {}, in work-groups of {}", stage.entry, stage.work_group_size));
  }
  for (const std::size_t bytes : program.intermediate_bytes) lowered.shared_workspace += bytes;
  lowered.opencl_source = program.source;
  return lowered;
}

}  // namespace

LoweredPlan lower_plan(const Problem& problem, const Plan& plan, const Target& target) try {
  const ModelPlan alone = plan_layer(problem, {plan});
  const LoweredKernel run =
      lower_kernel(step_kernel(alone, alone.steps[0], 0, false).spec, problem.name);
  LoweredPlan lowered;
  lowered.shared_workspace = run.scratch.shared;
  lowered.workspace_per_thread = run.scratch.task;
  if (!run.program.stages.empty()) return outline_of(run.program);
  Outline outline(lowered);
  run.module.get_conceptual_stmt().accept(&outline);
  outline.flush_stores();
  lowered.assembly = without_serials(
      backend_of(target).assembly(target, find_schedule(plan.schedule).platform(), run.module));
  return lowered;
} catch (const Halide::Error& error) {
  throw RunError(error.what());
}

}  // namespace convc
