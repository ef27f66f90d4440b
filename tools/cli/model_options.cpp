#include "tools/cli/model_options.h"

#include <fmt/format.h>

#include <cctype>

#include "core/layer/words.h"
#include "core/support/error.h"

namespace convc {
namespace {

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

template <typename T>
std::optional<T> find_word(const Words<T>& words, const std::string& text) {
  for (const auto& [word, value] : words) {
    if (word == lower_case(text)) return value;
  }
  return std::nullopt;
}

}  // namespace

Flags ModelOptions::flags() {
  return {
      {"--constant", &constants, "NAME=FILE",
       "ONNX: the value of a graph's input, from .npy or .pb; may be repeated"},
      {"--layout", &layout, "LAYOUT", "ONNX: nchw, as in the model, or nhwc"},
      {"--dtype", &dtype, "TYPE", "ONNX: convert float layers to f32 or f16"},
      {"--precision", &precision, "WORD", "Every layer's precision: accurate, fast or tf32"},
      {"--prefix", &prefix, "TEXT", "Begin each kernel's name with this"},
  };
}

bool ModelOptions::any_given() const {
  return !(constants.empty() && layout.empty() && dtype.empty() && prefix.empty());
}

ImportOptions ModelOptions::parsed() const {
  ImportOptions options;
  options.prefix = prefix;
  for (const std::string& constant : constants) {
    const std::size_t equals = constant.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == constant.size()) {
      throw InputError(fmt::format("--constant {}: expected NAME=FILE", constant));
    }
    const std::string name = constant.substr(0, equals);
    if (!options.constants.emplace(name, constant.substr(equals + 1)).second) {
      throw InputError(fmt::format("--constant {}: {} is given twice", constant, name));
    }
  }
  if (!layout.empty()) {
    const std::optional<Layout> value = find_word(kLayouts, layout);
    if (!value) throw InputError(fmt::format("--layout {}: expected nchw or nhwc", layout));
    options.layout = *value;
  }
  if (!dtype.empty()) {
    options.dtype = find_word(kDTypes, dtype);
    if (options.dtype != DType::F32 && options.dtype != DType::F16) {
      throw InputError(fmt::format("--dtype {}: expected f32 or f16", dtype));
    }
  }
  if (!precision.empty()) {
    options.precision = find_word(kPrecisions, precision);
    if (!options.precision)
      throw InputError(fmt::format("--precision {}: expected accurate, fast or tf32", precision));
  }
  return options;
}

bool is_model_path(const std::string& path) {
  return lower_case(std::filesystem::path(path).extension().string()) == ".onnx";
}

void print_operators_left(const Model& model) {
  if (const std::string left = operators_left(model); !left.empty()) {
    fmt::print("Left to the app: {} (--whole compiles the whole model)\n", left);
  }
}

}  // namespace convc
