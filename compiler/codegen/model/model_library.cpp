#include <Halide.h>  // first, since the runtime declares its buffers only where Halide has not

#include "compiler/codegen/model/model_library.h"

#include <fmt/format.h>

#include "compiler/codegen/backend.h"
#include "compiler/codegen/c_text.h"
#include "compiler/codegen/cpu/cpu_backend.h"
#include "compiler/codegen/model/interface.h"
#include "compiler/codegen/model/kernel_cache.h"
#include "compiler/codegen/model/kernel_pipeline.h"
#include "compiler/codegen/model/tables.h"
#include "compiler/codegen/packed_layout.h"
#include "compiler/codegen/public_names.h"
#include "compiler/codegen/runtime_sources.h"
#include "compiler/plan/targets.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "runtime/src/cpu_features.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

// Cached code serves every model, so its symbols end in this until a model's identity replaces it.
constexpr std::uint64_t kNoOwner = 0;

std::string symbol_of(const std::string& key, std::uint64_t owner) {
  return fmt::format("convc_{:016x}_{:016x}", stable_hash(key), owner);
}

class ModelBuilder {
 public:
  ModelBuilder(const ModelPlan& plan, const ModelBuildOptions& options)
      : plan_(plan), options_(options), weights_(plan, options.pack_at_build) {
    for (std::size_t variant = 0; variant < plan.variants.size(); ++variant) {
      for (const StepGroup& group : plan.groups) {
        for (int i = group.first; i < group.end; ++i) {
          const ModelStep& step = plan.steps[i];
          add(step_kernel(plan, step, variant, group.is_banded()).spec, i);
          if (step.layer() != nullptr && (step.raw_weights || !options.pack_at_build))
            add(pack_kernel(step, variant), i);
        }
      }
    }
    std::string text =
        fmt::format("{} {} {}", options.embed, options.pack_at_build, weights_.contents_hash) +
        graph_text(plan.graph);
    for (const ir::Port& input : plan.graph.inputs)
      text += ir::shape_text(plan.graph.values[input.value].shape);
    for (const ModelStep& step : plan.steps)
      text += step.layer() != nullptr ? to_json_text(step.layer()->problem) : "";
    if (plan.stream) text += fmt::format(" stream {}", plan.stream->chunk);
    if (plan.tiles)
      text += fmt::format(" tiles {} {}", plan.tiles->max_workspace, plan.tiles->threads);
    tag = public_tag(text);
    text += plan.name + runtime_symbol("convc_rt_");
    for (const auto& entry : kernels_) text += entry.first;
    identity_ = stable_hash(text);
  }

  void add_objects(const Build& build) {
    const Backend& backend = backend_of(plan_.target);
    const std::string cc = build.options.cc.empty() ? default_cc(plan_.target) : build.options.cc;
    const KernelCache compiled(plan_.target.system, cc);
    const KernelCache cache =
        backend.has_machine_code() ? KernelCache(plan_.target.system, "") : compiled;
    std::vector<Job> jobs;
    std::map<std::string, GeneratedKernel> generated;
    for (const auto& entry : kernels_) {
      const std::string& key = entry.first;
      const bool is_shown = build.emits("asm") || build.emits("stmt_html") || build.emits("opencl");
      if (const auto found = is_shown ? std::nullopt : cache.find(key)) {
        generated[key] = *found;
        continue;
      }
      jobs.push_back({plan_.steps[entry.second.step].node.origins.front(), [&] {
                        const GeneratedKernel kernel = generate(build, key, entry.second);
                        cache.store(key, kernel);
                        replace_file(build.work / symbol_of(key, kNoOwner), kernel.to_entry(key));
                      }});
    }
    const auto count = static_cast<int>(jobs.size());
    const auto add_runtime = [&](const std::string& stem,
                                 const std::function<std::string()>& text) {
      jobs.push_back({{}, [&, stem, text] {
                        compiled.provide(plan_.target.name + " " + stem, build.work / (stem + ".o"),
                                         [&] { build.compile(stem + ".c", text()); });
                      }});
    };
    add_runtime("runtime", [] { return runtime_declarations() + cpu_runtime_definitions(); });
    add_runtime("models",
                [] { return model_runtime_declarations() + model_runtime_definitions(); });
    add_runtime("sessions", [] { return model_runtime_declarations() + session_definitions(); });
    if (plan_.stream || plan_.tiles) {
      add_runtime("model_parts",
                  [] { return model_runtime_declarations() + model_part_definitions(); });
    }
    if (backend.has_device()) {
      add_runtime("opencl",
                  [] { return runtime_declarations(true) + opencl_runtime_definitions(); });
      add_runtime("opencl_models",
                  [] { return model_runtime_declarations(true) + opencl_model_definitions(); });
    }
    if (options_.embed)
      jobs.push_back(
          {{}, [&] { backend.embed(build, "weights", weights_symbol(), weights_.bytes); }});
    int done = 0;
    run_jobs(build, jobs, [&](const Job& job) {
      if (options_.on_progress && !job.kernel.empty()) options_.on_progress(++done, count);
    });
    if (count > 0) cache.trim();

    for (auto& [key, kernel] : kernels_) {
      const std::string anonymous = symbol_of(key, kNoOwner);
      GeneratedKernel code =
          generated.count(key) > 0
              ? generated[key]
              : GeneratedKernel::from_entry(read_file(build.work / anonymous), key).value();
      kernel.linked = {symbol_of(key, identity_), code.shared_scratch, code.task_scratch};
      std::string features;
      for (std::string* text : {&kernel.linked.program, &kernel.linked.fallback, &features}) {
        *text = code.object.substr(0, code.object.find('\0'));
        code.object.erase(0, text->size() + 1);
      }
      kernel.linked.further_features = std::stoul(features);
      for (std::size_t at = 0; (at = code.object.find(anonymous, at)) != std::string::npos;
           at += anonymous.size()) {
        code.object.replace(at, anonymous.size(), kernel.linked.symbol);
      }
      replace_file(build.work / fmt::format("k{}.o", kernel.number), code.object);
    }
    build.compile("model.c", names_set_aside(public_functions(plan_)) +
                                 model_runtime_declarations(backend.has_device()) + tables());
  }

  // The whole library as one self-contained C++ file.
  std::string portable_source() {
    std::vector<Halide::Module> modules;
    for (auto& [key, kernel] : kernels_) {
      const RunPipeline pipeline = lower_kernel(kernel.spec, symbol_of(key, identity_));
      kernel.linked = {symbol_of(key, identity_), pipeline.scratch.shared, pipeline.scratch.task};
      modules.push_back(pipeline.module);
    }
    return names_set_aside(public_functions(plan_)) + cpp_source(plan_.name, modules) +
           model_runtime_declarations() + cpu_runtime_definitions() + model_runtime_definitions() +
           (plan_.stream || plan_.tiles ? model_part_definitions() : "") + session_definitions() +
           tables() + (options_.embed ? cpp_array(weights_symbol(), weights_.bytes) : "");
  }

  [[nodiscard]] const WeightsFile& weights() const { return weights_; }

  std::string tag;

 private:
  struct Kernel {
    KernelSpec spec;
    int step = 0;  // the first that uses it
    std::size_t number = 0;
    LinkedKernel linked{};
  };

  void add(const KernelSpec& spec, int step) {
    kernels_.try_emplace(spec.key(), Kernel{spec, step, kernels_.size()});
  }

  [[nodiscard]] std::string weights_symbol() const {
    return fmt::format("convc_weights_{:016x}", identity_);
  }

  // The object follows three C strings: on OpenCL the program and its fallback, and then the
  // further features that it needs.
  [[nodiscard]] GeneratedKernel generate(const Build& build, const std::string& key,
                                         const Kernel& kernel) const {
    const RunPipeline pipeline = lower_kernel(kernel.spec, symbol_of(key, kNoOwner));
    const bool packs = std::holds_alternative<PackSpec>(kernel.spec.work);
    const std::string name = fmt::format("{}.step{}{}.{}", plan_.name, kernel.step,
                                         packs ? ".pack" : "", kernel.spec.schedule);
    Halide::Module module = pipeline.module;
    std::string texts =
        (pipeline.program.stages.empty() ? "" : pipeline.program.initializer()) + '\0';
    if (pipeline.program.needs_fallback()) {
      const RunPipeline fallback =
          lower_kernel(kernel.spec, symbol_of(key, kNoOwner) + "_fallback", true);
      module = Halide::link_modules(module.name(), {module, fallback.module});
      texts += fallback.program.initializer();
    }
    if (build.emits("opencl") && !packs)
      replace_file(build.outputs / (name + ".cl"), pipeline.program.source);
    const bool has_vnni =
        (find_schedule(kernel.spec.schedule).platform().cpu_features & CONVC_RT_VNNI) != 0;
    const MachineCode code =
        has_vnni ? machine_code_of(build, name, module)
                 : MachineCode{backend_of(plan_.target).object_of(build, name, module)};
    return {pipeline.scratch.shared, pipeline.scratch.task,
            texts + '\0' + std::to_string(code.further_features) + '\0' + code.object};
  }

  [[nodiscard]] std::string tables() const {
    return model_source(plan_, weights_, options_.pack_at_build,
                        {tag, identity_, options_.embed ? weights_symbol() : "",
                         [&](const KernelSpec& spec) { return kernels_.at(spec.key()).linked; }});
  }

  const ModelPlan& plan_;
  const ModelBuildOptions& options_;
  WeightsFile weights_;
  std::map<std::string, Kernel> kernels_;
  std::uint64_t identity_ = 0;
};

void write_as_planned(const ModelPlan& plan, const fs::path& folder,
                      const ModelBuildOptions& options, const ModelPlan* portable) {
  stage_library({plan.name, plan.target, {}}, folder, options.build, [&](const Build& build) {
    ModelBuilder builder(plan, options);
    builder.add_objects(build);
    if (build.emits("cpp")) {
      run_jobs(
          build,
          {{{}, [&] {
              replace_file(
                  build.outputs / (plan.name + ".cpp"),
                  ModelBuilder(portable != nullptr ? *portable : plan, options).portable_source());
            }}});
    }
    replace_file(build.outputs / (plan.name + ".h"), model_header(plan, builder.tag));
    replace_file(build.outputs / (plan.name + ".manifest.json"),
                 model_manifest_text(plan, options, builder.weights().header.checksum));
    if (!options.embed)
      replace_file(build.outputs / (plan.name + ".weights"), builder.weights().bytes);
  });
}

// A larger limit gets another plan, which may need more again, so each figure is tried.
std::int64_t limit_that_does(const TilePlan& tiles, std::int64_t limit, ModelBuildOptions options) {
  options.build.emit.clear();
  options.embed = false;
  const TemporaryFolder trial;
  while (true) {
    try {
      write_as_planned(tiles.with_limit(limit), trial.path(), options, nullptr);
      return limit;
    } catch (const WorkspaceRefusal& refusal) {
      limit = refusal.least;
    }
  }
}

void check_weights_fit(const ModelPlan& plan, bool is_packed) {
  std::string remedy = fmt::format("compile with --no-embed to keep them in {}.weights", plan.name);
  if (WeightsFile::size_of(plan, false) <= kMostEmbeddedBytes)
    remedy += ", or with --pack load to embed them unpacked";
  check_embedded_size(WeightsFile::size_of(plan, is_packed), remedy);
}

}  // namespace

void write_model_library(const ModelPlan& plan, const fs::path& folder,
                         const ModelBuildOptions& options, const ModelPlan* portable) {
  if (options.embed) check_weights_fit(plan, options.pack_at_build);
  try {
    write_as_planned(plan, folder, options, portable);
  } catch (const WorkspaceRefusal& refusal) {
    throw WorkspaceRefusal(refusal.cause, limit_that_does(*plan.tiles, refusal.least, options));
  }
}

}  // namespace convc
