#include "tools/harness/built_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/reference/interpreter.h"
#include "runtime/include/convc/model.h"
#include "tools/harness/runner/model_protocol.h"
#include "tools/harness/runner_program.h"

namespace convc {
namespace {

template <typename T>
void append(std::string& stream, const T* values, std::size_t count = 1) {
  stream.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

Array take_array(std::string_view& stream, DType type) {
  convc_dims dims{};
  take_bytes(stream, &dims, sizeof dims);
  Array array =
      Array::zeros(type, {dims.sizes, dims.sizes + std::clamp(dims.rank, 0, int{CONVC_MAX_RANK})});
  take_bytes(stream, array.bytes.data(), array.bytes.size());
  return array;
}

}  // namespace

BuiltModel::BuiltModel(const ModelPlan& plan, const Execution& execution, ModelBuildOptions build)
    : plan_(plan), options_(execution.runner_options(plan.target)) {
  if (options_.command.empty()) options_.command = default_runner_command(plan.target);
  build.build.cc = options_.cc;
  build.embed = true;
  write_model_library(plan, library_.path(), build);
  std::vector<std::string> sources = {"buffer.c", "model_main.c", "model_pushes.c", "timing.c"};
  std::vector<std::string> flags = {"-O1", "-pthread"};
  if (plan.target.uses_opencl) {
    sources.emplace_back("model_device.c");
    flags.insert(flags.end(), {"-DRUNNER_OPENCL", "-ldl"});
  }
  link_runner(program_.path() / "convc-runner", library_.path() / ("lib" + plan.name + ".a"),
              plan.target, options_, sources,
              fmt::format("#include \"convc/model.h\"\nconst convc_model* {0}_model(void);\n"
                          "const convc_model* (*const convc_runner_model)(void) = {0}_model;\n",
                          plan.name),
              flags);
}

bool BuiltModel::is_emulated() const {
  return is_emulator(options_.command);
}

ModelOutcome BuiltModel::run(const std::vector<Array>& inputs,
                             const ModelConditions& conditions) const {
  const ir::Graph& graph = plan_.graph;
  const ir::Symbols symbols = ir::symbols_for(graph, inputs);
  model_request request{RUNNER_MAGIC,
                        static_cast<int>(conditions.placement),
                        conditions.threads,
                        conditions.wants_steps ? 1 : 0,
                        conditions.chunk,
                        conditions.timing_seconds,
                        {}};
  options_.device.copy(request.device, sizeof request.device - 1);
  std::string requests;
  append(requests, &request);
  for (const Array& input : inputs) {
    convc_dims dims{static_cast<int>(input.sizes.size()), {}};
    std::copy(input.sizes.begin(), input.sizes.end(), dims.sizes);
    append(requests, &dims);
    append(requests, input.bytes.data(), input.bytes.size());
  }

  const std::string replies = ask_runner(program_.path() / "convc-runner", options_, requests);
  std::string_view rest = replies;
  model_reply reply{};
  take_reply_header(rest, &reply, sizeof reply);
  ModelOutcome outcome{{},
                       {},
                       {},
                       static_cast<int>(reply.variant),
                       reply.prepared_size,
                       reply.workspace_size,
                       reply.prepare_seconds,
                       reply.timing.runs,
                       reply.timing.median_seconds,
                       reply.timing.least_seconds,
                       {},
                       reply.launches,
                       reply.device_bytes,
                       {reply.choice.tensor_cores, reply.choice.failure}};
  for (const ir::Port& output : graph.outputs)
    outcome.outputs.push_back(take_array(rest, graph.values[output.value].type));
  for (std::size_t i = 0; conditions.wants_steps && i < plan_.steps.size(); ++i) {
    const ir::Value& result = graph.values[plan_.steps[i].node.output];
    char has_run = 0;
    take_bytes(rest, &has_run, 1);
    outcome.steps.push_back(has_run != 0
                                ? take_array(rest, result.type)
                                : Array::zeros(result.type, ir::sizes_at(result.shape, symbols)));
    std::vector<char>& marks = outcome.is_computed.emplace_back(outcome.steps.back().count());
    if (has_run != 0) take_bytes(rest, marks.data(), marks.size());
  }
  if (conditions.timing_seconds == 0) return outcome;
  outcome.step_seconds.resize(plan_.steps.size());
  take_bytes(rest, outcome.step_seconds.data(), outcome.step_seconds.size() * sizeof(double));
  for (const StepGroup& group : plan_.groups) {
    for (int i = group.first; i < group.end && group.is_banded() && !group.is_streamed; ++i)
      outcome.step_seconds[i] /= conditions.threads;
  }
  return outcome;
}

}  // namespace convc
