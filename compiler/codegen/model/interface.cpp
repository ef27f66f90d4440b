#include "compiler/codegen/model/interface.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/codegen/c_text.h"
#include "compiler/codegen/public_names.h"
#include "compiler/codegen/runtime_sources.h"

namespace convc {
namespace {

using fmt::arg;

constexpr const char* kFunctions = R"(
static const convc_rt_model* tables_of_model(void);
{backend}{runs}
CONVC_RT_EXPORT convc_status {m}_prepare(void* memory, size_t size) {{
  return {m}_prepare_from(tables_of_model()->embedded, 0, memory, size);
}}
CONVC_RT_EXPORT convc_status {m}_run(const convc_context* context, const void* prepared, const convc_array* inputs, convc_array* outputs) {{
  return observe_model(context, prepared, inputs, outputs, NULL);
}}

static const convc_model description_of_model = {{
  "{name}", {input_count}, {output_count}, {inputs}, {outputs},
  {m}_prepared_size, {m}_prepare, {m}_prepare_from, {m}_output_shapes, {m}_workspace_size, {m}_run,
  {step_count}, observe_model, variant_of_model, {prepare_opencl}, {stream}}};
CONVC_RT_EXPORT const convc_model* {m}_model(void) {{ return &description_of_model; }}

static const convc_rt_model* tables_of_model(void) {{
  static const convc_rt_model tables = {{&description_of_model, {tables}}};
  return &tables;
}}
)";

constexpr const char* kCpuFunctions = R"(
CONVC_RT_EXPORT size_t {m}_prepared_size(void) {{ return convc_rt_prepared_size(tables_of_model()); }}
CONVC_RT_EXPORT convc_status {m}_prepare_from(const void* weights, size_t weights_size, void* memory, size_t size) {{
  return convc_rt_prepare_model(tables_of_model(), weights, weights_size, memory, size);
}}
static inline size_t tile_workspace_size(const convc_dims* inputs, int threads) {{
  int64_t computed[{slots}];
  return convc_rt_model_workspace_size(tables_of_model(), computed, inputs, threads);
}}
static inline convc_status run_tile(const convc_context* context, const void* prepared,
    const convc_array* inputs, convc_array* outputs, const convc_observer* observer) {{
  int64_t computed[{slots}];
  return convc_rt_run_model(tables_of_model(), computed, context, prepared, inputs, outputs, observer);
}}
static inline size_t tile_memory(const convc_dims* inputs, int threads) {{ return tile_workspace_size(inputs, threads); }}
static int variant_of_model(void) {{ return convc_rt_variant_index(tables_of_model()); }}
)";

// All that a run needs is on the device, so the host's memory is only a token.
constexpr const char* kOpenclFunctions = R"(
static convc_rt_model_code code_of_model = {{{step_codes}, NULL, 0}};
CONVC_RT_EXPORT convc_status {m}_prepare_opencl(const convc_opencl_options* options, const void* weights,
    size_t weights_size, convc_opencl_model** prepared) {{
  return convc_rt_prepare_device_model(tables_of_model(), &code_of_model, options, weights, weights_size, prepared);
}}
CONVC_RT_EXPORT size_t {m}_prepared_size(void) {{ return CONVC_RT_ALIGNMENT; }}
CONVC_RT_EXPORT convc_status {m}_prepare_from(const void* weights, size_t weights_size, void* memory, size_t size) {{
  return convc_rt_prepare_for_host(tables_of_model(), &code_of_model, weights, weights_size, memory, size);
}}
static inline size_t tile_workspace_size(const convc_dims* inputs, int threads) {{
  int64_t computed[{slots}];
  (void)threads;
  return convc_rt_compute_sizes(tables_of_model(), computed, inputs, sizeof *inputs) ? 0 : CONVC_RT_ALIGNMENT;
}}
static inline convc_status run_tile(const convc_context* context, const void* prepared,
    const convc_array* inputs, convc_array* outputs, const convc_observer* observer) {{
  (void)context;
  return convc_rt_run_for_host(tables_of_model(), &code_of_model, prepared, inputs, outputs, observer);
}}
static inline size_t tile_memory(const convc_dims* inputs, int threads) {{
  int64_t computed[{slots}];
  const convc_rt_pass pass = {{tables_of_model(), NULL, computed, threads, NULL, NULL, NULL, NULL, NULL}};
  if (convc_rt_compute_sizes(pass.model, computed, inputs, sizeof *inputs)) return 0;
  return CONVC_RT_ALIGNMENT + (size_t)convc_rt_value(&pass, pass.model->arena_size);
}}
static int variant_of_model(void) {{ return convc_rt_device_variant_index(tables_of_model(), &code_of_model); }}
)";

// A model runs in one piece, in tiles, or as a stream.
constexpr const char* kWholeRuns = R"(
CONVC_RT_EXPORT convc_status {m}_output_shapes(const convc_dims* inputs, convc_dims* outputs) {{
  int64_t computed[{slots}];
  return convc_rt_output_shapes(tables_of_model(), computed, inputs, outputs);
}}
CONVC_RT_EXPORT size_t {m}_workspace_size(const convc_dims* inputs, int threads) {{ return tile_workspace_size(inputs, threads); }}
static convc_status observe_model(const convc_context* context, const void* prepared,
    const convc_array* inputs, convc_array* outputs, const convc_observer* observer) {{
  return run_tile(context, prepared, inputs, outputs, observer);
}}
)";

constexpr const char* kTiledRuns = R"({parts}
CONVC_RT_EXPORT convc_status {m}_output_shapes(const convc_dims* inputs, convc_dims* outputs) {{
  int64_t computed[{slots}];
  const convc_rt_model model = convc_rt_uncut_model(tables_of_model(), &tiling_of_model);
  return convc_rt_output_shapes(&model, computed, inputs, outputs);
}}
CONVC_RT_EXPORT size_t {m}_workspace_size(const convc_dims* inputs, int threads) {{
  int64_t computed[{slots}];
  const convc_rt_model model = convc_rt_uncut_model(tables_of_model(), &tiling_of_model);
  return convc_rt_tiled_workspace_size(&model, computed, &tiling_of_model, inputs, threads);
}}
static convc_status observe_model(const convc_context* context, const void* prepared,
    const convc_array* inputs, convc_array* outputs, const convc_observer* observer) {{
  int64_t computed[{slots}];
  const convc_rt_model model = convc_rt_uncut_model(tables_of_model(), &tiling_of_model);
  return convc_rt_run_tiles(&model, computed, &tiling_of_model, context, prepared, inputs, outputs, observer);
}}
)";

constexpr const char* kStreamRuns = R"({parts}
static convc_rt_stream_call call_with(int64_t* numbers) {{
  const convc_rt_stream_call call = {{tables_of_model(), &stream_of_model, numbers}};
  return call;
}}
CONVC_RT_EXPORT convc_status {m}_output_shapes(const convc_dims* inputs, convc_dims* outputs) {{
  int64_t computed[{slots}];
  return convc_rt_output_shapes(tables_of_model(), computed, inputs, outputs);
}}
CONVC_RT_EXPORT size_t {m}_workspace_size(const convc_dims* inputs, int threads) {{
  int64_t numbers[{numbers}];
  (void)threads;
  return convc_rt_stream_workspace_size(call_with(numbers), inputs);
}}
static convc_status observe_model(const convc_context* context, const void* prepared,
    const convc_array* inputs, convc_array* outputs, const convc_observer* observer) {{
  int64_t numbers[{numbers}];
  return convc_rt_run_stream(call_with(numbers), context, prepared, inputs, outputs, observer);
}}
CONVC_RT_EXPORT size_t {m}_state_size(void) {{ return convc_rt_state_size(&stream_of_model); }}
CONVC_RT_EXPORT convc_status {m}_reset(void* state, size_t size) {{ return convc_rt_reset(call_with(NULL), state, size); }}
CONVC_RT_EXPORT convc_status {m}_next_shapes(const void* state, int64_t steps, convc_dims* outputs) {{
  int64_t numbers[{numbers}];
  return convc_rt_next_shapes(call_with(numbers), state, steps, outputs);
}}
CONVC_RT_EXPORT convc_status {m}_push(const convc_context* context, const void* prepared, void* state,
    const convc_array* inputs, convc_array* outputs) {{
  int64_t numbers[{numbers}];
  return convc_rt_push(call_with(numbers), context, prepared, state, inputs, outputs, 0);
}}
CONVC_RT_EXPORT convc_status {m}_finish(const convc_context* context, const void* prepared, void* state,
    const convc_array* inputs, convc_array* outputs) {{
  int64_t numbers[{numbers}];
  return convc_rt_push(call_with(numbers), context, prepared, state, inputs, outputs, 1);
}}
static const convc_stream stream_functions = {{{m}_state_size, {m}_reset, {m}_next_shapes, {m}_push, {m}_finish, {field}, {delay}}};
)";

constexpr const char* kHeader =
    R"(/* Generated by convc for the target {target}. convc/model.h describes these functions.
 *
{ports} */
#ifndef CONVC_LIBRARY_{name}_H
#define CONVC_LIBRARY_{name}_H

#include "convc/session.h"
{includes}
{renames}
#ifdef __cplusplus
extern "C" {{
#endif

{functions}{shorthands}
#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr const char* kShorthands = R"(
static inline convc_status {0}_create(convc_session* session) {{
  return convc_create_session(session, {0}_model());
}}
static inline void {0}_destroy(convc_session* session) {{
  convc_destroy_session(session);
}}
)";

std::string run_functions(const ModelPlan& plan, const ModelTables& tables) {
  const StreamPlan stream = plan.stream.value_or(StreamPlan());
  const char* const unstreamed = plan.tiles ? kTiledRuns : kWholeRuns;
  return fmt::format(
      fmt::runtime(runtime_symbol(plan.stream ? kStreamRuns : unstreamed)),
      arg("m", defining_name(plan.name)), arg("slots", tables.slots), arg("parts", tables.parts),
      arg("numbers", 2 * tables.slots + 4 * stream.lines.size()),
      arg("field", stream.locality.back + stream.locality.ahead + 1), arg("delay", stream.delay));
}

}  // namespace

std::vector<PublicFunction> public_functions(const ModelPlan& plan) {
  const std::string& m = plan.name;
  std::vector<PublicFunction> functions = {
      {"size_t", m + "_prepared_size", "void"},
      {"convc_status", m + "_prepare", "void* memory, size_t size"},
      {"convc_status", m + "_prepare_from",
       "const void* weights, size_t weights_size, void* memory, size_t size"},
      {"convc_status", m + "_output_shapes", "const convc_dims* inputs, convc_dims* outputs"},
      {"size_t", m + "_workspace_size", "const convc_dims* inputs, int threads"},
      {"convc_status", m + "_run",
       "const convc_context* context, const void* prepared, const convc_array* inputs, "
       "convc_array* outputs"},
      {"const convc_model*", m + "_model", "void"}};
  if (plan.target.uses_opencl) {
    functions.push_back(
        {"convc_status", m + "_prepare_opencl",
         "const convc_opencl_options* options, const void* weights, size_t weights_size, "
         "convc_opencl_model** prepared"});
  }
  if (plan.stream) {
    const std::string arrays =
        "const convc_context* context, const void* prepared, void* state, const convc_array* "
        "inputs, convc_array* outputs";
    functions.insert(functions.end(), {{"size_t", m + "_state_size", "void"},
                                       {"convc_status", m + "_reset", "void* state, size_t size"},
                                       {"convc_status", m + "_next_shapes",
                                        "const void* state, int64_t steps, convc_dims* outputs"},
                                       {"convc_status", m + "_push", arrays},
                                       {"convc_status", m + "_finish", arrays}});
  }
  return functions;
}

std::string model_functions(const ModelPlan& plan, const ModelTables& tables,
                            const std::string& tag) {
  const bool on_device = plan.target.uses_opencl;
  const std::string m = defining_name(plan.name);
  const std::string backend =
      fmt::format(fmt::runtime(runtime_symbol(on_device ? kOpenclFunctions : kCpuFunctions)),
                  arg("m", m), arg("slots", tables.slots), arg("step_codes", tables.step_codes));
  const std::vector<PublicFunction> functions = public_functions(plan);
  return defining_renames(functions, tag) +
         fmt::format(fmt::runtime(runtime_symbol(kFunctions)), arg("m", m), arg("name", plan.name),
                     arg("backend", backend), arg("runs", run_functions(plan, tables)),
                     arg("stream", plan.stream ? "&stream_functions" : "NULL"),
                     arg("input_count", plan.graph.inputs.size()),
                     arg("output_count", plan.graph.outputs.size()), arg("inputs", tables.inputs),
                     arg("outputs", tables.outputs), arg("step_count", plan.steps.size()),
                     arg("prepare_opencl", on_device ? m + "_prepare_opencl" : "NULL"),
                     arg("tables", tables.fields)) +
         plain_forwarders(functions, tag);
}

std::string model_header(const ModelPlan& plan, const std::string& tag) {
  std::string ports;
  for (const auto& [role, list] :
       {std::pair{"input ", &plan.graph.inputs}, std::pair{"output", &plan.graph.outputs}}) {
    for (const ir::Port& port : *list) {
      const ir::Value& value = plan.graph.values[port.value];
      std::vector<std::string> sizes;
      for (const ir::Dim& size : value.shape) sizes.push_back(size.constant() ? size.text() : "?");
      ports += fmt::format(" * {} {}  {} {} [{}]\n", role, &port - list->data(),
                           c_string(port.name), name_of(value.type), fmt::join(sizes, ", "));
    }
  }
  // An axis that is not local is left out, since its sentence holds the model's own names.
  for (const std::string& line : locality_lines(plan)) {
    if (line.find('"') == std::string::npos) ports += " * " + line + "\n";
  }
  std::string includes = plan.target.uses_opencl ? "#include \"convc/opencl_model.h\"\n" : "";
  if (plan.stream) includes += "#include \"convc/stream.h\"\n";
  const std::vector<PublicFunction> functions = public_functions(plan);
  const std::string shorthands =
      system_has_constructor(plan.name) ? "" : fmt::format(kShorthands, plan.name);
  return beside_system_header(
      plan.name,
      fmt::format(kHeader, arg("target", plan.target.name), arg("name", plan.name),
                  arg("ports", ports), arg("includes", includes),
                  arg("renames", renames(functions, tag)),
                  arg("functions", declarations_of(functions)), arg("shorthands", shorthands)));
}

}  // namespace convc
