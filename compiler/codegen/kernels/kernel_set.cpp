#include "compiler/codegen/kernels/kernel_set.h"

#include <fmt/format.h>

#include "compiler/codegen/backends.h"
#include "compiler/codegen/kernels/kernel_cache.h"
#include "compiler/codegen/kernels/kernel_pipeline.h"
#include "compiler/codegen/weights/packed_layout.h"
#include "core/support/files.h"

namespace convc {
namespace {

std::string placeholder_for(const std::string& key) {
  return fmt::format("convc_{:016x}", stable_hash(key));
}

// The fields of a LinkedKernel, each as a C string, and then its object.
std::string generated(const Build& build, const KernelSpec& spec, const std::string& label) {
  const std::string placeholder = placeholder_for(spec.key());
  const LoweredKernel lowered = lower_kernel(spec, placeholder);
  const OpenclProgram& program = lowered.program;
  Halide::Module module = lowered.module;
  std::string fallback_program;
  if (program.needs_fallback()) {
    const LoweredKernel fallback = lower_kernel(spec, placeholder + "_fallback", true);
    module = Halide::link_modules(placeholder, {module, fallback.module});
    fallback_program = fallback.program.initializer();
  }
  if (build.emits("opencl") && !program.source.empty())
    replace_file(build.outputs / (label + ".cl"), program.source);
  const MachineCode code =
      backend_of(build.target)
          .compile(build, find_schedule(spec.schedule).platform(), module, label);
  return fmt::format("{1}{0}{2}{0}{3}{0}{4}{0}{5}{0}{6}", '\0', code.symbol, lowered.scratch.shared,
                     lowered.scratch.task, program.stages.empty() ? "" : program.initializer(),
                     fallback_program, code.object);
}

LinkedKernel take_fields(std::string_view& bytes) {
  const auto next = [&] {
    std::string field(bytes.substr(0, bytes.find('\0')));
    bytes.remove_prefix(field.size() + 1);
    return field;
  };
  return {next(), std::stoul(next()), std::stoul(next()), next(), next()};
}

}  // namespace

KernelSpec KernelSet::as_built(KernelSpec spec) const {
  if (auto* layer = std::get_if<LayerSpec>(&spec.work)) layer->has_assertions = has_assertions_;
  return spec;
}

void KernelSet::add(const ModelPlan& plan, bool packs) {
  const auto add = [&](const KernelSpec& given, int step, const char* role) {
    const KernelSpec spec = as_built(given);
    std::string label = fmt::format("{}.step{}{}.{}", plan.name, step, role, spec.schedule);
    if (plan.takes_strides) label = *role == '\0' ? plan.name + "." + spec.schedule : "";
    entries_.try_emplace(
        spec.key(), Entry{spec, plan.steps[step].node.origins.front(), label, entries_.size()});
  };
  for (std::size_t variant = 0; variant < plan.variants.size(); ++variant) {
    for (const StepGroup& group : plan.groups) {
      for (int i = group.first; i < group.end; ++i) {
        const ModelStep& step = plan.steps[i];
        if (step.has_kernel()) add(step_kernel(plan, step, variant, group.is_banded()).spec, i, "");
        if (step.layer() != nullptr && (step.raw_weights || packs))
          add(pack_kernel(plan, step, variant), i, ".pack");
      }
    }
  }
}

void KernelSet::generate(const Build& build, std::vector<Job> others) {
  const KernelCache cache(backend_of(build.target).kernel_compiler(build));
  const bool is_shown = build.emits("asm") || build.emits("stmt_html") || build.emits("opencl");
  const auto file_of = [&](const Entry& entry) {
    return build.work / fmt::format("k{}", entry.number);
  };
  std::vector<Job> jobs;
  for (const auto& keyed : entries_) {
    const std::string key = build.triple + " " + keyed.first;
    const Entry& entry = keyed.second;
    if (const auto found = is_shown ? std::nullopt : cache.find(key)) {
      replace_file(file_of(entry), *found);
      continue;
    }
    jobs.push_back({entry.node, [&, key] {
                      const std::string bytes = generated(build, entry.spec, entry.label);
                      cache.store(key, bytes);
                      replace_file(file_of(entry), bytes);
                    }});
  }
  const bool adds_entries = !jobs.empty();
  jobs.insert(jobs.end(), others.begin(), others.end());
  build.run(jobs);
  if (adds_entries) cache.trim();
  for (auto& [key, entry] : entries_) {
    const std::string bytes = read_file(file_of(entry));
    std::string_view rest = bytes;
    entry.linked = take_fields(rest);
    replace_file(file_of(entry).concat(".o"), rest);
  }
}

std::string KernelSet::portable_source(const std::string& name, const std::string& owner) {
  std::vector<Halide::Module> modules;
  for (auto& [key, entry] : entries_) {
    const std::string symbol = placeholder_for(key) + "_" + owner;
    const LoweredKernel lowered = lower_kernel(entry.spec, symbol);
    entry.linked = {symbol, lowered.scratch.shared, lowered.scratch.task};
    modules.push_back(lowered.module);
  }
  return cpp_source(name, modules);
}

const LinkedKernel& KernelSet::at(const KernelSpec& spec) const {
  return entries_.at(as_built(spec).key()).linked;
}

}  // namespace convc
