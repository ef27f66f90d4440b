#include "compiler/codegen/cpu/cpu_backend.h"

#include <fmt/format.h>

#include <regex>

#include "compiler/codegen/cpu/objects.h"
#include "compiler/codegen/cpu/wide_offsets.h"
#include "compiler/codegen/pipelines.h"
#include "compiler/codegen/runtime_sources.h"
#include "compiler/codegen/wrapper.h"
#include "core/support/files.h"
#include "runtime/src/cpu_features.h"
#include "schedules/lowering.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

// Halide's VNNI target permits more than VNNI; see x86_avx512_vnni().
std::uint32_t further_features(const std::string& assembly) {
  static const std::regex ice_lake(
      "vperm(i2|t2)?b|vpmultishiftqb|vpsh[lr]dv?[wdq]|vp(compress|expand)[bw]|vpmadd52.*|"
      "vpopcnt.|vpshufbitqmb|v?gf2p8.*");
  static const std::regex sse4a("extrq|insertq|movnts[sd]");
  std::set<std::string> mnemonics;
  std::istringstream lines(assembly);
  for (std::string word, rest; lines >> word; std::getline(lines, rest)) mnemonics.insert(word);
  std::uint32_t features = 0;
  for (const std::string& mnemonic : mnemonics) {
    if (std::regex_match(mnemonic, ice_lake)) features |= CONVC_RT_ICE_LAKE;
    if (std::regex_match(mnemonic, sse4a)) features |= CONVC_RT_SSE4A;
  }
  return features;
}

BuiltPlan build_plan(const Build& build, const Problem& problem, const Plan& plan,
                     std::size_t index, const std::string& stem, const std::string& tag) {
  const std::string name = fmt::format("{}.{}", problem.name, plan.schedule);
  write_object(build, fmt::format("{}_{}_pack", stem, index),
               lower_pack(problem, plan, pack_symbol(problem, index, tag)));

  const RunPipeline run =
      lower_run(problem, plan, run_symbol(problem, index, tag), build.options.assertions);
  BuiltPlan built{run.scratch.shared, run.scratch.task,
                  find_schedule(plan.schedule).platform().cpu_features, run.program};
  if (build.emits("opencl")) replace_file(build.outputs / (name + ".cl"), run.program.source);
  const std::string assembly =
      write_object(build, fmt::format("{}_{}_run", stem, index), run.module, name);
  if (run.program.needs_fallback()) {
    const RunPipeline fallback =
        lower_run(problem, plan, run_symbol(problem, index, tag + "_fallback"),
                  build.options.assertions, true);
    built.fallback = fallback.program;
    write_object(build, fmt::format("{}_{}_fallback", stem, index), fallback.module);
  }
  if ((built.cpu_features & CONVC_RT_VNNI) != 0) built.cpu_features |= further_features(assembly);
  return built;
}

void build_kernel(const Build& build, const PlannedKernel& kernel, const std::string& stem) {
  const Problem& problem = kernel.kernel.problem;
  const Backend& backend = backend_of(build.library.target);
  const std::string tag = private_tag(kernel);
  std::vector<BuiltPlan> built;
  for (std::size_t i = 0; i < kernel.plans.size(); ++i) {
    built.push_back(build_plan(build, problem, kernel.plans[i], i, stem, tag));
  }
  build.compile(stem + ".c", backend.wrapper_preamble() + wrapper_source(kernel, built));
  if (!kernel.kernel.constants) return;
  backend.embed(build, stem + "_weights", embedded_symbol(problem, tag),
                pack_on_host(problem, kernel.plans, *kernel.kernel.constants));
}

}  // namespace

HalfCodec CpuBackend::half_codec(const Platform& platform) const {
  return platform.converts_half ? HalfCodec::instructions() : HalfCodec::integer_arithmetic();
}

void CpuBackend::finish(const std::string& /*kernel*/, Lowering& lowering,
                        RunResources& resources) const {
  if (lowering.pixel_stride.defined()) lowering.passes.emplace_back(widen_offsets);
  lowering.passes.emplace_back([&](const Halide::Internal::Stmt& body) {
    return place_in_workspace(body, resources.scratch);
  });
}

void CpuBackend::finish(const std::string& /*kernel*/, OpLowering& lowering,
                        RunResources& resources) const {
  lowering.passes.emplace_back([&](const Halide::Internal::Stmt& body) {
    return place_in_workspace(body, resources.scratch);
  });
}

std::string CpuBackend::wrapper_preamble() const {
  return runtime_declarations();
}

std::string CpuBackend::object_of(const Build& build, const std::string& name,
                                  const Halide::Module& module) const {
  return machine_code_of(build, name, module).object;
}

void CpuBackend::embed(const Build& build, const std::string& stem, const std::string& symbol,
                       std::string_view bytes) const {
  write_data_object(build, stem, symbol, bytes);
}

MachineCode machine_code_of(const Build& build, const std::string& name,
                            const Halide::Module& module) {
  const TemporaryFolder folder;
  const std::string assembly = write_object(
      {build.library, build.options, folder.path(), build.outputs}, "kernel", module, name);
  const bool has_vnni = module.target().has_feature(Halide::Target::AVX512_Zen4);
  return {read_file(folder.path() / "kernel.o"), has_vnni ? further_features(assembly) : 0};
}

std::vector<Job> native_jobs(const Build& build) {
  std::vector<Job> jobs;
  for (const PlannedKernel& kernel : build.library.kernels) {
    jobs.push_back(
        {kernel.kernel.problem.name, [&build, &kernel, stem = fmt::format("k{}", jobs.size())] {
           build_kernel(build, kernel, stem);
         }});
  }
  jobs.push_back({{}, [&] {
                    build.compile("runtime.c", runtime_declarations() + cpu_runtime_definitions());
                  }});
  return jobs;
}

}  // namespace convc
