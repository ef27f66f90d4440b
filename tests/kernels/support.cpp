#include "tests/kernels/support.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "schedules/cpu/cpu_schedule.h"

namespace convc {
namespace {

Execution on_any_threads() {
  Execution execution;
  execution.threads = 7;
  execution.time_limit_seconds = 3600;
  return execution;
}

// Whether the target only chooses at run time between the code of other targets.
bool is_combined(const Target& target) {
  const auto has = [&](const std::string& schedule) {
    return std::count(target.schedules.begin(), target.schedules.end(), schedule) > 0;
  };
  return std::any_of(all_targets().begin(), all_targets().end(), [&](const Target& other) {
    return other.schedules.size() < target.schedules.size() &&
           std::all_of(other.schedules.begin(), other.schedules.end(), has);
  });
}

// No emulator at hand has AVX-512.
Target avx512_stand_in() {
  static const Target target = [] {
    Target made{"x86-avx512-in-avx2", "", Processor::X86, {}};
    for (Cpu cpu : {x86_avx512_vnni(), x86_avx512()}) {
      cpu.name += "-in-avx2";
      cpu.platform = x86_avx2().platform;
      made.schedules.push_back(cpu.name);
      add_schedule(std::make_unique<CpuSchedule>(cpu));
    }
    return made;
  }();
  return target;
}

}  // namespace

bool runs_on_device(const Target& target) {
  return platform_of(target).code == Code::Opencl;
}

void for_each_target(Which which, const std::function<void(const Target&, int)>& test) {
  int index = 0;
  for (const Target& target : all_targets()) {
    if (is_combined(target) != (which == Which::Combined)) continue;
    if (which == Which::Native && (is_foreign(target) || runs_on_device(target))) continue;
    // Its device code is that of `opencl`, and its host code has a test of its own.
    if (is_foreign(target) && runs_on_device(target)) continue;
    DYNAMIC_SECTION(target.name) {
      if (is_foreign(target) || runs_natively(target)) {
        test(target, index);
      } else {
        REQUIRE(target.name == "x86-avx512");
        WARN("this processor lacks AVX-512, so that target's plans run in AVX2's instructions");
        test(avx512_stand_in(), index);
      }
    }
    ++index;
  }
}

bool is_in_slice(int number) {
  const char* slice = std::getenv("CONVC_TEST_SLICE");
  if (slice == nullptr) return true;
  const Command parts = split_command(slice);
  const unsigned long count = std::stoul(parts.at(1));
  return number % count == std::stoul(parts.at(0)) % count;
}

Library library_of(const Target& target, const std::vector<Problem>& problems) {
  Library library{"tested", target, {}};
  for (Problem problem : problems) {
    problem.name += "_" + std::to_string(library.kernels.size());
    INFO(to_json_text(problem));
    REQUIRE_NOTHROW(library.kernels.push_back({{problem, {}}, choose_plans(problem, target)}));
  }
  return library;
}

BuiltLibrary build(const Library& library) {
  return {library, on_any_threads()};
}

std::string describe(const PlannedKernel& planned, int plan_index) {
  const Plan& plan = planned.plans.at(plan_index);
  return to_json_text(planned.kernel.problem) + "\n" + plan.schedule + ": " +
         to_text(to_settings(plan));
}

bool check_trial(const Runner& runner, const PlannedKernel& planned, const Trial& trial) {
  const Verdict result = run_trial(runner, planned.plans, trial);
  INFO(describe(planned, result.outcome.variant));
  INFO(result.description << ", seed " << trial.seed);
  CHECK(result.fault == "");
  return result.fault.empty();
}

void check_library(const Library& library, bool assertions, const MoreTrials& more) {
  if (library.kernels.empty()) return;  // a slice may have none
  BuildOptions options;
  options.assertions = assertions;
  std::optional<BuiltLibrary> built;
  try {
    built.emplace(library, on_any_threads(), options);
  } catch (const RunError& error) {
    // One kernel that cannot be built must not hide the others.
    const std::vector<PlannedKernel>& all = library.kernels;
    if (all.size() == 1) {
      FAIL_CHECK(describe(all[0], 0) << "\n" << error.what());
      return;
    }
    for (const PlannedKernel& one : all)
      check_library({library.name, library.target, {one}}, assertions);
    FAIL_CHECK("the library was not built: " << error.what());
    return;
  }
  std::size_t kernel = 0;
  for (const PlannedKernel& planned : library.kernels) {
    std::size_t turn = kernel++;
    std::vector<Trial> trials = more ? more(planned.kernel.problem) : std::vector<Trial>();
    for (const Trial& trial : verification_trials(planned.kernel)) trials.push_back(trial);
    for (Trial& trial : trials) {
      trial.conditions.threads = std::array{1, 2, 7}[turn++ % 3];
      if (!check_trial(built->runner(), planned, trial)) break;
    }
  }
}

Problem with_dtype(Problem problem, DType dtype, Precision precision) {
  problem.dtype = problem.weights_dtype = dtype;
  problem.precision = precision;
  if (is_quantized(dtype)) {
    const int middle = lowest_of(dtype) + 128;
    problem.quantization = {0.02F, middle - 31, {0.01F}, {middle + 3}, 0.3F, middle + 11};
  }
  return problem;
}

Operands operands_of(const Problem& problem, const std::vector<double>& input,
                     const std::vector<double>& weights) {
  Operands operands;
  operands.input = array_of(problem.dtype, as_vector(problem.input_sizes()), input);
  operands.constants.weights =
      array_of(problem.weights_dtype, as_vector(problem.weights_sizes()), weights);
  if (problem.bias) {
    operands.constants.bias = Array::zeros(problem.bias_dtype(), {problem.out_channels});
  }
  return operands;
}

LoadedLibrary::LoadedLibrary(const Library& library) {
  write_library(library, folder_.path());
  const std::string shared = folder_.path() / "library.so";
  run_checked({"c++", "-shared", "-o", shared, "-Wl,--whole-archive",
               folder_.path() / ("lib" + library.name + ".a"), "-Wl,--no-whole-archive"});
  void* handle = dlopen(shared.c_str(), RTLD_NOW);
  if (handle == nullptr) throw RunError(dlerror());
  handle_.reset(handle, dlclose);
}

void* LoadedLibrary::symbol(const std::string& name) const {
  void* address = dlsym(handle_.get(), name.c_str());
  if (address == nullptr) throw RunError("the library has no symbol " + name);
  return address;
}

}  // namespace convc
