#include <fmt/format.h>

#include <algorithm>

#include "compiler/plan/model_stages.h"
#include "compiler/plan/targets.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

void check_target(const Target& target) {
  for (auto name = target.schedules.rbegin(); name != target.schedules.rend(); ++name) {
    const std::string obstacle = find_schedule(*name).why_not_reproducible();
    if (!obstacle.empty())
      throw InputError(fmt::format("--reproducible is not for {}: {}", target.name, obstacle));
  }
}

void check_functions(const ir::Graph& graph) {
  for (const ir::Node& node : graph.nodes) {
    for (const ir::Formula& part : ir::parts_of(ir::formulas_of(node))) {
      if (!is_function(part) || part->type != DType::F64) continue;
      throw InputError(
          fmt::format("--reproducible: node {:?} has a function of doubles, which each system's C "
                      "library rounds in its own way; cast its input to float",
                      node.origins.front()));
    }
  }
}

[[noreturn]] void refuse_recipe(const char* things) {
  throw InputError(fmt::format(
      "the manifest has other {} than this model has with these flags, so it cannot give the "
      "same bits",
      things));
}

bool suits(const OpFormat& format, const ModelStep& step) {
  constexpr int kMostParts = 64;
  const ir::Reduce& reduce = *step.node.as<ir::Reduce>();
  if (format.is_scaled) return step.is_fast && format.parts == 1 && format.right_side / 2 == 0;
  if (format.parts == 1) return true;
  return format.parts > 1 && format.parts <= kMostParts && !finds_index(reduce.reducer) &&
         format.parted_axis >= 0 && format.parted_axis < static_cast<int>(reduce.extents.size());
}

}  // namespace

Settings rounding_settings(const Settings& settings) {
  Settings kept;
  for (const char* name :
       {"algorithm", "arithmetic", "parts", "dot", "sum_interval", "fold_phases", "tile_height",
        "tile_width", "taps_height", "taps_width", "packs_taps"}) {
    if (const auto found = settings.find(name); found != settings.end()) kept.insert(*found);
  }
  return kept;
}

Recipe find_recipe(const ir::Graph& graph, const Target& target, const ModelPlanOptions& options) {
  check_target(target);
  check_functions(graph);
  if (options.recipe) return *options.recipe;
  ModelPlanOptions first = options;
  first.fixed = rounding_settings(options.fixed);
  first.stored = {};
  first.threads = 0;
  const ModelPlan plan = plan_steps(graph, "yardstick", find_target(kYardstick), first);
  Recipe recipe = plan.recipe.value();
  for (const ModelStep& step : plan.steps) {
    if (step.layer() != nullptr) recipe.layers.push_back(step.plans.front().format);
  }
  if (plan.tiles) recipe.tile = roomy_tile(plan);
  return recipe;
}

const Format& format_to_follow(const Recipe& recipe, int layer) {
  if (layer >= static_cast<int>(recipe.layers.size())) refuse_recipe("layers");
  return recipe.layers[layer];
}

void check_tile_axes(const Recipe& recipe, const TilePlan& tiles) {
  if (recipe.tile.size() != tiles.axes.size()) refuse_recipe("tiles");
}

void follow_recipe(const Recipe& recipe, ModelPlan& plan) {
  if (!plan.tiles && !recipe.tile.empty()) refuse_recipe("tiles");
  std::size_t layers = 0, reductions = 0;
  for (ModelStep& step : plan.steps) {
    layers += step.layer() != nullptr ? 1 : 0;
    if (step.node.as<ir::Reduce>() == nullptr || recipe.reductions.empty()) continue;
    if (reductions == recipe.reductions.size() || !suits(recipe.reductions[reductions], step))
      refuse_recipe("reductions");
    step.reduction = recipe.reductions[reductions++];
  }
  if (layers != recipe.layers.size()) refuse_recipe("layers");
  if (reductions != recipe.reductions.size()) refuse_recipe("reductions");
}

}  // namespace convc
