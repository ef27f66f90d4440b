#include "compiler/codegen/wrapper.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/codegen/backend.h"
#include "compiler/codegen/c_text.h"
#include "compiler/codegen/packed_layout.h"
#include "compiler/codegen/runtime_sources.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

using fmt::arg;

constexpr const char* kPackDeclaration = R"(
int {}(const void*, struct halide_buffer_t*, struct halide_buffer_t*, struct halide_buffer_t*,
    struct halide_buffer_t*, struct halide_buffer_t*);)";
constexpr const char* kRunDeclaration = R"(
int {}(const void*, int32_t, struct halide_buffer_t*, struct halide_buffer_t*, struct halide_buffer_t*,
    struct halide_buffer_t*, struct halide_buffer_t*);
)";

constexpr const char* kWrapper = R"(
#ifdef __cplusplus
extern "C" {{
#else
{declarations}
#endif
{renames}
{embedded_declaration}
static const convc_rt_layer* convc_layer_of_{k}(void);
{opencl}
CONVC_RT_EXPORT size_t {api}_packed_size(void) {{ return (size_t)convc_layer_of_{k}()->header.size; }}
CONVC_RT_EXPORT convc_status {api}_pack(const convc_tensor* weights, const convc_tensor* bias, void* packed, size_t size) {{
  return convc_rt_pack(convc_layer_of_{k}(), weights, bias, packed, size);
}}
CONVC_RT_EXPORT convc_status {api}_check_packed(const void* packed, size_t size) {{
  return convc_rt_check_packed(convc_layer_of_{k}(), packed, size);
}}
CONVC_RT_EXPORT convc_status {api}_output_shape(const convc_shape* input, convc_shape* output) {{
  return convc_rt_output_shape(convc_layer_of_{k}(), input, output);
}}
CONVC_RT_EXPORT size_t {api}_workspace_size(const convc_shape* input, int threads) {{
  (void)input;
  return convc_rt_workspace_size(convc_layer_of_{k}(), threads);
}}
static convc_status convc_any_run_of_{k}(const convc_context* context, const convc_tensor* input,
    const void* packed, const convc_tensor* residual, convc_tensor* output) {{
  return {run}(convc_layer_of_{k}(), {program}context, input, packed, residual, output);
}}
CONVC_RT_EXPORT convc_status {api}_run(const convc_context* context, const convc_tensor* input, const void* packed,
    {residual_parameter}convc_tensor* output) {{
  return convc_any_run_of_{k}(context, input, packed, {residual}, output);
}}
static int convc_plan_index_of_{k}(void) {{ return {plan_index}; }}

static const convc_kernel convc_description_of_{k} = {{
  "{k}", (convc_dtype){dtype}, (convc_dtype){weights_dtype}, (convc_dtype){bias_dtype}, {has_bias:d}, {has_residual:d},
  {{{{{input_shape}}}}}, {{{{{weights_shape}}}}}, {embedded},
  {api}_packed_size, {api}_pack, {api}_check_packed, {api}_output_shape, {api}_workspace_size,
  convc_any_run_of_{k}, convc_plan_index_of_{k}, {prepare}}};
CONVC_RT_EXPORT const convc_kernel* {api}_kernel(void) {{ return &convc_description_of_{k}; }}

static const convc_rt_layer* convc_layer_of_{k}(void) {{
  static const convc_rt_plan plans[] = {{{plans}}};
  static const convc_rt_layer layer = {{
    &convc_description_of_{k}, {{{order}}}, {{{axes}}}, {{{weights_view}}},
    {{"{magic}", {version}, {hash:#x}ULL, {size}}}, {plan_count}, plans}};
  return &layer;
}}
{forwarders}#ifdef __cplusplus
}}
#endif
)";

constexpr const char* kOpenclPart = R"(
static const convc_rt_option convc_options_of_{k}[] = {{{options}}};
static convc_rt_device_code convc_code_of_{k} = {{convc_options_of_{k}, {count}, NULL}};
CONVC_RT_EXPORT convc_status {api}_prepare(const convc_opencl_options* options, const void* packed,
    convc_opencl_kernel** prepared) {{
  return convc_rt_prepare(convc_layer_of_{k}(), &convc_code_of_{k}, options, packed, prepared);
}}
)";

std::string opencl_part(const Problem& problem, const std::vector<BuiltPlan>& built,
                        const std::string& tag) {
  std::vector<std::string> options;
  for (std::size_t i = 0; i < built.size(); ++i) {
    for (const auto& [program, suffix] :
         {std::pair(&built[i].program, ""), std::pair(&built[i].fallback, "_fallback")}) {
      if (program->stages.empty()) continue;
      options.push_back(fmt::format("{{{}, {}, {}}}", program->initializer(), i,
                                    run_symbol(problem, i, tag + suffix)));
    }
  }
  return fmt::format(fmt::runtime(runtime_symbol(kOpenclPart)), arg("k", problem.name),
                     arg("api", defining_name(problem.name)),
                     arg("options", fmt::format("{}", fmt::join(options, ",\n  "))),
                     arg("count", options.size()));
}

// The initializer of a convc_rt_axis.
std::string axis_rule(bool dynamic, std::int64_t multiplier, std::int64_t offset,
                      std::int64_t divisor) {
  return fmt::format("{{{:d}, {}, {}, {}}}", dynamic, multiplier, offset, divisor);
}

std::string spatial_rule(const Problem& problem, const Axis& axis) {
  if (problem.op == Op::ConvTranspose) {
    return axis_rule(axis.dynamic, axis.stride,
                     problem.output_size(axis) - std::int64_t{axis.size} * axis.stride, 1);
  }
  const std::int64_t offset = axis.padding == Padding::Explicit
                                  ? std::int64_t{axis.pad_begin} + axis.pad_end - axis.span()
                                  : -1;
  return axis_rule(axis.dynamic, 1, offset + axis.stride, axis.stride);
}

std::vector<std::string> axis_rules(const Problem& problem) {
  std::vector<std::string> rules = {axis_rule(problem.dynamic_batch, 1, 0, 1),
                                    spatial_rule(problem, problem.height),
                                    spatial_rule(problem, problem.width)};
  rules.insert(problem.layout == Layout::NHWC ? rules.end() : rules.begin() + 1,
               axis_rule(false, 1, problem.out_channels - problem.in_channels, 1));
  return rules;
}

}  // namespace

std::vector<PublicFunction> public_functions(const Kernel& kernel) {
  const std::string& k = kernel.problem.name;
  std::vector<PublicFunction> functions = {
      {"size_t", k + "_packed_size", "void"},
      {"convc_status", k + "_pack",
       "const convc_tensor* weights, const convc_tensor* bias, void* packed, size_t size"},
      {"convc_status", k + "_check_packed", "const void* packed, size_t size"},
      {"convc_status", k + "_output_shape", "const convc_shape* input, convc_shape* output"},
      {"size_t", k + "_workspace_size", "const convc_shape* input, int threads"},
      {"convc_status", k + "_run",
       fmt::format("const convc_context* context, const convc_tensor* input, const void* packed, "
                   "{}convc_tensor* output",
                   kernel.problem.residual ? "const convc_tensor* residual, " : "")},
      {"const convc_kernel*", k + "_kernel", "void"}};
  if (kernel.constants) functions.push_back({"const void*", k + "_packed", "void"});
  return functions;
}

std::string public_tag(const Kernel& kernel) {
  std::string text = to_json_text(kernel.problem);
  if (!kernel.constants) return public_tag(text);
  for (const Array& array : {kernel.constants->weights, kernel.constants->bias.value_or(Array())}) {
    text.append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
  }
  return public_tag(text);
}

std::string private_tag(const PlannedKernel& kernel) {
  std::string text = public_tag(kernel.kernel) + runtime_symbol("convc_rt_");
  for (const Plan& plan : kernel.plans) text += plan.schedule + to_text(to_settings(plan));
  return "_" + public_tag(text);
}

std::string run_symbol(const Problem& problem, std::size_t plan, const std::string& tag) {
  return fmt::format("convc_run{}_of_{}{}", plan, problem.name, tag);
}

std::string pack_symbol(const Problem& problem, std::size_t plan, const std::string& tag) {
  return fmt::format("convc_pack{}_of_{}{}", plan, problem.name, tag);
}

std::string embedded_symbol(const Problem& problem, const std::string& tag) {
  return "convc_weights_of_" + problem.name + tag;
}

std::string wrapper_source(const PlannedKernel& kernel, const std::vector<BuiltPlan>& built) {
  const Problem& problem = kernel.kernel.problem;
  const PackedLayout layout(problem, kernel.plans);
  const std::string own = private_tag(kernel);
  std::string declarations;
  std::string plans;
  for (std::size_t i = 0; i < built.size(); ++i) {
    const Schedule& schedule = find_schedule(kernel.plans[i].schedule);
    declarations += fmt::format(kPackDeclaration, pack_symbol(problem, i, own)) +
                    fmt::format(kRunDeclaration, run_symbol(problem, i, own));
    if (!built[i].fallback.stages.empty())
      declarations += fmt::format(kRunDeclaration, run_symbol(problem, i, own + "_fallback"));
    plans += fmt::format("\n    {{{:?}, {:#x}, {:d}, {}, {}, {}, {}, {}, {}}},", schedule.name(),
                         built[i].cpu_features, merges_pixels(problem, schedule),
                         section_text(layout.plans[i].weights), section_text(layout.plans[i].terms),
                         built[i].shared_scratch, built[i].task_scratch,
                         pack_symbol(problem, i, own), run_symbol(problem, i, own));
  }
  std::vector<std::string> view;
  for (const WeightsDimension& d : weights_view(problem))
    view.push_back(fmt::format("{{{}, {}, {}}}", d.axis, d.extent, d.step));
  const bool opencl = !built.front().program.stages.empty();
  const std::string api = defining_name(problem.name);
  const bool embeds = kernel.kernel.constants.has_value();
  const std::string embedded_declaration = fmt::format(
      "extern const char {0}[];\nCONVC_RT_EXPORT const void* {1}_packed(void) {{ return {0}; }}",
      embedded_symbol(problem, own), api);
  std::vector<PublicFunction> functions = public_functions(kernel.kernel);
  for (const PublicFunction& further :
       backend_of(find_schedule(kernel.plans[0].schedule).platform())
           .further_functions(problem.name))
    functions.push_back(further);
  const std::string tag = public_tag(kernel.kernel);
  return fmt::format(
      fmt::runtime(runtime_symbol(kWrapper)), arg("renames", defining_renames(functions, tag)),
      arg("api", api), arg("forwarders", plain_forwarders(functions, tag)), arg("k", problem.name),
      arg("declarations", declarations),
      arg("opencl", opencl ? opencl_part(problem, built, own) : ""),
      arg("plan_index", fmt::format(fmt::runtime(runtime_symbol(
                                        opencl ? "convc_rt_device_plan_index(&convc_code_of_{})"
                                               : "convc_rt_plan_index(convc_layer_of_{}())")),
                                    problem.name)),
      arg("run", runtime_symbol(opencl ? "convc_rt_run_on_device" : "convc_rt_run")),
      arg("program", opencl ? fmt::format("&convc_code_of_{}, ", problem.name) : ""),
      arg("prepare", opencl ? api + "_prepare" : "NULL"),
      arg("embedded_declaration", embeds ? embedded_declaration : ""),
      arg("embedded", embeds ? embedded_symbol(problem, own) : "NULL"),
      arg("residual_parameter", problem.residual ? "const convc_tensor* residual, " : ""),
      arg("residual", problem.residual ? "residual" : "NULL"),
      arg("dtype", static_cast<int>(problem.dtype)),
      arg("weights_dtype", static_cast<int>(problem.weights_dtype)),
      arg("bias_dtype", static_cast<int>(problem.bias_dtype())), arg("has_bias", problem.bias),
      arg("has_residual", problem.residual),
      arg("input_shape", fmt::format("{}", fmt::join(problem.input_sizes(), ", "))),
      arg("weights_shape", fmt::format("{}", fmt::join(problem.weights_sizes(), ", "))),
      arg("plans", plans), arg("plan_count", built.size()),
      arg("order", problem.layout == Layout::NHWC ? "3, 2, 1, 0" : "1, 3, 2, 0"),
      arg("axes", fmt::format("{}", fmt::join(axis_rules(problem), ", "))),
      arg("weights_view", fmt::format("{}", fmt::join(view, ", "))),
      arg("magic", std::string(layout.header.magic)), arg("version", layout.header.version),
      arg("hash", layout.header.layout_hash), arg("size", layout.header.size));
}

}  // namespace convc
