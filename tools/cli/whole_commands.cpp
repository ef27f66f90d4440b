#include "tools/cli/whole_commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/reference/interpreter.h"
#include "core/support/error.h"
#include "tools/analysis/model_report.h"
#include "tools/harness/model_verification.h"

namespace convc {
namespace {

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
  }
  return files;
}

double operations_of(const ir::Graph& graph) {
  double operations = 0;
  for (const ir::Node& node : graph.nodes) {
    const auto* layer = node.as<ir::Convolution>();
    const auto* reduce = node.as<ir::Reduce>();
    const std::int64_t terms =
        reduce != nullptr ? ir::element_count(reduce->extents).at(graph.typical) : 1;
    operations += 100.0 * static_cast<double>(graph.typical_count(node.output) * terms) +
                  (layer != nullptr ? layer->problem.operations() : 0);
  }
  return operations;
}

void print_verdict(const ModelPlan& plan, const ModelVerdict& verdict) {
  constexpr const char* kRow = "{:>4}  {:<44}  {:<24}  {:>8}  {:>8}  {:>8}  {:>8}  {}\n";
  const auto print_row = [&](const std::string& number, const std::string& name,
                             const std::string& method, const ErrorCheck& check,
                             const std::optional<Drift>& drift = {}) {
    const auto error_text = [](double error) {
      return error == 0 ? "0" : fmt::format("{:.1e}", error);
    };
    std::string result = check.passed() ? "ok" : "FAILED: it " + check.fault;
    if (check.passed() && !check.is_bounded) result = "no bound, since floats are quantized";
    if (drift && !drift->fits)
      result = drift->largest > 1 ? "too large for F16" : "too small for F16";
    fmt::print(kRow, number, name, method, error_text(check.error),
               fmt::format("{:.1f}%", 100 * check.share), drift ? error_text(drift->error) : "",
               drift ? fmt::format("{:.3g}", drift->largest) : "", result);
  };
  fmt::print(kRow, "step", "nodes", "method", "L2 error", "of bound", "so far", "largest",
             "result");
  for (std::size_t i = 0; i < verdict.steps.size(); ++i) {
    print_row(std::to_string(i), step_label(plan.steps[i]),
              step_method(plan.steps[i], verdict.variant), verdict.steps[i], verdict.drifts[i]);
  }
  for (std::size_t i = 0; i < verdict.outputs.size(); ++i) {
    print_row("", fmt::format("output {:?}", plan.graph.outputs[i].name), "from end to end",
              verdict.outputs[i]);
  }
}

// Flags that were tried, and brought an F16 model's outputs within their bounds.
std::string advice(const SpecOptions& spec, const Execution& execution,
                   const std::vector<std::string>& input_files, const ModelPlan& failed,
                   const std::vector<Array>& inputs, const ModelVerdict& verdict) {
  const auto passes = [&](const std::vector<std::string>& nodes) {
    fmt::print(stderr, "Trying with {} of the nodes in F32\n", nodes.size());
    SpecOptions trial = spec;
    trial.manifest.clear();
    trial.whole.kept_in_f32.insert(trial.whole.kept_in_f32.end(), nodes.begin(), nodes.end());
    const ModelPlan plan = plan_whole(trial, load_whole(trial, input_files), 0, execution.threads);
    const ModelOutcome outcome =
        BuiltModel(plan, execution, whole_build_options(trial)).run(inputs, {});
    for (std::size_t i = 0; i < outcome.outputs.size(); ++i) {
      const double bound = output_bound(failed, outcome.variant, i);
      if (!check_output(outcome.outputs[i], verdict.expected[i], bound).passed()) return false;
    }
    return true;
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
void check_timed_outputs(const SpecOptions& spec, const BuiltModel& built, const ir::Graph& graph,
                         const std::vector<Array>& inputs, const ModelOutcome& outcome) {
  const std::vector<Array> expected = ir::evaluate(graph, inputs);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double bound = output_bound(built.plan(), outcome.variant, i);
    const ErrorCheck check = check_output(outcome.outputs[i], expected[i], bound);
    if (check.passed() && check.is_bounded) continue;
    const std::string fault =
        fmt::format("{}: output {:?} {}", spec.path, graph.outputs[i].name, check.fault);
    if (bound <= kF32OutputBound) throw RunError(fault);
    const ModelVerdict verdict = verify_model(built, graph, inputs);
    if (!verdict.steps_passed()) throw RunError(fmt::format("{}: {}", spec.path, verdict.fault));
    if (verdict.fault.empty()) return;
    fmt::print(stderr,
               "convc: warning: {}: on random inputs every step is right, but {}; check real ones "
               "with `convc verify --whole --input`\n",
               spec.path, verdict.fault);
    return;
  }
}

void check_in_parts(const SpecOptions& spec, const Execution& execution, const ModelPlan& plan,
                    const std::vector<Array>& inputs, const ModelVerdict& verdict) {
  const ModelOutcome outcome =
      BuiltModel(plan, execution, whole_build_options(spec))
          .run(inputs, {Placement::GuardAfter, execution.threads, false, 0, spec.whole.chunk});
  for (std::size_t i = 0; i < outcome.outputs.size(); ++i) {
    const ErrorCheck check = check_output(outcome.outputs[i], verdict.expected[i],
                                          output_bound(plan, outcome.variant, i));
    if (check.passed()) continue;
    throw RunError(fmt::format("{} failed on {}: in {}, output {:?} {}", spec.path,
                               plan.target.name, plan.tiles ? "tiles" : "chunks",
                               plan.graph.outputs[i].name, check.fault));
  }
  fmt::print("The outputs also passed in {}, with a workspace of {} bytes\n",
             plan.tiles ? "tiles" : "chunks", outcome.workspace_size);
}

void print_report(const ModelReport& report, bool as_json, const std::string& page) {
  fmt::print("{}", as_json ? report.json() : report.text());
  if (!page.empty()) replace_file(page, report.html());
}

}  // namespace

void run_whole(const SpecOptions& spec, const Execution& execution,
               const std::vector<std::string>& input_files,
               const std::vector<std::string>& output_files) {
  const ModelBuildOptions build = whole_build_options(spec);
  const LoadedModel loaded = load_whole(spec, input_files);
  const ir::Graph& graph = loaded.model.graph;
  if (input_files.empty() && !graph.inputs.empty())
    throw InputError("--input is required; see --help");
  const std::vector<std::string> files = files_by_output(graph, output_files);
  std::vector<Array> outputs;
  if (spec.target == "reference") {
    outputs = ir::evaluate(graph, loaded.inputs);
  } else {
    const ModelPlan plan = plan_whole(spec, loaded, 0, execution.threads);
    outputs = BuiltModel(plan, execution, build)
                  .run(loaded.inputs,
                       {Placement::GuardAfter, execution.threads, false, 0, spec.whole.chunk})
                  .outputs;
  }
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (!files[i].empty()) write_npy(files[i], outputs[i]);
  }
}

void verify_whole(const SpecOptions& spec, const Execution& execution,
                  const std::vector<std::string>& input_files, int seed) {
  const LoadedModel loaded = load_whole(spec, input_files);
  const ir::Graph& graph = loaded.model.graph;
  const ModelPlan in_parts = plan_whole(spec, loaded, 0, execution.threads);
  ModelPlan plan = in_parts;
  plan.tiles.reset();  // the same kernels, whose steps can then be seen whole
  const BuiltModel built(plan, execution, whole_build_options(spec));
  const auto steps = static_cast<int>(plan.steps.size());
  const std::vector<Array> inputs =
      input_files.empty() ? random_inputs(graph, graph.typical, seed) : loaded.inputs;
  const ModelVerdict verdict =
      verify_model(built, graph, inputs, {Placement::GuardAfter, execution.threads},
                   [&](int step) { show_progress_bar("checking steps", step + 1, steps); });
  print_verdict(plan, verdict);
  fmt::print("{}", verdict.choice.text(plan.name));
  if (!verdict.fault.empty()) {
    throw RunError(fmt::format("{} failed on {}: {}{}", spec.path, plan.target.name, verdict.fault,
                               advice(spec, execution, input_files, plan, inputs, verdict)));
  }
  if (in_parts.tiles || spec.whole.chunk > 0)
    check_in_parts(spec, execution, in_parts, inputs, verdict);
  fmt::print("{0} of {0} steps and {1} of {1} outputs passed on {2}\n", steps, graph.outputs.size(),
             plan.target.name);
}

void bench_whole(const SpecOptions& spec, const Execution& execution, double seconds, bool as_json,
                 const std::string& page) {
  const LoadedModel loaded = load_whole(spec);
  const ir::Graph& graph = loaded.model.graph;
  const ModelPlan plan = plan_whole(spec, loaded, 0, execution.threads);
  const BuiltModel built(plan, execution, whole_build_options(spec));
  const std::vector<Array> inputs = random_inputs(graph, graph.typical, 1);
  const ModelOutcome outcome =
      built.run(inputs, {Placement::Heap, execution.threads, false, seconds});
  if (operations_of(graph) > kMostOperationsCheckedByBench) {
    fmt::print(
        stderr,
        "The outputs were not checked, since that would take long. `convc verify --whole` does.\n");
  } else {
    check_timed_outputs(spec, built, graph, inputs, outcome);
  }
  print_report({plan, &outcome, execution.threads, built.is_emulated()}, as_json, page);
}

void explain_whole(const SpecOptions& spec, int threads, bool as_json, const std::string& page) {
  const ModelPlan plan = plan_whole(spec, load_whole(spec), threads);
  print_report({plan, nullptr, 1, false, true}, as_json, page);
}

}  // namespace convc
