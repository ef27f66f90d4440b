#include "tools/harness/verification.h"

#include <fmt/format.h>

#include <cmath>

#include "core/reference/interpreter.h"
#include "core/support/error.h"

namespace convc {
namespace {

constexpr double kLeastMagnitude = 0.01;

// Of a tensor in bands, only the rows that are needed are computed.
std::vector<float> slack_of_unneeded(const ModelPlan& plan, std::size_t number,
                                     const Outcome& outcome, std::vector<float> slack) {
  if (plan.buffers[plan.steps[number].write.place.buffer].kind != Buffer::Kind::Band) return slack;
  const std::vector<char>& is_computed = outcome.is_computed[number];
  slack.resize(outcome.steps[number].count());
  for (std::size_t i = 0; i < std::min(is_computed.size(), slack.size()); ++i) {
    if (is_computed[i] == 0) slack[i] = HUGE_VALF;
  }
  return slack;
}

Drift drift_of(const ModelPlan& plan, std::size_t number, const Outcome& outcome,
               const Array& expected) {
  Comparison comparison;
  comparison.add(outcome.steps[number], expected, slack_of_unneeded(plan, number, outcome, {}));
  Drift drift = range_of(expected, outcome.steps[number].dtype);
  drift.error = comparison.fault().empty() ? comparison.error().l2 : HUGE_VAL;
  return drift;
}

// A tensor that is too large fails the model. One that is too small only explains a failure.
void blame_misfit(const ModelPlan& plan, Verdict& verdict) {
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const std::optional<Drift>& drift = verdict.drifts[i];
    if (!drift || drift->fits || (drift->largest < 1 && verdict.fault.empty())) continue;
    const ir::Node& node = plan.steps[i].node;
    verdict.fault =
        fmt::format("the tensor {:?} of node {:?} reaches {:.3g}, which does not fit F16",
                    plan.graph.values[node.output].name, node.origins.front(), drift->largest);
    return;
  }
}

// A Winograd tile shares its rounding among its elements, so a layer is judged only as a whole.
ErrorCheck check_step(const ModelPlan& plan, std::size_t number, const Outcome& outcome,
                      const ir::Symbols& symbols, const ir::ArrayOf& array_of) {
  const ModelStep& step = plan.steps[number];
  const bool is_layer = step.layer() != nullptr && !is_quantized(step.problem.dtype);
  const double bound = sum_bound(step, outcome.variant);
  ir::Evaluation expected = evaluate_with_slack(plan.graph, step.node, symbols, array_of, bound);
  expected.slack = slack_of_unneeded(plan, number, outcome, std::move(expected.slack));
  Comparison comparison;
  comparison.add(outcome.steps[number], expected.exact, expected.slack, !is_layer);
  ErrorCheck check{comparison.error(), {}, comparison.share_of_slack(), comparison.fault()};
  if (check.passed() && check.share > 1)
    check.fault = fmt::format("is out by {:.3g} times its bound", check.share);
  return check;
}

void check_steps(const ModelPlan& plan, const std::vector<Array>& inputs, Verdict& verdict,
                 const std::function<void(int)>& on_step) {
  const ir::Graph& graph = plan.graph;
  Outcome& outcome = verdict.outcome;
  const ir::Symbols symbols = ir::symbols_for(graph, inputs);
  std::map<ir::ValueId, Array> arrays;
  for (std::size_t i = 0; i < inputs.size(); ++i) arrays[graph.inputs[i].value] = inputs[i];
  const ir::ArrayOf array_of = [&](ir::ValueId value) -> const Array& {
    return graph.values[value].constant ? *graph.values[value].constant : arrays.at(value);
  };
  std::size_t next = 0;
  for (const ir::Node& node : graph.nodes) {
    if (next == plan.steps.size() || plan.steps[next].node.output != node.output) {
      arrays[node.output] = evaluate(graph, node, symbols, array_of);
      continue;
    }
    const ErrorCheck& check =
        verdict.steps.emplace_back(check_step(plan, next, outcome, symbols, array_of));
    if (verdict.fault.empty() && !check.passed())
      verdict.fault =
          fmt::format("step {}, node {:?}, {}", next, node.origins.front(), check.fault);
    arrays[node.output] = std::move(outcome.steps[next]);
    if (on_step) on_step(static_cast<int>(next));
    ++next;
  }
}

}  // namespace

ErrorCheck check_output(const Array& actual, const Array& expected, double bound) {
  Comparison comparison;
  comparison.add(actual, expected);
  const ErrorSize error =
      comparison.error(kLeastMagnitude * std::sqrt(static_cast<double>(expected.count())));
  ErrorCheck check{
      error, {bound, HUGE_VAL}, error.l2 == 0 ? 0 : error.l2 / bound, comparison.fault()};
  if (check.passed() && check.share > 1)
    check.fault = fmt::format("has an error of {:.1e}, over the bound of {:.0e}", error.l2, bound);
  return check;
}

Verdict run_trial(const Runner& runner, const std::vector<Plan>& plans, const Trial& trial) {
  const std::vector<Operands> draws = draw_operands(trial);
  std::vector<Outcome> outcomes;
  try {
    Conditions conditions = trial.conditions;
    std::vector<const Operands*> jobs;
    jobs.reserve(draws.size());
    for (const Operands& draw : draws) jobs.push_back(&draw);
    if (draws.size() > 1) conditions.timing_seconds = 0;
    outcomes = runner.run_each(trial.problem, jobs, conditions);
    if (conditions.timing_seconds != trial.conditions.timing_seconds) {
      outcomes[0] = runner.run(trial.problem, draws[0], trial.conditions);
    }
  } catch (const RunError& error) {
    return {describe(trial), error.what(), {}};
  }
  Comparison comparison;
  for (std::size_t i = 0; i < draws.size(); ++i)
    comparison.add(trial.problem, draws[i], outcomes[i].outputs[0], trial.full);
  const ErrorSize bound = error_bound(trial.problem, plans.at(outcomes[0].variant).format);
  const ErrorCheck check{
      comparison.error(), bound, 0, comparison.fault(bound),
      static_cast<double>(comparison.compared()) / static_cast<double>(comparison.elements())};
  return {describe(trial), check.fault, std::move(outcomes[0]), {check}};
}

Verdict run_trial(const Runner& runner, const ModelPlan& plan, const ir::Graph& original,
                  const std::vector<Array>& inputs, const Conditions& conditions,
                  const std::function<void(int)>& on_step) {
  Conditions observed = conditions;
  observed.wants_steps = true;
  Verdict verdict{{}, {}, runner.run(plan, inputs, observed)};
  const Outcome& outcome = verdict.outcome;
  verdict.drifts.resize(plan.steps.size());
  // Rewrites keep the numbers of the tensors that they keep.
  const std::vector<Array>& expected = verdict.expected =
      ir::evaluate(original, inputs, [&](ir::ValueId value, const Array& result) {
        for (std::size_t i = 0; i < plan.steps.size(); ++i) {
          if (plan.steps[i].node.output == value)
            verdict.drifts[i] = drift_of(plan, i, outcome, result);
        }
      });
  check_steps(plan, inputs, verdict, on_step);

  const Placement other = conditions.placement == Placement::GuardAfter ? Placement::GuardBefore
                                                                        : Placement::GuardAfter;
  const std::vector<Array> alone = runner.run(plan, inputs, {other}).outputs;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    ErrorCheck& check = verdict.outputs.emplace_back(
        check_output(outcome.outputs[i], expected[i], output_bound(plan, outcome.variant, i)));
    if (check.passed() && alone[i].bytes != outcome.outputs[i].bytes) {
      check.fault = fmt::format("on {} threads is not the same as on one", conditions.threads);
    }
    if (verdict.fault.empty() && !check.passed())
      verdict.fault = fmt::format("output {:?} {}", original.outputs[i].name, check.fault);
  }
  blame_misfit(plan, verdict);
  return verdict;
}

}  // namespace convc
