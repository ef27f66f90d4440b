#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "core/layer/spec.h"
#include "core/layer/words.h"

namespace convc {
namespace {

std::string json_string(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
    result += plain ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<int>(c));
  }
  return '"' + result + '"';
}

// JSON has no NaN or infinity. As strings, the reader refuses them by name.
std::string number(float value) {
  const std::string text = fmt::format("{}", value);
  return std::isfinite(value) ? text : json_string(text);
}

std::string number(int value) {
  return std::to_string(value);
}

template <typename Range>
std::string list(const Range& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

template <typename T>
std::string one_or_list(const std::vector<T>& values) {
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const T value : values) items.push_back(number(value));
  return items.size() == 1 ? items[0] : list(items);
}

std::string input_text(const Problem& problem) {
  const auto size = [](int value, bool dynamic) { return dynamic ? "\"?\"" : number(value); };
  std::vector<std::string> sizes = {size(problem.batch, problem.dynamic_batch),
                                    size(problem.height.size, problem.height.dynamic),
                                    size(problem.width.size, problem.width.dynamic)};
  sizes.insert(problem.layout == Layout::NHWC ? sizes.end() : sizes.begin() + 1,
               number(problem.in_channels));
  return list(sizes);
}

bool has_padding(Op op, Padding padding, const Axis& axis) {
  Axis same = axis;
  apply_same_padding(op, padding, same);
  return same.padding == axis.padding && same.pad_begin == axis.pad_begin &&
         same.pad_end == axis.pad_end;
}

std::string pads_text(const Problem& problem) {
  const Axis& height = problem.height;
  const Axis& width = problem.width;
  const auto needs_word = [](const Axis& axis) {
    return axis.stride > 0 && (axis.padding != Padding::Explicit || axis.pad_end < 0);
  };
  for (const Padding padding : {Padding::Same, Padding::SameLower}) {
    if ((needs_word(height) || needs_word(width)) && has_padding(problem.op, padding, height) &&
        has_padding(problem.op, padding, width)) {
      return json_string(word_for(kPaddings, padding));
    }
  }
  return list(std::array{height.pad_begin, width.pad_begin, height.pad_end, width.pad_end});
}

std::string activation_text(const Activation& activation) {
  if (activation.kind == Activation::Kind::LeakyRelu) {
    return fmt::format(R"({{"leaky_relu": {}}})", number(activation.slope));
  }
  for (const auto& [word, named] : kActivations) {
    const bool same_range = named.low == activation.low && named.high == activation.high;
    if (named.kind == activation.kind && (named.kind != Activation::Kind::Clamp || same_range)) {
      return json_string(word);
    }
  }
  return fmt::format(R"({{"clamp": [{}, {}]}})",
                     activation.low == -HUGE_VALF ? "null" : number(activation.low),
                     activation.high == HUGE_VALF ? "null" : number(activation.high));
}

std::string quantization_text(const Quantization& q) {
  const auto tensor = [](const std::vector<float>& scales, const std::vector<int>& points) {
    return fmt::format(R"({{"scale": {}, "zero_point": {}}})", one_or_list(scales),
                       one_or_list(points));
  };
  return fmt::format(R"({{"input": {}, "weights": {}, "output": {}{}}})",
                     tensor({q.input_scale}, {q.input_zero_point}),
                     tensor(q.weight_scales, q.weight_zero_points),
                     tensor({q.output_scale}, {q.output_zero_point}),
                     q.rounding == Rounding::NearestEven
                         ? ""
                         : fmt::format(R"(, "rounding": "{}")", word_for(kRoundings, q.rounding)));
}

}  // namespace

std::string to_json_text(const Problem& problem, const std::string& weights_file,
                         const std::string& bias_file) {
  std::vector<std::string> entries;
  const auto add = [&](const char* key, const std::string& text, std::string_view usual = {}) {
    if (text != usual) entries.push_back(fmt::format("\"{}\": {}", key, text));
  };
  const auto add_word = [&](const char* key, const auto& words, auto value) {
    if (value != words[0].second) add(key, json_string(word_for(words, value)));
  };
  const auto pair = [&](int Axis::*member) {
    return list(std::array{problem.height.*member, problem.width.*member});
  };
  add("name", json_string(problem.name));
  add_word("op", kOps, problem.op);
  add_word("dtype", kDTypes, problem.dtype);
  add("input", input_text(problem));
  if (problem.has_dynamic_size()) add("typical", list(problem.input_sizes()));
  add_word("layout", kLayouts, problem.layout);
  add("out_channels", number(problem.out_channels));
  add("kernel", pair(&Axis::kernel));
  add("strides", pair(&Axis::stride), "[1, 1]");
  add("dilations", pair(&Axis::dilation), "[1, 1]");
  add("pads", pads_text(problem), "[0, 0, 0, 0]");
  add("output_padding", pair(&Axis::output_padding), "[0, 0]");
  add("groups", number(problem.groups), "1");
  add_word("weights_layout", kWeightsLayouts, problem.weights_layout);
  if (!problem.bias) add("bias", "false");
  if (problem.residual) add("residual", "true");
  add("activation", activation_text(problem.activation), "\"none\"");
  add_word("algorithm", kAlgorithms, problem.algorithm);
  add_word("precision", kPrecisions, problem.precision);
  add("weights_dtype", json_string(name_of(problem.weights_dtype)),
      json_string(name_of(problem.dtype)));
  if (is_quantized(problem.dtype)) add("quantization", quantization_text(problem.quantization));
  add("repeat", number(problem.repeat), "1");
  add("input_zeros", fmt::format("{}", problem.input_zeros), "0");
  add("max_error", fmt::format("{}", problem.max_error), "0");
  add("weights_file", json_string(weights_file), "\"\"");
  add("bias_file", json_string(bias_file), "\"\"");
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

}  // namespace convc
