#include "compiler/codegen/faces/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/codegen/kernels/kernel_spec.h"
#include "compiler/codegen/weights/packed_layout.h"
#include "core/graph/picture_words.h"
#include "core/layer/words.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

using Json = nlohmann::ordered_json;

// Of every manifest, and of what a model's adds.
constexpr int kManifestVersion = 1, kModelManifestVersion = 1;

Json plan_json(const Plan& plan) {
  return {{"schedule", plan.schedule},
          {"algorithm", algorithm_name(plan.format)},
          {"precision", word_for(kPrecisions, precision_of(plan.format))},
          {"settings", to_settings(plan)}};
}

void add_layer(const Problem& problem, const std::vector<Plan>& plans, Json& entry) {
  for (const char* key : {"algorithm", "precision"}) entry[key] = plan_json(plans.front())[key];
  entry["spec"] = Json::parse(to_json_text(problem));
  for (const Plan& plan : plans) entry["plans"].push_back(plan_json(plan));
}

Json ports_json(const ir::Graph& graph, const std::vector<ir::Port>& ports) {
  Json list = Json::array();
  for (const ir::Port& port : ports) {
    const ir::Value& value = graph.values[port.value];
    Json shape = Json::array();
    for (const ir::Dim& size : value.shape)
      shape.push_back(size.constant() ? Json(*size.constant()) : Json("?"));
    list.push_back({{"name", port.name},
                    {"dtype", name_of(value.type)},
                    {"shape", shape},
                    {"typical", ir::sizes_at(value.shape, graph.typical)}});
  }
  return list;
}

Json picture_json(const ir::Picture& picture) {
  const PictureSettings& settings = picture.settings;
  return {{"input", picture.port.name},
          {"format", word_for(kPictureFormats, settings.format)},
          {"fit", word_for(kPictureFits, settings.fit)},
          {"fill", settings.fill},
          {"antialias", settings.antialias},
          {"channels", word_for(kChannelOrders, settings.channels)},
          {"mean", settings.mean},
          {"std", settings.deviation}};
}

template <typename T>
T meaning_at(const Json& entry, const char* key, const Words<T>& words) {
  const std::string text = entry.at(key);
  for (const auto& [word, meaning] : words) {
    if (word == text) return meaning;
  }
  throw InputError(fmt::format("this convc does not know a picture's {} {:?}", key, text));
}

PictureSettings picture_of(const Json& entry) {
  const PictureSettings settings{meaning_at(entry, "format", kPictureFormats),
                                 meaning_at(entry, "fit", kPictureFits),
                                 entry.at("fill"),
                                 entry.at("antialias"),
                                 meaning_at(entry, "channels", kChannelOrders),
                                 entry.at("mean"),
                                 entry.at("std")};
  if (settings.fill < 0 || settings.fill > 255 ||
      std::count(settings.deviation.begin(), settings.deviation.end(), 0) > 0)
    throw InputError("a picture's fill must be a byte, and its std must not be 0");
  return settings;
}

std::string manifest_of(const std::string& name, const Target& target, const Json& contents) {
  Json manifest = {{"version", kManifestVersion},
                   {"name", name},
                   {"target", target.name},
                   {"system", rules_of(target.system).name}};
  manifest.update(contents);
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <typename Reader>
auto read_manifest(const std::filesystem::path& file, const Reader& read) {
  const std::string text = read_file(file);
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{}: not a convc manifest: {}", file.string(), error.what()));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file.string(), error.what()));
  }
}

bool reads_padded_channels(const ModelStep& step) {
  const ir::Formulas parts = ir::parts_of(ir::formulas_of(step.node));
  return step.layer() != nullptr && std::any_of(parts.begin(), parts.end(), [](ir::Formula part) {
           return part.is(ir::Operation::LoadOr);
         });
}

void check_version(const Json& part, const char* version_key, int newest) {
  if (const int version = part.at(version_key); version > newest)
    throw InputError(
        fmt::format("it has version {}, and this convc reads up to {}", version, newest));
}

// The layers' Formats are those of their plans.
Json recipe_json(const ModelPlan& plan, const Recipe& recipe) {
  Json reductions = Json::array();
  for (const ModelStep& step : plan.steps) {
    if (step.node.as<ir::Reduce>() == nullptr) continue;
    const OpFormat format = fixed_format(plan, step);
    reductions.push_back({{"step", &step - plan.steps.data()},
                          {"parted_axis", format.parted_axis},
                          {"parts", format.parts},
                          {"scaled", format.is_scaled},
                          {"right_side", format.right_side}});
  }
  return {{"version", kRecipeVersion},
          {"reductions", reductions},
          {"centred", recipe.centred},
          {"tile", recipe.tile},
          {"copies_skips", recipe.copies_skips}};
}

Recipe recipe_of(const Json& manifest) {
  const Json& part = manifest.at("reproducible");
  check_version(part, "version", kRecipeVersion);
  Recipe recipe{{}, {}, part.at("centred"), part.at("tile"), part.at("copies_skips")};
  for (const Json& layer : manifest.at("layers"))
    recipe.layers.push_back(
        plan_from_settings({}, layer.at("plans").at(0).at("settings").get<Settings>()).format);
  for (const Json& entry : part.at("reductions"))
    recipe.reductions.push_back(
        {entry.at("parted_axis"), entry.at("parts"), entry.at("scaled"), entry.at("right_side")});
  for (const std::int64_t length : recipe.tile) {
    if (length < 1 || length > INT32_MAX) throw InputError("a length of its tile is out of range");
  }
  return recipe;
}

void check_manifest(const Json& manifest, const char* version_key, int newest,
                    const Target& target) {
  check_version(manifest, version_key, newest);
  if (const std::string built_for = manifest.at("target"); built_for != target.name)
    throw InputError(fmt::format("it was built for the target {}, not {}", built_for, target.name));
}

void check_schedule(const std::string& schedule, const Target& target) {
  if (std::count(target.schedules.begin(), target.schedules.end(), schedule) == 0)
    throw InputError(fmt::format("the target {} has no schedule \"{}\"", target.name, schedule));
}

std::vector<Plan> plans_of(const Json& layer, const Target& target) {
  std::vector<Plan> plans;
  for (const Json& plan : layer.at("plans")) {
    const std::string schedule = plan.at("schedule");
    check_schedule(schedule, target);
    plans.push_back(plan_from_settings(schedule, plan.at("settings").get<Settings>()));
  }
  return plans;
}

StoredChoices choices_of(const Json& manifest, const Target& target) {
  StoredChoices choices{manifest.at("variants"), {}, {}};
  for (const std::string& variant : choices.variants) check_schedule(variant, target);
  if (choices.variants.empty() || !find_schedule(choices.variants.back()).schedules_operations())
    throw InputError("its last variant cannot compute a whole model");
  // A centred layer comes after one of its own node that sums its inputs.
  std::set<std::string> with_one_output;
  for (const Json& layer : manifest.at("layers")) {
    std::vector<std::string>& schedules = choices.schedules.emplace_back();
    for (const Json& plan : layer.at("plans")) schedules.push_back(plan.at("schedule"));
    if (schedules.size() != choices.variants.size())
      throw InputError("a layer does not have one plan for each variant");
    const std::string node = layer.at("nodes").at(0);
    if (with_one_output.count(node) > 0) choices.centred.insert(node);
    if (layer.at("spec").at("out_channels") == 1) with_one_output.insert(node);
  }
  return choices;
}

// A stored plan keeps its arithmetic, also where `fast` is not asked for again.
Plan restored(Problem problem, const Plan& plan) {
  if (precision_of(plan.format) != Precision::Accurate)
    problem.precision = precision_of(plan.format);
  return restore_plan(problem, plan);
}

}  // namespace

std::string manifest_text(const Library& library) {
  Json kernels = Json::array();
  for (const PlannedKernel& planned : library.kernels) {
    const Problem& problem = planned.kernel.problem;
    const convc_rt_packed_header header = PackedLayout(problem, planned.plans).header;
    kernels.push_back({{"name", problem.name},
                       {"packed_size", header.size},
                       {"packed_layout", fmt::format("{:016x}", header.layout_hash)}});
    add_layer(problem, planned.plans, kernels.back());
  }
  return manifest_of(library.name, library.target, {{"kernels", kernels}});
}

std::string manifest_text(const ModelPlan& plan, const BuildOptions& options,
                          std::uint64_t weights_checksum) {
  Json layers = Json::array();
  for (const ModelStep& step : plan.steps) {
    if (step.layer() == nullptr) continue;
    layers.push_back({{"step", &step - plan.steps.data()}, {"nodes", step.node.origins}});
    add_layer(step.layer()->problem, step.plans, layers.back());
  }
  Json contents = {{"model_version", kModelManifestVersion},
                   {"variants", plan.variants},
                   {"inputs", ports_json(plan.graph, plan.graph.public_inputs())},
                   {"outputs", ports_json(plan.graph, plan.graph.outputs)},
                   {"pack", options.pack_at_build ? "build" : "load"},
                   {"embedded", options.embed},
                   {"weights_checksum", fmt::format("{:016x}", weights_checksum)},
                   {"layers", layers}};
  if (std::any_of(plan.steps.begin(), plan.steps.end(), std::mem_fn(&ModelStep::is_fast)))
    contents["fast_products"] = true;
  for (const ir::Picture& picture : plan.graph.pictures)
    contents["pictures"].push_back(picture_json(picture));
  if (plan.stream)
    contents["stream"] = {{"chunk", plan.stream->chunk}, {"delay", plan.stream->delay}};
  if (plan.has_fused_steps) contents["fused_steps"] = true;
  if (plan.tiles) contents["max_workspace"] = plan.tiles->max_workspace;
  if (std::any_of(plan.steps.begin(), plan.steps.end(), reads_padded_channels))
    contents["fused_pads"] = true;
  if (plan.recipe) contents["reproducible"] = recipe_json(plan, *plan.recipe);
  return manifest_of(plan.name, plan.target, contents);
}

std::string target_of_manifest(const std::filesystem::path& manifest) {
  return read_manifest(manifest,
                       [](const Json& all) { return all.at("target").get<std::string>(); });
}

std::map<std::string, PictureSettings> pictures_of_manifest(const std::filesystem::path& manifest) {
  return read_manifest(manifest, [](const Json& all) {
    std::map<std::string, PictureSettings> pictures;
    for (const Json& entry : all.value("pictures", Json::array()))
      pictures[entry.at("input")] = picture_of(entry);
    return pictures;
  });
}

std::vector<Plan> plans_from_manifest(const std::filesystem::path& manifest, const Problem& problem,
                                      const Target& target) {
  return read_manifest(manifest, [&](const Json& all) {
    check_manifest(all, "version", kManifestVersion, target);
    if (all.contains("model_version"))
      throw InputError("it is that of a whole model, not of layers");
    const Json& kernels = all.at("kernels");
    const auto kernel = std::find_if(kernels.begin(), kernels.end(), [&](const Json& entry) {
      return entry.at("name") == problem.name;
    });
    if (kernel == kernels.end())
      throw InputError(fmt::format("it has no kernel \"{}\"", problem.name));
    std::vector<Plan> plans = plans_of(*kernel, target);
    if (plans.empty()) throw InputError(fmt::format("kernel \"{}\" has no plans", problem.name));
    for (Plan& plan : plans) plan = restored(problem, plan);
    return plans;
  });
}

void follow_manifest(const std::filesystem::path& manifest, const Target& target,
                     ModelPlanOptions& options) {
  std::vector<std::vector<Plan>> layers;
  read_manifest(manifest, [&](const Json& all) {
    if (!all.contains("model_version"))
      throw InputError("it is not that of a whole model; add --layers");
    check_version(all, "model_version", kModelManifestVersion);
    options.fast_products = all.value("fast_products", false);
    options.fuses_steps = all.value("fused_steps", false);
    options.fuses_pads = all.value("fused_pads", false);
    if (options.is_reproducible && !all.contains("reproducible"))
      throw InputError("it was not built with --reproducible");
    options.is_reproducible = all.contains("reproducible");
    if (options.is_reproducible) options.recipe = recipe_of(all);
    // Any target can follow a recipe.
    if (options.recipe && all.at("target") != target.name) return;
    check_manifest(all, "model_version", kModelManifestVersion, target);
    options.choices = choices_of(all, target);
    for (const Json& layer : all.at("layers")) layers.push_back(plans_of(layer, target));
  });
  if (!options.choices) return;
  options.stored = [=](int layer, const Problem& problem, const std::string& schedule,
                       const Format* chosen) {
    for (const Plan& plan :
         layer < static_cast<int>(layers.size()) ? layers[layer] : std::vector<Plan>()) {
      if (plan.schedule == schedule)
        return std::optional(chosen != nullptr ? plan : restored(problem, plan));
    }
    throw InputError(fmt::format("{} has no plan for it on {}", manifest.string(), schedule));
  };
}

}  // namespace convc
