#include "tools/cli/model/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <regex>

#include "compiler/codegen/faces/manifest.h"
#include "compiler/plan/targets.h"
#include "core/layer/names.h"
#include "core/reference/interpreter.h"
#include "core/support/error.h"
#include "schedules/formats.h"
#include "tools/analysis/model_report.h"
#include "tools/harness/frames.h"
#include "tools/tuner/tuned_plans.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

// Names and paths may both hold "=", so the split is where the rest is a file.
std::pair<std::string, std::string> split_input(const std::string& value) {
  std::error_code ignored;
  if (fs::exists(value, ignored) || value.find('=') == std::string::npos) return {"", value};
  std::size_t equals = value.rfind('=');
  for (std::size_t next = value.find('='); next != std::string::npos;
       next = value.find('=', next + 1)) {
    if (!fs::exists(value.substr(next + 1), ignored)) continue;
    equals = next;
    break;
  }
  return {value.substr(0, equals), value.substr(equals + 1)};
}

// A file's array, or else the text of a number or a picture's path, which wait for their input.
struct GivenInput {
  std::string text;
  std::optional<Array> array;
};

std::vector<Array> in_port_order(const ir::Graph& graph, std::map<std::string, GivenInput> given,
                                 const std::optional<std::array<float, 5>>& region) {
  const std::vector<ir::Port> ports = graph.public_inputs();
  std::vector<std::string> names;
  for (const ir::Port& port : ports) names.push_back(port.name);
  if (names.size() == 1 && given.size() == 1 && given.count("") > 0)
    given = {{names[0], std::move(given[""])}};
  for (const auto& entry : given) {
    if (std::count(names.begin(), names.end(), entry.first) > 0) continue;
    throw InputError(
        entry.first.empty()
            ? fmt::format("--input needs NAME=FILE, since the model's inputs are {}", names)
            : fmt::format("--input {:?}: the model has no such input; it has {}", entry.first,
                          names));
  }
  std::vector<Array> inputs;
  for (const ir::Port& port : ports) {
    if (given.count(port.name) == 0)
      throw InputError(fmt::format("the input {:?} is missing; give it with --input", port.name));
    GivenInput& input = given[port.name];
    if (const ir::Picture* picture = graph.picture_of(port)) {
      Frame frame = read_frame(input.text, picture->settings.format);
      if (const auto& r = region) frame.region = {(*r)[0], (*r)[1], (*r)[2], (*r)[3], (*r)[4]};
      for (Array& array : arrays_of(graph, *picture, frame)) inputs.push_back(std::move(array));
      continue;
    }
    const ir::Value& value = graph.values[port.value];
    std::vector<std::int64_t> sizes;
    for (const ir::Dim& size : value.shape) sizes.push_back(size.constant().value_or(kRunTimeSize));
    if (!input.array)
      input.array =
          array_of_number(input.text, value.type, sizes, fmt::format("--input {:?}", port.name));
    inputs.push_back(std::move(input.array.value()));
  }
  static_cast<void>(ir::symbols_for(graph, inputs));
  return inputs;
}

Array read_array(const std::string& path) {
  const std::string extension = lower_case(fs::path(path).extension().string());
  if (extension == ".png" || extension == ".jpg" || extension == ".jpeg")
    throw InputError(fmt::format("--input {}: a picture needs --picture NAME=FORMAT", path));
  return read_npy(path);
}

// An 8-bit input gets whole numbers, which flags that were meant for real ones would ruin.
void warn_of_lost_bytes(const ir::Graph& graph, const ir::Picture& picture) {
  const DType type = graph.values[picture.port.value].type;
  for (std::size_t i = 0; is_quantized(type) && i < 3; ++i) {
    const double black = -picture.settings.mean.at(i) / picture.settings.deviation.at(i);
    const double white = black + 255 / picture.settings.deviation.at(i);
    if (std::min(black, white) >= lowest_of(type) - 1 &&
        std::max(black, white) <= highest_of(type) + 1 && std::abs(white - black) >= 16)
      continue;
    fmt::print(stderr,
               "convc: warning: input {:?} holds whole numbers from {} to {}, but --mean and --std "
               "give it {:.3g} to {:.3g}\n",
               picture.port.name, lowest_of(type), highest_of(type), black + 0.0, white);
    return;
  }
}

std::int64_t parse_bytes(const std::string& text) {
  static const std::regex form(R"(\s*([0-9]{1,15}(?:\.[0-9]*)?)\s*(?:([kmg])(i)?)?b?\s*)",
                               std::regex::icase);
  std::smatch parts;
  double bytes = std::regex_match(text, parts, form) ? std::stod(parts[1]) : 0;
  if (parts[2].matched) {
    const auto power =
        std::string_view("kmg").find(static_cast<char>(std::tolower(parts[2].str()[0]))) + 1;
    bytes *= std::pow(parts[3].matched ? 1024 : 1000, power);
  }
  if (bytes < 1 || bytes > 1e18)
    throw InputError(fmt::format(
        "--max-workspace {}: expected a number of bytes, as in 32000000, 32M or 32MiB", text));
  return static_cast<std::int64_t>(bytes);
}

std::string library_name(const Request& request) {
  const bool is_given = !request.name.empty();
  const std::string name =
      is_given ? request.prefix + request.name
               : make_identifier(request.prefix + fs::path(request.path).stem().string());
  const std::string fault = kernel_name_fault(name + "_");
  if (is_given && !fault.empty()) throw InputError(fmt::format("--name {}: {}", name, fault));
  return fault.empty() ? name : "model_" + name.substr(0, 190);
}

Subject::Compiled compile_model(const Request& request) {
  const BuildOptions options = request.build_options();
  const LoadedModel loaded = load_model(request);
  const ModelPlan plan = plan_model(request, loaded);
  std::optional<ModelPlan> portable;
  if (options.emit.count("cpp") > 0 && plan.target.processor != Processor::Any) {
    Request for_cpp = request;
    for_cpp.target = "cpp";
    for_cpp.settings.clear();
    for_cpp.tuning = for_cpp.system = "";
    // The source must give the archive's bits.
    if (plan.recipe && request.manifest.empty())
      for_cpp.settings = {to_text(rounding_settings(request.fixed_settings()))};
    if (!plan.recipe) for_cpp.manifest.clear();
    portable = plan_model(for_cpp, loaded);
  }
  write_library(plan, request.output, options, portable ? &*portable : nullptr);
  fmt::print("{}: {}_run, {} for {}\n",
             (fs::path(request.output) / ("lib" + plan.name + ".a")).string(), plan.name,
             counted(plan.steps.size(), "step"), target_label(plan.target));
  return {plan.name, loaded.model.data_files};
}

void explain_model(const Request& request) {
  const ModelPlan plan = plan_model(request, load_model(request));
  ModelReport{plan, nullptr, 1, false, true}.print(request.json, request.report);
}

// A model's distinct convolutions, each at the size that one call of it sees.
Library layers_of_model(const Request& request) {
  const ModelPlan plan = plan_model(request, load_model(request));
  Library library{plan.name, plan.target, {}};
  std::map<std::string, std::size_t> known;
  for (const ModelStep& step : plan.steps) {
    if (step.layer() == nullptr) continue;
    Problem problem = step.problem;
    problem.name = fmt::format("step{}", &step - plan.steps.data());
    // In a band, a Winograd layer may have a larger tile than a kernel of run-time size could.
    if (!format_fault(problem, step.plans[0].format).empty()) continue;
    const auto [entry, is_new] = known.emplace(
        layer_key(problem) + to_text(to_settings(step.plans[0].format)), library.kernels.size());
    if (is_new) {
      library.kernels.push_back({{problem, {}}, step.plans});
    } else {
      ++library.kernels[entry->second].kernel.problem.repeat;
    }
  }
  return library;
}

}  // namespace

const Subject kWholeModel = {
    "is for a whole model: an .onnx or .tflite file without --layers, --kernel or --weights",
    compile_model,
    run_model,
    verify_model,
    bench_model,
    explain_model,
    layers_of_model,
    false};

LoadedModel load_model(const Request& request) {
  if (request.chunk > 0 && !request.stream) throw InputError("--chunk needs --stream");
  ImportOptions options = request.import_options();
  std::map<std::string, GivenInput> given;
  for (const std::string& value : request.inputs) {
    const auto [name, text] = split_input(value);
    if (!given.emplace(name, GivenInput{text, {}}).second)
      throw InputError(fmt::format("--input {}: that input is given twice", value));
    // Either flag may leave out the name of the only input.
    const bool is_picture = options.pictures.count(name) + options.pictures.count("") > 0 ||
                            (name.empty() && !options.pictures.empty());
    if (is_picture || array_of_number(text, DType::F64, {}, "--input " + value)) continue;
    options.examples[name] = given[name].array.emplace(read_array(text)).sizes;
  }
  LoadedModel loaded{library_name(request),
                     import_model(request.path, options),
                     {},
                     options.typical.empty() ? request.chunk : 0};
  for (const auto& [name, sizes] : options.typical) {
    if (!sizes.empty()) loaded.stream_chunk = std::max(loaded.stream_chunk, sizes.back());
  }
  for (const ir::Picture& picture : loaded.model.graph.pictures)
    warn_of_lost_bytes(loaded.model.graph, picture);
  const auto region = request.picture_region();
  if (given.empty()) return loaded;
  loaded.inputs = with_place(
      request.path, [&] { return in_port_order(loaded.model.graph, std::move(given), region); });
  return loaded;
}

ModelPlan plan_model(const Request& request, const LoadedModel& loaded) {
  const Target target = request.planned_target();
  ModelPlanOptions options{request.planned_threads,
                           static_cast<float>(request.max_error),
                           request.max_packed,
                           request.fixed_settings(),
                           !request.no_bands,
                           !request.dense,
                           {}};
  options.fast_products = request.import_options().precision == Precision::Fast;
  options.is_reproducible = request.reproducible;
  if (request.stream) options.stream_chunk = loaded.stream_chunk;
  if (!request.max_workspace.empty()) options.max_workspace = parse_bytes(request.max_workspace);
  if (!request.manifest.empty()) follow_manifest(request.manifest, target, options);
  const auto tuned_layers = std::make_shared<int>();  // a plan with tiles keeps the options
  if (!request.tuning.empty()) {
    const TunedPlans tuned(request.tuning, request.tuning_device, request.tuned_threads());
    options.stored = [tuned, tuned_layers](int /*layer*/, const Problem& problem,
                                           const std::string& schedule, const Format* format) {
      const std::optional<Plan> plan =
          format != nullptr ? tuned.find(problem, schedule, *format) : std::nullopt;
      *tuned_layers += plan ? 1 : 0;
      return plan;
    };
  }
  ModelPlan plan = with_place(
      request.path, [&] { return plan_model(loaded.model.graph, loaded.name, target, options); });
  if (!request.tuning.empty() && *tuned_layers == 0) {
    fmt::print(stderr,
               "convc: warning: {}: no layer was tuned for these sizes and this target; the "
               "default plans are used\n",
               request.tuning);
  }
  return plan;
}

}  // namespace convc
