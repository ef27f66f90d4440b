// Plans each convolution for its place in the model: its weights have left the cache since the
// last run, and all layers share one limit on packed weights.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/plan/model_stages.h"
#include "compiler/plan/targets.h"
#include "core/graph/zero_points.h"
#include "core/graph/zeros.h"
#include "core/layer/spec.h"
#include "core/support/error.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

constexpr double kDefaultPackedRatio = 3;
constexpr double kLeastPackedLimit = 32e6, kLeastPackedLimitOfPage = 8e6;

// The best schedule that runs wherever the variant does. So one from outside the tree stands in for
// the variant whose instructions it uses, and tensor cores are used only where they seem faster.
std::string schedule_for(const Problem& problem, const Target& target, const std::string& variant,
                         const Settings& fixed) {
  const Platform given = find_schedule(variant).platform();
  if (given.needs_tensor_cores) return choose_plans(problem, target, fixed).front().schedule;
  for (const std::string& name : schedules_for(problem, target)) {
    const Platform needed = find_schedule(name).platform();
    if ((needed.cpu_features & ~given.cpu_features) == 0 && !needed.needs_tensor_cores) return name;
  }
  return variant;
}

double weight_bytes(const ModelPlan& plan) {
  double bytes = 0;
  for (const ModelStep& step : plan.steps) {
    if (step.layer() == nullptr) continue;
    for (const ir::ValueId value : {step.layer()->weights, step.layer()->bias}) {
      if (value == ir::kNoValue) continue;
      bytes += static_cast<double>(size_of(plan.graph.values[value].type) *
                                   plan.graph.typical_count(value));
    }
  }
  return bytes;
}

Surroundings surroundings_of(const ModelStep& step, double weights) {
  Surroundings surroundings{weights};
  for (std::size_t i = 1; i < step.reads.size(); ++i) {
    const Access& read = step.reads[i];
    const int columns = read.dimensions[ir::kColumns];
    if (columns != ir::kNoAxis && read.place.strides[columns] != 0) ++surroundings.side_tensors;
  }
  surroundings.finish_operations = ir::operation_count(step.layer()->finish);
  return surroundings;
}

std::string key_of(const ModelStep& step) {
  const Surroundings& s = step.surroundings;
  return fmt::format("{} {} {} {} {} {}", to_json_text(step.problem), s.side_tensors,
                     s.finish_operations, s.bands, s.input_is_near, s.output_is_near);
}

template <typename Work>
void for_each_layer(ModelPlan& plan, const Work& work) {
  int number = 0;
  for (ModelStep& step : plan.steps) {
    try {
      if (step.layer() != nullptr) work(number++, step);
    } catch (const InputError& error) {
      throw InputError(fmt::format("node {:?}: {}", step.node.origins.front(), error.what()));
    }
  }
}

struct Option {
  Candidate candidate;
  double bytes = 0;
};
using Options = std::vector<Option>;  // ever slower and smaller

Options worthwhile(const Problem& problem, const std::vector<Candidate>& candidates) {
  Options options;
  for (const Candidate& candidate : candidates) {
    const auto bytes = static_cast<double>(packed_bytes(problem, candidate.plan));
    if (options.empty() || bytes < options.back().bytes) options.push_back({candidate, bytes});
  }
  return options;
}

// Gives up the bytes that buy the least time, until the rest fit.
std::vector<std::size_t> choose_within(const std::vector<const Options*>& layers, double limit,
                                       double& bytes) {
  std::vector<std::size_t> chosen(layers.size());
  bytes = 0;
  for (const Options* options : layers) bytes += options->front().bytes;
  while (bytes > limit) {
    std::tuple<double, std::size_t, std::size_t> best{HUGE_VAL, 0, 0};
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
      const Options& options = *layers[layer];
      const Option& held = options[chosen[layer]];
      for (std::size_t next = chosen[layer] + 1; next < options.size(); ++next) {
        const double saved = std::min(held.bytes - options[next].bytes, bytes - limit);
        best = std::min(best, {(options[next].candidate.seconds - held.candidate.seconds) / saved,
                               layer, next});
      }
    }
    const auto [price, layer, next] = best;
    if (price == HUGE_VAL) break;
    bytes -= (*layers[layer])[chosen[layer]].bytes - (*layers[layer])[next].bytes;
    chosen[layer] = next;
  }
  return chosen;
}

}  // namespace

std::vector<std::string> variants_for(const ModelPlan& plan) {
  std::vector<std::string> variants;
  // From the last, since a schedule without operations borrows those of the next variant. It is one
  // itself only if it needs more of the CPU than that does, and has a layer to compute.
  for (auto name = plan.target.schedules.rbegin(); name != plan.target.schedules.rend(); ++name) {
    const Schedule& schedule = find_schedule(*name);
    const auto computes = [&](const ir::Node& node) {
      return node.as<ir::Convolution>() != nullptr &&
             schedule.applies(node.as<ir::Convolution>()->problem);
    };
    if (schedule.schedules_operations() ||
        (!variants.empty() &&
         (schedule.platform().cpu_features &
          ~find_schedule(variants.front()).platform().cpu_features) != 0 &&
         std::any_of(plan.graph.nodes.begin(), plan.graph.nodes.end(), computes))) {
      variants.insert(variants.begin(), *name);
    }
  }
  return variants;
}

void centre_weights_where_faster(const ModelPlanOptions& options, ModelPlan& plan) {
  // A recipe must also suit processors that multiply bytes.
  const Target& target = plan.recipe ? find_target("x86") : plan.target;
  const std::string variant = plan.recipe ? target.schedules.front() : plan.variants.front();
  const auto seconds = [&](const Problem& problem) {
    const std::string schedule = schedule_for(problem, target, variant, {});
    return rank_plans(problem, schedule).front().seconds;
  };
  ir::centre_weights(plan.graph, [&](const std::string& node, const Problem& given,
                                     const Problem& centred, const Problem& sums) {
    if (options.recipe) return options.recipe->centred.count(node) > 0;
    if (options.choices) return options.choices->centred.count(node) > 0;
    const bool is_faster = seconds(centred) + seconds(sums) < seconds(given);
    if (is_faster && plan.recipe) plan.recipe->centred.insert(node);
    return is_faster;
  });
}

void choose_formats(const ModelPlanOptions& options, ModelPlan& plan) {
  const double weights = weight_bytes(plan);
  const double least =
      plan.target.processor == Processor::Wasm ? kLeastPackedLimitOfPage : kLeastPackedLimit;
  const double limit = options.max_packed > 0 ? options.max_packed * weights
                                              : std::max(kDefaultPackedRatio * weights, least);
  const std::vector<float> zeros = ir::expected_zeros(plan.graph);
  for (const std::string& variant : plan.variants) {
    std::map<std::string, Options> ranked;
    std::map<std::string, std::string> schedules;
    std::vector<const Options*> layers;
    for_each_layer(plan, [&](int number, ModelStep& step) {
      Problem& problem = step.problem;
      problem.max_error = options.max_error;
      problem.is_in_model = true;
      if (options.skips_zeros) problem.input_zeros = zeros[step.layer()->input];
      const Surroundings& surroundings = step.surroundings = surroundings_of(step, weights);
      if (step.raw_weights ||
          (takes_planes(problem) && !platform_of(plan.target).transforms_planes))
        problem.algorithm = Algorithm::Direct;
      std::string& schedule = schedules[key_of(step)];
      if (options.choices && number < static_cast<int>(options.choices->schedules.size()))
        schedule = options.choices->schedules[number].at(&variant - plan.variants.data());
      if (schedule.empty()) schedule = schedule_for(problem, plan.target, variant, options.fixed);
      const std::optional<Plan> stored =
          options.stored ? options.stored(number, problem, schedule, nullptr) : std::nullopt;
      // Sums of integers are exact in any Format.
      const Format* followed = options.recipe && !is_quantized(problem.dtype)
                                   ? &format_to_follow(*options.recipe, number)
                                   : nullptr;
      const Format* given = stored ? &stored->format : followed;
      Options& choices =
          ranked[key_of(step) + (given != nullptr ? to_text(to_settings(*given)) : "")];
      if (choices.empty() && stored) {
        choices =
            worthwhile(problem, {best_knobs(problem, schedule, stored->format, {}, surroundings)});
      } else if (choices.empty()) {
        // Settings address the target's best schedule, as they do for kernels.
        const Settings fixed = variant == plan.variants[0] ? options.fixed : Settings();
        choices = worthwhile(
            problem, followed != nullptr
                         ? rank_alike_plans(problem, schedule, *followed, fixed, surroundings)
                         : rank_plans(problem, schedule, fixed, surroundings));
      }
      layers.push_back(&choices);
    });
    double bytes = 0;
    const std::vector<std::size_t> chosen = choose_within(layers, limit, bytes);
    // Padding to whole vectors cannot be avoided, and matters only in tiny models.
    if (options.max_packed > 0 && bytes > limit) {
      throw InputError(fmt::format(
          "--max-packed {}: on {} the weights pack to no less than {:.2f} times their size",
          options.max_packed, variant, std::ceil(bytes / weights * 100) / 100));
    }
    for_each_layer(plan, [&](int number, ModelStep& step) {
      const Candidate& candidate = (*layers[number])[chosen[number]].candidate;
      if (step.plans.empty()) step.seconds = candidate.seconds;
      step.plans.push_back(candidate.plan);
      step.plans.back().format.fixed_rounding = plan.recipe.has_value();
    });
  }
  for_each_layer(plan, [&](int /*number*/, ModelStep& step) {
    if (step.has_rows()) step.reads[0].rule = row_rule(step, step.plans[0]);
    if (!step.raw_weights) return;
    std::int64_t most = 0;
    for (const Plan& each : step.plans) most = std::max(most, packed_bytes(step.problem, each));
    step.packed_buffer = static_cast<int>(plan.buffers.size());
    plan.buffers.push_back({Buffer::Kind::Arena, 0, DType::U8, most});
  });
}

void choose_knobs(const ModelPlanOptions& options, ModelPlan& plan) {
  std::vector<bool> is_banded;
  for (const StepGroup& group : plan.groups) is_banded.resize(group.end, group.is_banded());
  std::map<std::string, Plan> known;
  for_each_layer(plan, [&](int number, ModelStep& step) {
    const bool in_band = is_banded[&step - plan.steps.data()];
    Surroundings& surroundings = step.surroundings;
    surroundings.threads = in_band ? 1 : options.threads;
    // A band finds the weights where the last one left them.
    if (in_band) surroundings.other_bytes = 0;
    for (Plan& chosen : step.plans) {
      const Knobs pinned = &chosen == step.plans.data()
                               ? plan_from_settings(chosen.schedule, options.fixed).knobs
                               : Knobs();
      if (const auto stored =
              options.stored ? options.stored(number, step.problem, chosen.schedule, &chosen.format)
                             : std::nullopt) {
        chosen.knobs = restore_knobs(step.problem, *stored);
      } else if (in_band || options.threads > 0) {
        const auto [entry, is_new] =
            known.try_emplace(fmt::format("{} {} {} {}", key_of(step), chosen.schedule,
                                          to_text(to_settings(chosen.format)), in_band));
        if (is_new)
          entry->second =
              best_knobs(step.problem, chosen.schedule, chosen.format, pinned, surroundings).plan;
        chosen = entry->second;
      }
    }
  });
}

}  // namespace convc
