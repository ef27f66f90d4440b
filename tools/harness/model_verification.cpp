#include "tools/harness/model_verification.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <random>

#include "core/reference/interpreter.h"
#include "tools/harness/comparison.h"

namespace convc {
namespace {

constexpr double kLeastMagnitude = 0.01;

struct Distance {
  double error = 0, size = 0, slack = 0;  // squared
  std::string fault;
};

// Infinity and NaN must be where the reference has them. An element whose slack is infinite lies on
// the edge of a function's domain, and may be anything.
Distance distance(const Array& actual, const Array& expected, const std::vector<float>& slack,
                  bool each_within_slack) {
  Distance sum;
  if (actual.sizes != expected.sizes)
    return {0, 0, 0, fmt::format("has the shape {}, not {}", actual.sizes, expected.sizes)};
  for (std::int64_t i = 0, count = expected.count(); i < count; ++i) {
    const double got = actual.get(i);
    const double wanted = expected.get(i);
    const double allowed = slack.empty() ? 0 : slack[i];
    if (!std::isfinite(allowed) || (std::isnan(got) && std::isnan(wanted)) ||
        (std::isinf(got) && got == wanted))
      continue;
    const bool is_wide = expected.dtype == DType::S64;
    const double error = std::abs(
        is_wide ? static_cast<double>(actual.number(i) - expected.number(i)) : got - wanted);
    if (!std::isfinite(error) || (each_within_slack && error > allowed + 0x1p-126)) {
      if (sum.fault.empty())
        sum.fault =
            fmt::format("has {:.9g} at {}, not {:.9g}", got, position_text(expected, i), wanted);
      if (!std::isfinite(error)) continue;
    }
    sum.error += error * error;
    sum.size += wanted * wanted;
    sum.slack += allowed * allowed;
  }
  return sum;
}

double root_ratio(double squared_error, double squared_size) {
  return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_size);
}

// Of a tensor in bands, only the rows that are needed are computed.
std::vector<float> slack_of_unneeded(const ModelPlan& plan, std::size_t number,
                                     const ModelOutcome& outcome, std::vector<float> slack) {
  if (plan.buffers[plan.steps[number].write.place.buffer].kind != Buffer::Kind::Band) return slack;
  const std::vector<char>& is_computed = outcome.is_computed[number];
  slack.resize(outcome.steps[number].count());
  for (std::size_t i = 0; i < std::min(is_computed.size(), slack.size()); ++i) {
    if (is_computed[i] == 0) slack[i] = HUGE_VALF;
  }
  return slack;
}

Drift drift_of(const ModelPlan& plan, std::size_t number, const ModelOutcome& outcome,
               const Array& expected) {
  const Array& actual = outcome.steps[number];
  const Distance d =
      distance(actual, expected, slack_of_unneeded(plan, number, outcome, {}), false);
  Drift drift = range_of(expected, actual.dtype);
  drift.error = d.fault.empty() ? root_ratio(d.error, d.size) : HUGE_VAL;
  return drift;
}

// A tensor that is too large fails the model. One that is too small only explains a failure.
void blame_misfit(const ModelPlan& plan, ModelVerdict& verdict) {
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
ErrorCheck check_step(const ModelPlan& plan, std::size_t number, const ModelOutcome& outcome,
                      const ir::Symbols& symbols, const ir::ArrayOf& array_of) {
  const ModelStep& step = plan.steps[number];
  const bool is_layer = step.layer() != nullptr && !is_quantized(step.problem.dtype);
  const double bound = sum_bound(step, outcome.variant);
  ir::Evaluation expected = evaluate_with_slack(plan.graph, step.node, symbols, array_of, bound);
  expected.slack = slack_of_unneeded(plan, number, outcome, std::move(expected.slack));
  const Distance d = distance(outcome.steps[number], expected.exact, expected.slack, !is_layer);
  ErrorCheck check{root_ratio(d.error, d.size),
                   d.error < 0x1p-240 ? 0 : root_ratio(d.error, d.slack), d.fault};
  if (check.passed() && check.share > 1)
    check.fault = fmt::format("is out by {:.3g} times its bound", check.share);
  return check;
}

void check_steps(const ModelPlan& plan, const std::vector<Array>& inputs, ModelOutcome& outcome,
                 ModelVerdict& verdict, const std::function<void(int)>& on_step) {
  const ir::Graph& graph = plan.graph;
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

std::vector<Array> random_inputs(const ir::Graph& graph, const ir::Symbols& symbols,
                                 std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<float> normal;
  std::vector<Array> inputs;
  for (const ir::Port& port : graph.inputs) {
    const ir::Value& value = graph.values[port.value];
    Array& array =
        inputs.emplace_back(Array::zeros(value.type, ir::sizes_at(value.shape, symbols)));
    const bool is_byte = is_quantized(value.type);
    for (std::int64_t i = 0, count = array.count(); i < count; ++i) {
      const int whole = is_byte ? lowest_of(value.type) + static_cast<int>(random() % 256)
                                : static_cast<int>(random() % 2);
      array.set(i, is_floating(value.type) ? normal(random) : static_cast<float>(whole));
    }
  }
  return inputs;
}

ErrorCheck check_output(const Array& actual, const Array& expected, double bound) {
  const Distance d = distance(actual, expected, {}, false);
  const double error = root_ratio(
      d.error,
      std::max(d.size, kLeastMagnitude * kLeastMagnitude * static_cast<double>(expected.count())));
  ErrorCheck check{error, error == 0 ? 0 : error / bound, d.fault, std::isfinite(bound)};
  if (check.passed() && check.share > 1)
    check.fault = fmt::format("has an error of {:.1e}, over the bound of {:.0e}", error, bound);
  return check;
}

ModelVerdict verify_model(const BuiltModel& built, const ir::Graph& original,
                          const std::vector<Array>& inputs, const ModelConditions& conditions,
                          const std::function<void(int)>& on_step) {
  ModelConditions observed = conditions;
  observed.wants_steps = true;
  ModelOutcome outcome = built.run(inputs, observed);
  const ModelPlan& plan = built.plan();
  ModelVerdict verdict{outcome.variant, {}, {}, {}, {}, {}, outcome.choice};
  verdict.drifts.resize(plan.steps.size());
  // Rewrites keep the numbers of the tensors that they keep.
  const std::vector<Array>& expected = verdict.expected =
      ir::evaluate(original, inputs, [&](ir::ValueId value, const Array& result) {
        for (std::size_t i = 0; i < plan.steps.size(); ++i) {
          if (plan.steps[i].node.output == value)
            verdict.drifts[i] = drift_of(plan, i, outcome, result);
        }
      });
  check_steps(plan, inputs, outcome, verdict, on_step);

  const Placement other = conditions.placement == Placement::GuardAfter ? Placement::GuardBefore
                                                                        : Placement::GuardAfter;
  const std::vector<Array> alone = built.run(inputs, {other}).outputs;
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
