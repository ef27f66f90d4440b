// What `run`, `verify` and `bench` do with a whole model.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "compiler/plan/targets.h"
#include "core/reference/interpreter.h"
#include "core/support/error.h"
#include "frontends/operators/model/refusal.h"
#include "tools/analysis/model_report.h"
#include "tools/cli/model/model.h"
#include "tools/harness/report_program.h"
#include "tools/harness/runner/digest.h"
#include "tools/harness/verification.h"

namespace convc {
namespace {

constexpr double kModelSeconds = 2;
// The reference does about two billion a second.
constexpr double kMostOperationsCheckedByBench = 1e10;

// The file of each output, or empty for one that is not wanted.
std::vector<std::string> files_by_output(const ir::Graph& graph,
                                         const std::vector<std::string>& values) {
  std::vector<std::string> files(graph.outputs.size());
  std::vector<std::string> names;
  for (const ir::Port& port : graph.outputs) names.push_back(port.name);
  for (const std::string& value : values) {
    std::size_t chosen = 0;
    std::size_t skipped = 0;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (value.rfind(names[i] + "=", 0) == 0 && names[i].size() >= skipped)
        std::tie(chosen, skipped) = std::pair(i, names[i].size() + 1);
    }
    const bool seems_named = value.find('=') < value.find('/');
    if (skipped == value.size() || (skipped == 0 && (names.size() > 1 || seems_named))) {
      throw InputError(
          fmt::format("--output {}: expected NAME=FILE, for one of the outputs {}", value, names));
    }
    if (!files[chosen].empty() ||
        std::count(files.begin(), files.end(), value.substr(skipped)) > 0) {
      throw InputError(fmt::format("--output {}: that output or that file is given twice", value));
    }
    files[chosen] = value.substr(skipped);
    check_array_file(files[chosen]);
  }
  return files;
}

// A formula takes it about a hundred times as long as a convolution's operation, but a picture's
// has hundreds of parts.
double work_per_element(const ir::Node& node) {
  const ir::Formulas parts = ir::parts_of(ir::formulas_of(node));
  const auto is_word = [](ir::Formula part) { return part.is(ir::Operation::LoadWord); };
  return std::any_of(parts.begin(), parts.end(), is_word) ? 30.0 * parts.size() : 100;
}

double reference_work(const ir::Graph& graph) {
  double work = 0;
  const std::vector<ir::Stretch> stretches = stretches_of(graph);
  for (const ir::Node& node : graph.nodes) {
    const bool is_layer = node.as<ir::Convolution>() != nullptr;
    work += stretches[&node - graph.nodes.data()].trips *
            ((is_layer ? 1 : work_per_element(node)) * operations_of(graph, node) +
             (is_layer ? 100.0 * static_cast<double>(graph.typical_count(node.output)) : 0));
  }
  return work;
}

Conditions conditions_of(const Request& request) {
  Conditions conditions;
  conditions.threads = request.execution.threads;
  conditions.seed = request.seed;
  return conditions;
}

// In tiles or chunks, where the request has those.
Outcome run_once(const Request& request, const ModelPlan& plan, const std::vector<Array>& inputs) {
  Conditions conditions = conditions_of(request);
  conditions.chunk = request.chunk;
  return BuiltLibrary(plan, request.execution, request.build_options())
      .runner()
      .run(plan, inputs, conditions);
}

void print_verdict(const ModelPlan& plan, const Verdict& verdict) {
  constexpr const char* kRow = "{:>4}  {:<44}  {:<24}  {:>8}  {:>8}  {:>8}  {:>8}  {}\n";
  const auto print_row = [&](const std::string& number, const std::string& name,
                             const std::string& method, const ErrorCheck& check,
                             const std::optional<Drift>& drift = {}) {
    const auto error_text = [](double error) {
      return error == 0 ? "0" : fmt::format("{:.1e}", error);
    };
    std::string result = check.passed() ? "ok" : "FAILED: it " + check.fault;
    if (check.passed() && std::isinf(check.bound.l2))
      result = verdict.has_chosen_otherwise ? "no bound, since rounding changed a choice"
                                            : "no bound, since floats are quantized";
    if (check.compared == 0) result = "nothing computed";
    if (drift && !drift->fits)
      result = drift->largest > 1 ? "too large for F16" : "too small for F16";
    fmt::print(kRow, number, name, method, error_text(check.error.l2),
               fmt::format("{:.1f}%", 100 * check.share), drift ? error_text(drift->error) : "",
               drift ? fmt::format("{:.3g}", drift->largest) : "", result);
  };
  fmt::print(kRow, "step", "nodes", "method", "L2 error", "of bound", "so far", "largest",
             "result");
  for (std::size_t i = 0; i < verdict.steps.size(); ++i) {
    print_row(std::to_string(i), step_label(plan.steps[i]),
              step_method(plan.steps[i], verdict.outcome.variant), verdict.steps[i],
              verdict.drifts[i]);
  }
  for (std::size_t i = 0; i < verdict.outputs.size(); ++i) {
    print_row("", fmt::format("output {:?}", plan.graph.outputs[i].name), "from end to end",
              verdict.outputs[i]);
  }
}

// Of the first output that is outside its bound; empty if there is none.
std::string output_fault(const ModelPlan& plan, const Outcome& outcome, const Verdict& verdict) {
  for (std::size_t i = 0; i < outcome.outputs.size(); ++i) {
    const ErrorCheck check = check_output(outcome.outputs[i], verdict.expected[i],
                                          output_bound(plan, outcome.variant, i));
    if (!check.passed())
      return fmt::format("output {:?} {}", plan.graph.outputs[i].name, check.fault);
  }
  return {};
}

// Flags that were tried, and brought an F16 model's outputs within their bounds.
std::string advice(const Request& request, const ModelPlan& failed,
                   const std::vector<Array>& inputs, const Verdict& verdict) {
  const auto passes = [&](const std::vector<std::string>& nodes) {
    fmt::print(stderr, "Trying with {} of the nodes in F32\n", nodes.size());
    Request trial = request;
    trial.manifest.clear();
    trial.kept_in_f32.insert(trial.kept_in_f32.end(), nodes.begin(), nodes.end());
    const Outcome outcome = run_once(trial, plan_model(trial, load_model(trial)), inputs);
    return output_fault(failed, outcome, verdict).empty();
  };
  const Suspects suspects = suspects_for(failed, verdict.drifts);
  if (suspects.misfits.empty() && !verdict.steps_passed()) return {};
  std::string flags;
  for (const std::string& node : nodes_to_keep(suspects, passes))
    flags += " --keep-f32 " + as_argument(node);
  return flags.empty() ? "" : "; it passes with" + flags;
}

// Random data may leave an F16 model's bound where real data does not. Its steps must still be
// right.
void check_timed_outputs(const Request& request, const Runner& runner, const ModelPlan& plan,
                         const ir::Graph& graph, const std::vector<Array>& inputs,
                         const Outcome& outcome) {
  const std::vector<Array> expected = ir::run_graph(graph, inputs, request.seed);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double bound = output_bound(plan, outcome.variant, i);
    const ErrorCheck check = check_output(outcome.outputs[i], expected[i], bound);
    if (check.passed() && std::isfinite(bound)) continue;
    const std::string fault =
        fmt::format("{}: output {:?} {}", request.path, graph.outputs[i].name, check.fault);
    if (bound <= kF32OutputBound && choices_in(graph).empty()) throw RunError(fault);
    const Verdict verdict = run_trial(runner, plan, graph, inputs, conditions_of(request));
    if (bound <= kF32OutputBound && !verdict.fault.empty()) throw RunError(fault);
    if (!verdict.steps_passed()) throw RunError(fmt::format("{}: {}", request.path, verdict.fault));
    if (verdict.fault.empty()) return;
    fmt::print(stderr,
               "convc: warning: {}: on random inputs every step is right, but {}; check real ones "
               "with `convc verify --input`\n",
               request.path, verdict.fault);
    return;
  }
}

void print_digest(const std::vector<Array>& outputs) {
  std::uint64_t digest = EMPTY_DIGEST;
  for (const Array& output : outputs) {
    digest = digest_with_array(digest, output.bytes.data(), output.sizes.data(),
                               static_cast<int>(output.sizes.size()), size_of(output.dtype),
                               is_floating(output.dtype) ? 1 : 0);
  }
  fmt::print("Digest of the outputs: {:016x}\n", digest);
}

std::vector<Array> checked_in_parts(const Request& request, const ModelPlan& plan,
                                    const std::vector<Array>& inputs, const Verdict& verdict) {
  const Outcome outcome = run_once(request, plan, inputs);
  const char* const parts = plan.tiles ? "tiles" : "chunks";
  if (const std::string fault = output_fault(plan, outcome, verdict); !fault.empty()) {
    throw RunError(
        fmt::format("{} failed on {}: in {}, {}", request.path, plan.target.name, parts, fault));
  }
  fmt::print("The outputs also passed in {}, with a workspace of {} bytes\n", parts,
             outcome.workspace_size);
  return outcome.outputs;
}

void write_program(const Request& request, const LoadedModel& loaded, const ModelPlan& plan,
                   const std::vector<Array>& inputs, double seconds) {
  if (request.json || !request.report.empty() || !request.execution.runner.empty())
    throw InputError("--program runs nothing here, so it takes no --json, --report or --runner");
  const auto name_of_step = [](const ModelStep& step, int variant) {
    return fmt::format("{:<28} {}", step_method(step, variant), step_label(step));
  };
  const ReportJob job{
      fmt::format("convc {}: {} for {}", CONVC_VERSION, plan.name, target_label(plan.target)),
      inputs,
      ir::run_graph(loaded.model.graph, inputs, request.seed),
      static_cast<std::uint64_t>(request.seed),
      seconds,
      name_of_step};
  write_report_program(plan, job, request.execution, request.build_options(), request.program);
  fmt::print("{}: copy it to the device and run it there\n", request.program);
}

}  // namespace

void run_model(const Request& request) {
  const LoadedModel loaded = load_model(request);
  const ir::Graph& graph = loaded.model.graph;
  if (request.inputs.empty() && !graph.inputs.empty())
    throw InputError("--input is required; see --help");
  const std::vector<std::string> files = files_by_output(graph, request.outputs);
  const std::vector<Array> outputs =
      request.target == "reference"
          ? ir::run_graph(graph, loaded.inputs, request.seed)
          : run_once(request, plan_model(request, loaded), loaded.inputs).outputs;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (!files[i].empty()) write_npy(files[i], outputs[i]);
  }
}

void verify_model(const Request& request) {
  const LoadedModel loaded = load_model(request);
  const ir::Graph& graph = loaded.model.graph;
  const ModelPlan in_parts = plan_model(request, loaded);
  ModelPlan plan = in_parts;
  plan.tiles.reset();  // the same kernels, whose steps can then be seen whole
  const auto steps = static_cast<int>(plan.steps.size());
  const std::vector<Array> inputs =
      request.inputs.empty() ? random_inputs(graph, request.seed) : loaded.inputs;
  if (!request.program.empty()) return write_program(request, loaded, in_parts, inputs, 0);
  const BuiltLibrary built(plan, request.execution, request.build_options());
  const Verdict verdict =
      run_trial(built.runner(), plan, graph, inputs, conditions_of(request),
                [&](int step) { show_progress_bar("checking steps", step + 1, steps); });
  print_verdict(plan, verdict);
  fmt::print("{}", verdict.outcome.choice.text(plan.name));
  if (!verdict.fault.empty()) {
    throw RunError(fmt::format("{} failed on {}: {}{}", request.path, plan.target.name,
                               verdict.fault, advice(request, plan, inputs, verdict)));
  }
  print_digest(in_parts.tiles || request.chunk > 0
                   ? checked_in_parts(request, in_parts, inputs, verdict)
                   : verdict.outcome.outputs);
  fmt::print("{0} of {0} steps and {1} of {1} outputs passed on {2}\n", steps, graph.outputs.size(),
             plan.target.name);
}

void bench_model(const Request& request) {
  const LoadedModel loaded = load_model(request);
  const ir::Graph& graph = loaded.model.graph;
  const ModelPlan plan = plan_model(request, loaded);
  const std::vector<Array> inputs =
      request.inputs.empty() ? random_inputs(graph, request.seed, true) : loaded.inputs;
  Conditions timed = conditions_of(request);
  timed.placement = Placement::Heap;
  timed.timing_seconds = request.seconds > 0 ? request.seconds : kModelSeconds;
  if (!request.program.empty())
    return write_program(request, loaded, plan, inputs, timed.timing_seconds);
  const BuiltLibrary built(plan, request.execution, request.build_options());
  const Outcome outcome = built.runner().run(plan, inputs, timed);
  if (reference_work(graph) > kMostOperationsCheckedByBench) {
    fmt::print(stderr,
               "The outputs were not checked, since that would take long. `convc verify` does.\n");
  } else {
    check_timed_outputs(request, built.runner(), plan, graph, inputs, outcome);
  }
  ModelReport{plan, &outcome, timed.threads, built.runner().is_emulated()}.print(request.json,
                                                                                 request.report);
}

}  // namespace convc
