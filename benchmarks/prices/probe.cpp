// The part of scripts/fit-prices that needs the compiler. Both commands print a JSON list.
//
//   convc_price_probe time SCHEDULE MODEL SEED [SIZE...]   times each layer of the model, in its
//   place,
//                                                          with a random plan; seed 0 keeps the
//                                                          defaults
//   convc_price_probe count SCHEDULE < LIST                counts the work of each such entry
#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "compiler/plan/targets.h"
#include "core/layer/spec.h"
#include "frontends/onnx/import.h"
#include "schedules/cpu/cpu_schedule.h"
#include "tools/harness/built_library.h"
#include "tools/harness/trials.h"

namespace convc {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Surroundings, other_bytes, side_tensors, finish_operations,
                                   bands, input_is_near, output_is_near)

namespace {

using Json = nlohmann::json;

// Plans that are estimated to be slower than this say nothing about the choices that matter.
constexpr double kSlowestWorthTiming = 1.5;

// One of the first `count`, and more often an early one.
int early(Random& random, std::size_t count) {
  return random.integer(0, random.integer(0, static_cast<int>(count) - 1));
}

Plan random_plan(const ModelStep& step, bool keeps_rows, Random& random) {
  const Plan& usual = step.plans[0];
  const Schedule& schedule = find_schedule(usual.schedule);
  const Problem problem = problem_as_built(step.problem, schedule);
  const auto cost = [&](const Plan& plan) {
    return schedule.cost_model_in(problem, plan.format, step.surroundings)(plan.knobs);
  };
  const double limit = kSlowestWorthTiming * cost(usual);
  std::vector<Plan> plans = {usual};
  for (const Candidate& other : rank_plans(step.problem, usual.schedule, {}, step.surroundings)) {
    const Format &a = other.plan.format, &b = usual.format;
    const bool has_same_rows = std::tie(a.tile_height, a.tile_width, a.taps_height, a.taps_width) ==
                               std::tie(b.tile_height, b.tile_width, b.taps_height, b.taps_width);
    if (other.seconds < limit && (has_same_rows || !keeps_rows)) plans.push_back(other.plan);
  }
  Plan plan = plans[early(random, early(random, plans.size()) + 2) % plans.size()];
  const std::vector<Knob> knobs = schedule.knobs(problem, plan.format);
  for (int changes = random.integer(1, 6); changes > 0; --changes) {
    const Knob& knob = knobs[random.integer(0, static_cast<int>(knobs.size()) - 1)];
    Plan changed = plan;
    changed.knobs[knob.name] =
        knob.candidates[random.integer(0, static_cast<int>(knob.candidates.size()) - 1)];
    if (cost(changed) < limit) plan = changed;
  }
  return plan;
}

Json time_layers(const std::string& schedule, const std::string& path, int seed,
                 const std::vector<std::int64_t>& shape) {
  ImportOptions options;
  if (!shape.empty()) options.shapes[""] = shape;
  ModelPlanOptions planning;
  planning.threads = 1;
  ModelPlan plan =
      plan_model(import_model(path, options).graph, "sample", find_target(schedule), planning);
  Random random(seed);
  Json entries = Json::array();
  for (const StepGroup& group : plan.groups) {
    for (int i = group.first; i < group.end; ++i) {
      ModelStep& step = plan.steps[i];
      if (step.layer() == nullptr || step.raw_weights) continue;
      // The layers that keep their plans show how fast the machine is at the moment.
      const bool is_default = seed == 0 || random.integer(0, 4) == 0;
      if (!is_default) step.plans[0] = random_plan(step, group.is_banded(), random);
      entries.push_back({{"step", i},
                         {"layer", Json::parse(to_json_text(step.problem))},
                         {"surroundings", step.surroundings},
                         {"settings", to_settings(step.plans[0])},
                         {"is_default", is_default}});
    }
  }
  const Outcome outcome = BuiltLibrary(plan, {}).runner().run(plan, random_inputs(plan.graph, 1),
                                                              {Placement::Heap, {}, 1, false, 0.5});
  for (Json& entry : entries) entry["seconds"] = outcome.step_seconds[entry["step"]];
  return entries;
}

Json count_work(const std::string& name, const Json& entries) {
  const auto& schedule = dynamic_cast<const CpuSchedule&>(find_schedule(name));
  Json all = Json::array();
  for (const Json& entry : entries) {
    const Json spec = {{"kernels", Json::array({entry.at("layer")})}};
    const Problem problem = parse_spec(spec.dump(), "layer.json").kernels[0].problem;
    const auto surroundings = entry.at("surroundings").get<Surroundings>();
    WorkCounts counts =
        schedule.count_work(problem_as_built(problem, schedule),
                            plan_from_settings(name, entry.at("settings")), surroundings);
    for (auto& count : counts) count.second *= surroundings.bands / schedule.cpu().gigahertz * 1e-9;
    all.push_back(counts);
  }
  return all;
}

}  // namespace
}  // namespace convc

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  if (arguments.at(0) == "count") {
    std::cout << convc::count_work(arguments.at(1), convc::Json::parse(std::cin));
    return 0;
  }
  const int seed = std::stoi(arguments.at(3));
  std::vector<std::int64_t> shape;
  for (std::size_t i = 4; i < arguments.size(); ++i) shape.push_back(std::stoll(arguments[i]));
  std::cout << convc::time_layers(arguments[1], arguments[2], seed, shape);
} catch (const std::exception& error) {
  std::cerr << "convc_price_probe: " << error.what() << "\n";
  return 2;
}
