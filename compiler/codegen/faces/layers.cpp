#include "compiler/codegen/faces/layers.h"

#include <fmt/format.h>

#include <memory>

#include "compiler/codegen/faces/layer_header.h"
#include "compiler/codegen/faces/manifest.h"
#include "compiler/codegen/weights/host_packing.h"
#include "compiler/plan/targets.h"
#include "core/support/files.h"

namespace convc {
namespace {

constexpr const char* kLayerHead = R"(
static const convc_rt_layer* convc_layer_of_$k(void);
static convc_status convc_run_of_$k(const convc_context* context, const convc_tensor* input,
    const void* packed, const convc_tensor* residual, convc_tensor* output) {
  return convc_rt_$driver_run_layer($tables, context, input, packed, residual, output);
}
static int convc_plan_of_$k(void) { return convc_rt_$driver_variant($tables->model); }
)";

constexpr const char* kLayerTail = R"(
static const convc_kernel convc_kernel_of_$k = {"$k", $description, $k_packed_size_$tag, $k_pack_$tag,
  $k_check_packed_$tag, $k_output_shape_$tag, $k_workspace_size_$tag, convc_run_of_$k, convc_plan_of_$k, $preparer};
static const convc_rt_layer* convc_layer_of_$k(void) {
  static const convc_model ports = {"$k", $ports, NULL, NULL, NULL, NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL};
  static const convc_rt_model model = {&ports, $fields};
  static const convc_rt_layer layer = {&convc_kernel_of_$k, &model, $layer};
  return &layer;
}
)";

// What a kernel's public names end in.
std::string tag_of(const Kernel& kernel) {
  std::string text = to_json_text(kernel.problem);
  if (!kernel.constants) return public_tag(text);
  for (const Array& array : {kernel.constants->weights, kernel.constants->bias.value_or(Array())}) {
    text.append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
  }
  return public_tag(text);
}

std::vector<PublicFunction> functions_of(const Kernel& kernel) {
  const std::string residual = kernel.problem.residual ? "residual" : "NULL";
  std::vector<PublicFunction> functions = {
      {"size_t", "_packed_size", "void", "return (size_t)$tables->header.size;"},
      {"convc_status", "_pack",
       "const convc_tensor* weights, const convc_tensor* bias, void* packed, size_t size",
       "return convc_rt_pack($tables, weights, bias, packed, size);"},
      {"convc_status", "_check_packed", "const void* packed, size_t size",
       "return convc_rt_check_packed($tables, packed, size);"},
      {"convc_status", "_output_shape", "const convc_shape* input, convc_shape* output",
       "return convc_rt_output_shape($tables, input, output);"},
      {"size_t", "_workspace_size", "const convc_shape* input, int threads",
       "(void)input; return convc_rt_workspace_size($tables, threads);"},
      {"convc_status", "_run",
       fmt::format("const convc_context* context, const convc_tensor* input, const void* packed, "
                   "{}convc_tensor* output",
                   kernel.problem.residual ? "const convc_tensor* residual, " : ""),
       "return convc_run_of_$k(context, input, packed, " + residual + ", output);"},
      {"const convc_kernel*", "_kernel", "void", "return $tables->kernel;"}};
  if (kernel.constants) functions.push_back({"const void*", "_packed", "void", "return $weights;"});
  return functions;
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

// The fields of its convc_rt_layer, after the first two.
std::string layer_fields(const Problem& problem, const convc_rt_packed_header& header) {
  std::vector<std::string> view;
  for (const WeightsDimension& d : weights_view(problem))
    view.push_back(fmt::format("{{{}, {}}}", d.axis, d.step));
  return fmt::format("{{{}}}, {{{}}}, {{{}}}, {{\"{}\", {}, {:#x}ULL, {}}}",
                     problem.layout == Layout::NHWC ? "3, 2, 1, 0" : "1, 3, 2, 0",
                     fmt::join(axis_rules(problem), ", "), fmt::join(view, ", "), header.magic,
                     header.version, header.layout_hash, header.size);
}

// Those of its convc_kernel, from the second to `embedded`.
std::string description_fields(const Problem& p, const std::string& embedded) {
  return fmt::format(
      "(convc_dtype){}, (convc_dtype){}, (convc_dtype){}, {:d}, {:d}, {{{{{}}}}}, {{{{{}}}}}, {}",
      static_cast<int>(p.dtype), static_cast<int>(p.weights_dtype),
      static_cast<int>(p.bias_dtype()), p.bias, p.residual, fmt::join(p.input_sizes(), ", "),
      fmt::join(p.weights_sizes(), ", "), embedded.empty() ? "NULL" : embedded);
}

// The caller's packed weights have each plan's sections, and nothing else.
WeightPlaces places_of(const ModelPlan& plan, const PackedLayout& layout) {
  WeightPlaces places;
  places.is_packed = true;
  places.raw[plan.steps[0].layer()->weights] = 0;
  for (const PackedLayout::Sections& sections : layout.plans)
    places.variants.push_back({{{plan.steps.data(), sections}}});
  return places;
}

Member member_of(const PlannedKernel& planned, const Driver& driver, std::string& identity) {
  const Problem& problem = planned.kernel.problem;
  const auto plan = std::make_shared<const ModelPlan>(plan_layer(problem, planned.plans));
  const PackedLayout layout(problem, planned.plans);
  const std::string tag = tag_of(planned.kernel);
  std::string own = tag + runtime_symbol("convc_rt_");
  for (const Plan& each : planned.plans) own += each.schedule + to_text(to_settings(each));
  identity += own;

  const std::string& k = problem.name;
  const std::string weights =
      planned.kernel.constants ? "convc_weights_of_" + k + "_" + public_tag(own) : "";
  const std::vector<PublicFunction>& preparers = driver.layers.preparers;
  const std::map<std::string, std::string> values = {
      {"k", k},
      {"tag", tag},
      {"driver", driver.name},
      {"weights", weights},
      {"tables", "convc_layer_of_" + k + "()"},
      {"preparer", preparers.empty() ? "NULL" : k + preparers[0].name + "_" + tag},
      {"description", description_fields(problem, weights)},
      {"layer", layer_fields(problem, layout.header)}};
  const std::vector<PublicFunction> functions =
      public_functions(k, functions_of(planned.kernel), driver.layers);
  const auto definitions = [=](const KernelSet& kernels) {
    return member_source(tables_of(*plan, kernels, places_of(*plan, layout), 0, weights),
                         kLayerHead, functions, kLayerTail, values);
  };
  return {plan.get(), true, functions, tag, definitions, weights, [&planned] {
            return pack_on_host(planned.kernel.problem, planned.plans, *planned.kernel.constants);
          }};
}

// The library must outlive it.
Face face_of(const Library& library) {
  const Driver driver = backend_of(library.target).driver();
  Face face{{}, driver.layers.objects, {}};
  face.runtime.insert(face.runtime.begin(), {kStepsObject, kLayersObject});
  for (const PlannedKernel& planned : library.kernels)
    face.members.push_back(member_of(planned, driver, face.identity));
  face.identity = public_tag(face.identity);
  return face;
}

}  // namespace

void write_library(Library library, const std::filesystem::path& folder,
                   const BuildOptions& options) {
  std::uint64_t embedded = 0;
  for (PlannedKernel& k : library.kernels) {
    if (!options.embed) k.kernel.constants.reset();
    embedded += k.kernel.constants ? PackedLayout(k.kernel.problem, k.plans).header.size : 0;
  }
  check_embedded_size(embedded, "compile with --no-embed, and have the app pack them");
  stage_library(library.name, library.target, folder, options, [&](const Build& build) {
    const Face face = face_of(library);
    add_objects(build, face);
    replace_file(build.outputs / (library.name + ".h"), layers_header(library, face));
    replace_file(build.outputs / (library.name + ".manifest.json"), manifest_text(library));
    if (!build.emits("cpp")) return;
    write_portable_source(build, [&] {
      if (library.target.processor == Processor::Any) return face;
      library.target = find_target("cpp");
      for (PlannedKernel& k : library.kernels)
        k.plans = choose_plans(k.kernel.problem, library.target);
      return face_of(library);
    });
  });
}

}  // namespace convc
