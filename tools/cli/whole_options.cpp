#include "tools/cli/whole_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <regex>

#include "compiler/onnx/open_sizes.h"
#include "compiler/plan/targets.h"
#include "core/layer/names.h"
#include "core/reference/interpreter.h"
#include "core/support/error.h"
#include "tools/cli/spec_options.h"
#include "tools/tuner/tuned_plans.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

// Names and paths may both hold "=", so the split is where the rest is a file.
std::pair<std::string, std::string> split_input(const std::string& value) {
  std::error_code ignored;
  if (fs::exists(value, ignored) || value.find('=') == std::string::npos) return {"", value};
  std::size_t equals = value.find('=');
  for (std::size_t next = equals; next != std::string::npos; next = value.find('=', next + 1)) {
    if (!fs::exists(value.substr(next + 1), ignored)) continue;
    equals = next;
    break;
  }
  return {value.substr(0, equals), value.substr(equals + 1)};
}

std::vector<Array> in_port_order(const ir::Graph& graph, std::map<std::string, Array> given) {
  std::vector<std::string> names;
  for (const ir::Port& port : graph.inputs) names.push_back(port.name);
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
  for (const std::string& name : names) {
    if (given.count(name) == 0)
      throw InputError(fmt::format("the input {:?} is missing; give it with --input", name));
    inputs.push_back(std::move(given[name]));
  }
  static_cast<void>(ir::symbols_for(graph, inputs));
  return inputs;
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

std::string library_name(const SpecOptions& spec) {
  const std::string name = make_identifier(spec.model.prefix + fs::path(spec.path).stem().string());
  return kernel_name_fault(name + "_").empty() ? name : "model_" + name.substr(0, 190);
}

}  // namespace

Flags WholeOptions::flags() {
  return {
      {"--whole", &enabled, "", "Treat an ONNX model as one function"},
      {"--shape", &shapes, "NAME=1,3,?,?",
       "--whole: fix or free an input's sizes; may be repeated"},
      {"--from", &from, "TENSOR", "--whole: make this tensor an input; may be repeated"},
      {"--to", &to, "TENSOR", "--whole: make this tensor an output; may be repeated"},
      {"--keep-f32", &kept_in_f32, "NODE", "--whole: keep this node in F32; may be repeated"},
      {"--pack", &pack, "WHEN", "--whole: pack the weights at `load`, the default, or at `build`"},
      Flag{"--max-packed", &max_packed, "RATIO",
           "--whole: the most that packing may enlarge the weights"}
          .within(0.5, 1e6),
      {"--no-bands", &no_bands, "", "--whole: finish each step before the next begins"},
      {"--dense", &dense, "", "--whole: multiply zeros too, so that time does not depend on data"},
      {"--stream", &stream, "", "--whole: take the last axis a few steps at a time"},
      Flag{"--chunk", &chunk, "N", "--stream: the steps in each push"}.within(1, 1 << 24),
      {"--max-workspace", &max_workspace, "BYTES", "--whole: run in tiles that fit, as in 32M"},
  };
}

void WholeOptions::check_unused() const {
  if (shapes.empty() && from.empty() && to.empty() && kept_in_f32.empty() && pack.empty() &&
      max_packed == 0 && !no_bands && !dense && !stream && chunk == 0 && max_workspace.empty())
    return;
  throw InputError(
      "--shape, --from, --to, --keep-f32, --pack, --max-packed, --no-bands, --dense, --stream, "
      "--chunk and "
      "--max-workspace need --whole");
}

std::map<std::string, std::vector<std::int64_t>> parse_sizes(const std::string& flag,
                                                             const std::vector<std::string>& values,
                                                             bool allows_open) {
  static const std::regex separators(R"([\s,xX\[\]()]+)");
  static const std::regex number("0*[0-9]{1,10}");
  const int least = allows_open ? 0 : 1;  // a plan needs a typical size that has elements
  std::map<std::string, std::vector<std::int64_t>> all;
  for (const std::string& value : values) {
    const std::size_t equals = value.rfind('=');
    const std::string list = value.substr(equals + 1);
    std::vector<std::int64_t> sizes;
    for (std::sregex_token_iterator word(list.begin(), list.end(), separators, -1), end;
         word != end; ++word) {
      if (word->length() == 0) continue;
      const bool is_open = allows_open && (*word == "?" || *word == "-1");
      if (!is_open && (!std::regex_match(word->str(), number) || std::stoll(*word) < least ||
                       std::stoll(*word) > INT32_MAX)) {
        throw InputError(
            fmt::format("{} {}: expected sizes from {} to 2^31 - 1{}, as in image=1,3,480,640",
                        flag, value, least, allows_open ? " or ?" : ""));
      }
      sizes.push_back(is_open ? -1 : std::stoll(*word));
    }
    if (!all.emplace(equals == std::string::npos ? "" : value.substr(0, equals), sizes).second) {
      throw InputError(fmt::format("{} {}: that name is given twice", flag, value));
    }
  }
  return all;
}

LoadedModel load_whole(const SpecOptions& spec, const std::vector<std::string>& input_files) {
  if (!is_model_path(spec.path))
    throw InputError(fmt::format("{}: --whole needs an .onnx model", spec.path));
  if (!spec.kernels.empty())
    throw InputError("--kernel cannot be used with --whole; --from and --to choose a part");
  const ImportOptions shared = spec.model.parsed();
  WholeImportOptions options{shared.constants,
                             parse_sizes("--shape", spec.whole.shapes, true),
                             parse_sizes("--typical", spec.typical, false),
                             {},
                             spec.whole.from,
                             spec.whole.to,
                             shared.layout,
                             shared.dtype,
                             spec.whole.kept_in_f32,
                             shared.precision.value_or(Precision::Accurate)};
  std::map<std::string, Array> given;
  for (const std::string& value : input_files) {
    const auto [name, file] = split_input(value);
    if (!given.emplace(name, read_npy(file)).second)
      throw InputError(fmt::format("--input {}: that input is given twice", value));
    options.examples[name] = given[name].sizes;
  }
  if (spec.whole.chunk > 0 && !spec.whole.stream) throw InputError("--chunk needs --stream");
  LoadedModel loaded{library_name(spec), {}, {}};
  if (spec.whole.stream) {
    loaded.stream_chunk = options.typical.empty() ? spec.whole.chunk : 0;
    for (const auto& [name, sizes] : options.typical) {
      if (!sizes.empty()) loaded.stream_chunk = std::max(loaded.stream_chunk, sizes.back());
    }
    loaded.model = import_as_stream(spec.path, options);
  } else {
    loaded.model = spec.whole.max_workspace.empty() ? import_whole_model(spec.path, options)
                                                    : import_for_tiles(spec.path, options);
  }
  try {
    if (!given.empty()) loaded.inputs = in_port_order(loaded.model.graph, std::move(given));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", spec.path, error.what()));
  }
  return loaded;
}

ModelPlan plan_whole(const SpecOptions& spec, const LoadedModel& loaded, int threads,
                     int run_threads) {
  spec.check_plannable();
  const Target target = spec.chosen_target();
  ModelPlanOptions options{threads,
                           static_cast<float>(spec.max_error),
                           spec.whole.max_packed,
                           spec.fixed_settings(),
                           !spec.whole.no_bands,
                           !spec.whole.dense,
                           {}};
  if (spec.whole.stream) options.stream_chunk = loaded.stream_chunk;
  if (!spec.whole.max_workspace.empty())
    options.max_workspace = parse_bytes(spec.whole.max_workspace);
  if (!spec.manifest.empty()) follow_manifest(spec.manifest, target, options);
  const auto tuned_layers = std::make_shared<int>();  // a plan with tiles keeps the options
  if (!spec.tuning.empty()) {
    const TunedPlans tuned(
        spec.tuning, spec.tuning_device,
        spec.tuning_threads > 0 ? spec.tuning_threads : std::max(threads, run_threads));
    options.stored = [tuned, tuned_layers](int /*layer*/, const Problem& problem,
                                           const std::string& schedule, const Format* format) {
      const std::optional<Plan> plan =
          format != nullptr ? tuned.find(problem, schedule, *format) : std::nullopt;
      *tuned_layers += plan ? 1 : 0;
      return plan;
    };
  }
  try {
    ModelPlan plan = plan_model(loaded.model.graph, loaded.name, target, options);
    if (!spec.tuning.empty() && *tuned_layers == 0) {
      fmt::print(stderr,
                 "convc: warning: {}: no layer was tuned for these sizes and this target; the "
                 "default plans are used\n",
                 spec.tuning);
    }
    return plan;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", spec.path, error.what()));
  }
}

ModelBuildOptions whole_build_options(const SpecOptions& spec) {
  const std::string& pack = spec.whole.pack;
  if (!pack.empty() && pack != "load" && pack != "build")
    throw InputError(fmt::format("--pack {}: expected load or build", pack));
  ModelBuildOptions options;
  options.build.jobs = spec.jobs;
  options.pack_at_build = pack == "build";
  options.on_progress = [](int done, int total) {
    show_progress_bar("generating kernels", done, total);
  };
  return options;
}

// A terminal gets one line that is rewritten, and a log gets a line for each fifth.
void show_progress_bar(const char* doing, int done, int total) {
  constexpr int kWidth = 30;
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  if (!is_terminal && (total < 10 || done * 5 / total == (done - 1) * 5 / total)) return;
  fmt::print(stderr, "{}[{:<{}}] {}/{} {}{}", is_terminal ? "\r" : "",
             std::string(kWidth * done / total, '#'), kWidth, done, total, doing,
             !is_terminal || done == total ? "\n" : "");
}

}  // namespace convc
