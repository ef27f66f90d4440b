#include "tools/tuner/record.h"

#include <fstream>
#include <sstream>

#include "compiler/plan/planner.h"
#include "core/layer/spec.h"
#include "core/support/error.h"

namespace convc {

std::string layer_key(const Problem& problem) {
  Problem layer = problem;
  layer.name = "layer";
  layer.repeat = 1;
  layer.weights_layout = WeightsLayout::OHWI;
  // Weights' zero points stay, since they decide which Formats are exact.
  Quantization& quantization = layer.quantization;
  quantization.input_scale = quantization.output_scale = 1;
  quantization.weight_scales = {1};
  return to_json_text(layer);
}

Settings parse_settings(const std::string& text) {
  std::istringstream words(text);
  Settings settings;
  for (std::string word; words >> word;) {
    const std::size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw InputError(word + ": expected NAME=VALUE");
    }
    settings[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return settings;
}

Settings brief_settings(const Plan& plan) {
  Settings settings = to_settings(plan);
  for (const auto& [name, value] : to_settings(Format{})) {
    if (name != "algorithm" && settings.at(name) == value) settings.erase(name);
  }
  return settings;
}

Plan plan_of(const Problem& problem, const std::string& schedule, const Settings& settings) {
  return restore_plan(problem, plan_from_settings(schedule, settings));
}

std::string this_device() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.rfind("model name", 0) == 0 && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
  return "this machine";
}

}  // namespace convc
