// `convc quantize`: its files, and its report as a table, as JSON and as a page.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "frontends/onnx/reader.h"
#include "frontends/onnx/writer.h"
#include "frontends/operators/given_values.h"
#include "tools/analysis/report.h"
#include "tools/cli/commands.h"
#include "tools/quantizer/quantizer.h"

namespace convc {
namespace {

namespace fs = std::filesystem;
using quantizer::LayerReport;

// Before minutes are spent on what could not be saved.
void check_destination(const char* flag, const fs::path& file, const std::vector<fs::path>& kept) {
  std::error_code ignored;
  for (const fs::path& other : kept) {
    if (fs::equivalent(file, other, ignored) ||
        fs::weakly_canonical(fs::absolute(file), ignored) ==
            fs::weakly_canonical(fs::absolute(other), ignored)) {
      throw InputError(fmt::format("{} {}: that would overwrite {}; name another file", flag,
                                   file.string(), other.string()));
    }
  }
  if (fs::is_directory(file, ignored) || !file.has_filename())
    throw InputError(fmt::format("{} {}: that is a folder; name a file", flag, file.string()));
  if (!fs::exists(file, ignored)) const TemporaryFolder trial(file.parent_path());
}

const char* arithmetic_of(const LayerReport& layer) {
  return layer.multiplies_bytes ? "8-bit" : "float";
}

struct QuantizationReport {
  const Request& request;
  const quantizer::Job& job;
  const quantizer::Result& result;
  double float_bytes = 0, bytes = 0;

  [[nodiscard]] std::vector<std::string> summary() const {
    std::map<std::pair<bool, DType>, int> counts;
    for (const LayerReport& layer : result.layers)
      ++counts[{layer.multiplies_bytes, layer.weights}];
    const int in_bytes = counts[{true, DType::S8}];
    std::vector<std::string> lines = {fmt::format(
        "8-bit layers: {} of {}. Float layers: {} with weights of 8 bits, {} of 16 and {} of 32.",
        in_bytes, result.layers.size(), counts[{false, DType::S8}], counts[{false, DType::F16}],
        counts[{false, DType::F32}])};
    if (in_bytes == 0) {
      lines.push_back(
          result.any_layer_gains || !result.any_layer_fits
              ? fmt::format("The budget of {} allows no 8-bit layer.", job.budget)
              : fmt::format("There is no 8-bit layer, since none would gain enough on {}.",
                            job.target.name));
    }
    for (std::size_t i = 0; i < result.on_calibration.size(); ++i) {
      std::string held_back = "; with one sample, none could be held back";
      if (!result.on_held_back.empty()) {
        held_back = fmt::format(", and {:.3g} on {} held back", result.on_held_back[i],
                                result.held_back_samples);
      }
      lines.push_back(fmt::format("Output {:?}: its error is {:.3g} on {}{}.",
                                  result.model.outputs[i].name, result.on_calibration[i],
                                  counted(result.calibration_samples, "sample"), held_back));
    }
    if (const std::size_t used = result.calibration_samples + result.held_back_samples;
        used < job.sample_files.size())
      lines.push_back(fmt::format("Of {} files, {} were used.", job.sample_files.size(), used));
    lines.push_back(
        fmt::format("The cost model estimates {:.3g} ms on {}, against {:.3g} in floats.",
                    result.seconds * 1e3, job.target.name, result.float_seconds * 1e3));
    lines.push_back(
        fmt::format("{}: {:.3g} MB, which is {:.2f} of the float model, within a budget of {}.",
                    escaped(request.output), bytes / 1e6, bytes / float_bytes, job.budget));
    return lines;
  }

  [[nodiscard]] std::string text() const {
    constexpr const char* kRow = "{:<44}  {:<13}  {:<5}  {:<7}  {:>10}  {:>12}  {:>8}  {:>8}\n";
    std::string text = fmt::format(kRow, "layer", "operator", "type", "weights", "input harm",
                                   "weights harm", "float ms", "8-bit ms");
    for (const LayerReport& layer : result.layers) {
      text += fmt::format(kRow, escaped(layer.name), layer.op, arithmetic_of(layer),
                          name_of(layer.weights), fmt::format("{:.1e}", layer.input_harm),
                          fmt::format("{:.1e}", layer.weights_harm),
                          fmt::format("{:.4f}", layer.float_seconds * 1e3),
                          fmt::format("{:.4f}", layer.byte_seconds * 1e3));
    }
    return text + fmt::format("{}\n", fmt::join(summary(), "\n"));
  }

  [[nodiscard]] std::string json() const {
    using Json = nlohmann::ordered_json;
    Json outputs = Json::array(), layers = Json::array();
    for (std::size_t i = 0; i < result.on_calibration.size(); ++i) {
      outputs.push_back({{"name", result.model.outputs[i].name},
                         {"error", result.on_calibration[i]},
                         {"held_back_error",
                          result.on_held_back.empty() ? Json() : Json(result.on_held_back[i])}});
    }
    for (const LayerReport& layer : result.layers) {
      layers.push_back({{"name", layer.name},
                        {"operator", layer.op},
                        {"type", arithmetic_of(layer)},
                        {"weights", std::string(name_of(layer.weights))},
                        {"equalised", layer.is_equalised},
                        {"input_harm", layer.input_harm},
                        {"weights_harm", layer.weights_harm},
                        {"float_seconds", layer.float_seconds},
                        {"byte_seconds", layer.byte_seconds}});
    }
    const Json all = {{"version", 1},
                      {"target", job.target.name},
                      {"budget", job.budget},
                      {"samples", result.calibration_samples},
                      {"held_back_samples", result.held_back_samples},
                      {"float_bytes", static_cast<std::int64_t>(float_bytes)},
                      {"bytes", static_cast<std::int64_t>(bytes)},
                      {"float_seconds", result.float_seconds},
                      {"seconds", result.seconds},
                      {"summary", summary()},
                      {"outputs", outputs},
                      {"layers", layers}};
    return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  }

  [[nodiscard]] std::string html() const {
    const auto harm_of = [](const LayerReport& each) {
      return std::hypot(each.input_harm, each.weights_harm);
    };
    double largest = 1e-30;
    for (const LayerReport& layer : result.layers) largest = std::max(largest, harm_of(layer));
    std::string body;
    for (const std::string& line : summary()) body += fmt::format("<p>{}\n", escape_html(line));
    body +=
        "<p><span class=\"key direct\">8-bit</span> <span class=\"key winograd\">float</span>\n"
        "<div class=scroll><table>\n<tr><th>layer<th>operator<th>type<th>weights"
        "<th class=number>input harm<th class=number>weights harm<th class=number>float ms"
        "<th class=number>8-bit ms<th>harm\n";
    for (const LayerReport& layer : result.layers) {
      body += fmt::format(
          "<tr class={}><td>{}<td>{}<td>{}<td>{}<td class=number>{:.1e}<td class=number>{:.1e}"
          "<td class=number>{:.4f}<td class=number>{:.4f}"
          "<td class=wide><div class=bar style=\"width:{:.1f}%\"></div>\n",
          layer.multiplies_bytes ? "direct" : "winograd", escape_html(escaped(layer.name)),
          layer.op, arithmetic_of(layer), name_of(layer.weights), layer.input_harm,
          layer.weights_harm, layer.float_seconds * 1e3, layer.byte_seconds * 1e3,
          100 * harm_of(layer) / largest);
    }
    return html_page(
        fs::path(request.path).filename().string(), "quantize",
        body +
            "</table></div>\n<p class=note>A harm is the error of the worst output "
            "when only that input, or only those weights, are in 8 bits. Times are the "
            "cost model's estimates.\n");
  }
};

}  // namespace

void quantize(const Request& request) {
  if (lower_case(fs::path(request.path).extension().string()) != ".onnx")
    throw InputError(fmt::format("{}: only an .onnx model can be quantized", request.path));
  if (request.output.empty()) throw InputError("--output needs the name of a file");
  const quantizer::Workshop workshop{
      request.import_options(), request.build_options(),
      [](const std::string& stage) { fmt::print(stderr, "{}\n", stage); }, show_progress_bar};
  static_cast<void>(read_file(request.path, 0));
  const SourceModel model = with_place(request.path, [&] {
    SourceModel read = read_onnx(request.path, Calls::Inlined);
    supply_constants(read, workshop.options.constants, read_onnx_tensor);
    return read;
  });
  const quantizer::Job job{request.path, quantizer::sample_files(request.calibration),
                           request.budget, request.planned_target()};
  std::vector<fs::path> kept = model.data_files;
  kept.emplace_back(request.path);
  double float_bytes = 0;
  for (const fs::path& file : kept) float_bytes += static_cast<double>(fs::file_size(file));
  kept.insert(kept.end(), job.sample_files.begin(), job.sample_files.end());
  check_destination("--output", request.output, kept);
  kept.emplace_back(request.output);
  if (!request.report.empty()) check_destination("--report", request.report, kept);

  const quantizer::Result result = quantize_model(model, job, workshop);
  const std::string bytes = onnx_bytes(result.model, request.path);
  replace_file(request.output, bytes);
  const QuantizationReport report{request, job, result, float_bytes,
                                  static_cast<double>(bytes.size())};
  fmt::print("{}", request.json ? report.json() : report.text());
  if (!request.report.empty()) replace_file(request.report, report.html());
}

}  // namespace convc
