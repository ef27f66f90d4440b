#include "tools/quantizer/compiled.h"

#include <algorithm>

#include "compiler/plan/targets.h"
#include "frontends/operators/model/whole_model.h"

namespace convc::quantizer {
namespace {

// The inputs and outputs of one process, which pass through files.
constexpr double kMostBatchBytes = 200e6;
// So that progress shows.
constexpr int kLeastBatches = 5, kLeastBatch = 16;

// With the code of just the variant that will run, since generating kernels takes the most time.
ModelPlan plan_for_this_processor(const SourceModel& model, const ImportOptions& options) {
  Target host = find_target("host", "");
  const auto runs_here = [&](const std::string& schedule) {
    return runs_natively({host.name, "", host.processor, {schedule}});
  };
  host.schedules.erase(host.schedules.begin(),
                       std::find_if(host.schedules.begin(), host.schedules.end() - 1, runs_here));
  ModelPlan plan = plan_plainly(model, options, host);
  for (ModelStep& step : plan.steps) {
    for (std::size_t i = 1; i < step.plans.size(); ++i) step.plans[i] = step.plans[0];
  }
  return plan;
}

}  // namespace

ModelPlan plan_plainly(const SourceModel& model, const ImportOptions& options,
                       const Target& target) {
  ModelPlanOptions planning;
  planning.use_bands = false;
  return plan_model(lower_model(model, options), "model", target, planning);
}

double estimated_seconds(const ModelPlan& plan) {
  double seconds = 0;
  for (const ModelStep& step : plan.steps) seconds += step.seconds;
  return seconds;
}

CompiledModel::CompiledModel(const SourceModel& model, const Workshop& workshop)
    : workshop_(workshop),
      plan_(plan_for_this_processor(model, workshop.options)),
      built_(plan_, {}, workshop.build) {}

void CompiledModel::run_each(const char* doing, int count, const std::function<Run(int)>& run_of,
                             const std::function<void(int, Arrays)>& take) const {
  Conditions conditions;
  conditions.placement = Placement::Heap;
  conditions.threads = workshop_.build.jobs > 0 ? workshop_.build.jobs : processor_count();
  double bytes = 1;
  for (const auto* ports : {&plan_.graph.inputs, &plan_.graph.outputs}) {
    for (const ir::Port& port : *ports)
      bytes += 4 * static_cast<double>(plan_.graph.typical_count(port.value));
  }
  const auto batch = static_cast<std::size_t>(
      std::clamp<double>(kMostBatchBytes / bytes, 1, std::max(count / kLeastBatches, kLeastBatch)));
  for (int done = 0; done < count;) {
    std::vector<Run> runs;
    while (runs.size() < batch && done + static_cast<int>(runs.size()) < count)
      runs.push_back(run_of(done + static_cast<int>(runs.size())));
    std::vector<const Arrays*> inputs;
    for (const Run& run : runs) inputs.push_back(&run.inputs);
    std::vector<Outcome> outcomes;
    try {
      outcomes = built_.runner().run_each(plan_, inputs, conditions);
    } catch (const InputError&) {
      for (const Run& run : runs)
        with_place(run.place, [&] { return built_.runner().run(plan_, run.inputs, conditions); });
      throw;
    }
    for (Outcome& outcome : outcomes) {
      take(done++, std::move(outcome.outputs));
      if (doing != nullptr) workshop_.on_progress(doing, done, count);
    }
  }
}

void add_distances(const Arrays& actual, const Arrays& expected, std::size_t count, Errors& means) {
  means.resize(expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i)
    means[i] += distance(actual[i], expected[i]) / static_cast<double>(count);
}

double worst(const Errors& errors) {
  return errors.empty() ? 0 : *std::max_element(errors.begin(), errors.end());
}

}  // namespace convc::quantizer
