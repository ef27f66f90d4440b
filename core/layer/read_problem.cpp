#include "core/layer/read_problem.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/layer/names.h"
#include "core/layer/words.h"

namespace convc {
namespace {

constexpr std::int64_t kLargest = std::numeric_limits<int>::max();

template <typename T>
void read_word(const Field& object, const std::string& key, const Words<T>& words, T& value) {
  if (const auto field = object.find(key)) value = field->word(words);
}

void read_input(const Field& kernel, Problem& problem) {
  struct Size {
    int* value;
    bool* dynamic;
    int typical;
  };
  const bool nhwc = problem.layout == Layout::NHWC;
  std::vector<Size> sizes = {{&problem.batch, &problem.dynamic_batch, 1},
                             {&problem.height.size, &problem.height.dynamic, 256},
                             {&problem.width.size, &problem.width.dynamic, 256}};
  sizes.insert(nhwc ? sizes.end() : sizes.begin() + 1, {&problem.in_channels, nullptr, 0});

  const Field input = kernel.at("input");
  const std::optional<Field> typical = kernel.find("typical");
  for (const Field& list : {input, typical.value_or(input)}) {
    if (list.is_list() && list.size() == 4) continue;
    list.fail(nhwc ? "expected four sizes: [batch, height, width, channels]"
                   : "expected four sizes: [batch, channels, height, width]");
  }
  for (int axis = 0; axis < 4; ++axis) {
    const Size& size = sizes[axis];
    const Field given = input.item(axis);
    if (given.is_text() && given.text() == "?") {
      if (size.dynamic == nullptr) given.fail("the number of channels must be fixed");
      *size.dynamic = true;
      *size.value = typical ? typical->item(axis).integer(1) : size.typical;
      continue;
    }
    *size.value = given.integer(1);
    if (typical && typical->item(axis).integer(1) != *size.value) {
      typical->item(axis).fail(fmt::format("input fixes this size at {}", *size.value));
    }
  }
}

void read_pair(const std::optional<Field>& field, int lowest, int Axis::*member, Problem& problem) {
  if (!field) return;
  const bool listed = field->is_list();
  if (listed && field->size() != 2) field->fail("expected [height, width] or one number");
  problem.height.*member = (listed ? field->item(0) : *field).integer(lowest);
  problem.width.*member = (listed ? field->item(1) : *field).integer(lowest);
}

void read_pads(const Field& pads, Problem& problem) {
  constexpr const char* kForms = "[top, left, bottom, right], [height, width] or one number";
  if (pads.is_text()) {
    const Padding padding = pads.word(kPaddings, kForms);
    if (padding == Padding::Explicit) return;
    apply_same_padding(problem.op, padding, problem.height);
    apply_same_padding(problem.op, padding, problem.width);
    return;
  }
  if (pads.is_list() && pads.size() != 2 && pads.size() != 4) {
    pads.fail(fmt::format("expected {}", kForms));
  }
  const auto side = [&](std::size_t index) {
    return (pads.is_list() ? pads.item(index % pads.size()) : pads).integer(0);
  };
  problem.height.pad_begin = side(0);
  problem.width.pad_begin = side(1);
  problem.height.pad_end = side(2);
  problem.width.pad_end = side(3);
}

// Runs before anything adds these numbers as ints.
void check_taps(const Field& kernel, Op op, const Axis& axis) {
  if (axis.output_padding > 0 && op == Op::Conv) {
    kernel.at("output_padding").fail("applies to conv_transpose only");
  }
  if (axis.output_padding >= std::max(axis.stride, axis.dilation)) {
    kernel.at("output_padding").fail("must be less than the stride or the dilation");
  }
  if (std::int64_t{axis.dilation} * (axis.kernel - 1) + 1 + axis.output_padding > kLargest) {
    kernel.find("dilations")
        .value_or(kernel.at("kernel"))
        .fail("the dilated kernel exceeds the limit of 2^31 - 1 positions");
  }
}

void check_extent(const Field& kernel, const Problem& problem, const Axis& axis, const char* name) {
  const std::int64_t pads = std::int64_t{axis.pad_begin} + axis.pad_end;
  const std::int64_t output = problem.output_size(axis);
  const bool conv = problem.op == Op::Conv;
  const char* hint = axis.dynamic ? " at the typical size" : "";
  if (output < 1 && conv) {
    kernel.at("kernel").fail(
        fmt::format("the output is empty: the kernel spans {}, but the padded input's {} is {}{}",
                    axis.span(), name, axis.size + pads, hint));
  }
  if (output < 1) {
    kernel.at("pads").fail(fmt::format("the output is empty: its {} is only {} before padding{}",
                                       name, output + pads, hint));
  }
  // The runtime has the same limit, which leaves room to round up to whole blocks.
  constexpr std::int64_t kLongestAxis = (std::int64_t{1} << 31) - (1 << 24);
  if ((conv ? axis.size : output) + pads > kLongestAxis) {
    kernel.find(conv ? "pads" : "strides")
        .value_or(kernel.at("input"))
        .fail(fmt::format("the padded {} exceeds the limit of 2^31 - 2^24", name));
  }
}

// Tiles and blocks are multiples of this, and must fit an int.
void check_spacing(const Field& kernel, const Axis& axis) {
  constexpr std::int64_t kWidestSpacing = 1 << 20;
  const int dilation = axis.kernel > 1 ? axis.dilation : 1;
  if (std::int64_t{axis.stride} * dilation <= kWidestSpacing) return;
  kernel.at(dilation > axis.stride ? "dilations" : "strides")
      .fail("the stride times the dilation exceeds the limit of 2^20");
}

void check_count(const Field& blamed, const char* what, const Sizes& sizes, int first_axis) {
  double count = 1;
  for (int axis = first_axis; axis < 4; ++axis) count *= static_cast<double>(sizes[axis]);
  if (count <= kLargest) return;
  blamed.fail(fmt::format("{} [{}] would exceed the limit of 2^31 - 1 ({}) elements", what,
                          fmt::join(sizes, ", "), kLargest));
}

void read_geometry(const Field& kernel, Problem& problem) {
  read_input(kernel, problem);
  problem.out_channels = kernel.at("out_channels").integer(1);
  if (const auto groups = kernel.find("groups")) {
    problem.groups = groups->integer(1);
    if (problem.in_channels % problem.groups != 0 || problem.out_channels % problem.groups != 0) {
      groups->fail(fmt::format("must divide the {} input channels and the {} out_channels",
                               problem.in_channels, problem.out_channels));
    }
  }
  read_pair(kernel.at("kernel"), 1, &Axis::kernel, problem);
  read_pair(kernel.find("strides"), 1, &Axis::stride, problem);
  read_pair(kernel.find("dilations"), 1, &Axis::dilation, problem);
  read_pair(kernel.find("output_padding"), 0, &Axis::output_padding, problem);
  check_taps(kernel, problem.op, problem.height);
  check_taps(kernel, problem.op, problem.width);
  if (const auto pads = kernel.find("pads")) read_pads(*pads, problem);

  check_count(kernel.find("typical").value_or(kernel.at("input")), "one batch item of the input",
              problem.input_sizes(), 1);
  check_count(kernel.at("out_channels"), "the weights", problem.weights_sizes(), 0);
  check_extent(kernel, problem, problem.height, "height");
  check_extent(kernel, problem, problem.width, "width");
  check_count(kernel.at("out_channels"), "one batch item of the output", problem.output_sizes(), 1);
  check_spacing(kernel, problem.height);
  check_spacing(kernel, problem.width);
}

Activation read_activation(const Field& field) {
  constexpr const char* kForms = R"({"clamp": [low, high]} or {"leaky_relu": slope})";
  if (!field.is_object()) return field.word(kActivations, kForms);
  field.allow_keys({"clamp", "leaky_relu"});
  const std::optional<Field> slope = field.find("leaky_relu");
  if (slope.has_value() == field.find("clamp").has_value()) {
    field.fail(fmt::format("expected {}", kForms));
  }
  if (slope) return {Activation::Kind::LeakyRelu, 0, 0, slope->real()};
  const Field range = field.at("clamp");
  if (!range.is_list() || range.size() != 2) range.fail("expected [low, high]");
  const float low = range.item(0).is_null() ? -HUGE_VALF : range.item(0).real();
  const float high = range.item(1).is_null() ? HUGE_VALF : range.item(1).real();
  if (low > high) range.fail("low must not exceed high");
  return {Activation::Kind::Clamp, low, high};
}

// The one value, or the list's value for each of `channels`; 0 channels allows no list.
std::vector<Field> per_channel(const Field& field, std::size_t channels) {
  if (!field.is_list() || channels == 0) return {field};
  if (field.size() != channels) {
    field.fail(fmt::format("has {} entries; expected one number, or {}, one per output channel",
                           field.size(), channels));
  }
  std::vector<Field> items;
  for (std::size_t i = 0; i < channels; ++i) items.push_back(field.item(i));
  return items;
}

std::vector<float> read_scales(const Field& tensor, int channels) {
  tensor.allow_keys({"scale", "zero_point"});
  std::vector<float> scales;
  for (const Field& scale : per_channel(tensor.at("scale"), channels)) {
    scales.push_back(scale.real());
    if (scales.back() <= 0) scale.fail("expected a number that is above zero in float32");
  }
  return scales;
}

std::vector<int> read_zero_points(const Field& tensor, DType dtype, int channels) {
  if (!tensor.find("zero_point")) return {0};
  std::vector<int> points;
  for (const Field& point : per_channel(tensor.at("zero_point"), channels)) {
    points.push_back(point.integer(lowest_of(dtype), highest_of(dtype)));
  }
  return points;
}

Quantization read_quantization(const Field& field, const Problem& problem) {
  field.allow_keys({"input", "weights", "output", "rounding"});
  Quantization result;
  result.input_scale = read_scales(field.at("input"), 0)[0];
  result.input_zero_point = read_zero_points(field.at("input"), problem.dtype, 0)[0];
  result.weight_scales = read_scales(field.at("weights"), problem.out_channels);
  result.weight_zero_points =
      read_zero_points(field.at("weights"), problem.weights_dtype, problem.out_channels);
  result.output_scale = read_scales(field.at("output"), 0)[0];
  result.output_zero_point = read_zero_points(field.at("output"), problem.dtype, 0)[0];
  read_word(field, "rounding", kRoundings, result.rounding);
  for (const float scale : result.weight_scales) {
    if (std::isfinite(result.input_scale * scale / result.output_scale)) continue;
    field.at("output").at("scale").fail("the multiplier of the three scales overflows float32");
  }
  return result;
}

void read_arithmetic(const Field& kernel, Problem& problem) {
  read_word(kernel, "dtype", kDTypes, problem.dtype);
  problem.weights_dtype = problem.dtype;
  if (const auto bias = kernel.find("bias")) problem.bias = bias->boolean();
  if (const auto residual = kernel.find("residual")) problem.residual = residual->boolean();
  if (const auto field = kernel.find("activation")) problem.activation = read_activation(*field);

  const auto refuse = [&](const char* key, const char* family) {
    kernel.at(key).fail(
        fmt::format("applies to {} only, but dtype is {}", family, name_of(problem.dtype)));
  };
  if (!is_quantized(problem.dtype)) {
    if (kernel.find("weights_dtype")) refuse("weights_dtype", "8-bit kernels");
    if (kernel.find("quantization")) refuse("quantization", "8-bit kernels");
    return;
  }
  if (problem.residual) refuse("residual", "floats");
  if (problem.activation.kind > Activation::Kind::Clamp) refuse("activation", "floats");
  read_word(kernel, "weights_dtype", kDTypes, problem.weights_dtype);
  if (!is_quantized(problem.weights_dtype)) kernel.at("weights_dtype").fail("expected u8 or s8");
  problem.quantization = read_quantization(kernel.at("quantization"), problem);
}

}  // namespace

Problem read_problem(const Field& kernel) {
  kernel.allow_keys({"name",         "op",
                     "dtype",        "input",
                     "typical",      "layout",
                     "out_channels", "kernel",
                     "strides",      "dilations",
                     "pads",         "output_padding",
                     "groups",       "weights_layout",
                     "bias",         "residual",
                     "activation",   "algorithm",
                     "precision",    "weights_dtype",
                     "quantization", "repeat",
                     "max_error",    "weights_file",
                     "bias_file",    "input_zeros"});
  Problem problem;
  problem.name = kernel.at("name").text();
  if (const std::string fault = kernel_name_fault(problem.name); !fault.empty()) {
    kernel.at("name").fail(fault);
  }
  read_word(kernel, "op", kOps, problem.op);
  read_word(kernel, "layout", kLayouts, problem.layout);
  read_word(kernel, "weights_layout", kWeightsLayouts, problem.weights_layout);
  read_word(kernel, "algorithm", kAlgorithms, problem.algorithm);
  read_word(kernel, "precision", kPrecisions, problem.precision);
  if (const auto repeat = kernel.find("repeat")) problem.repeat = repeat->integer(1);
  if (const auto limit = kernel.find("max_error")) {
    problem.max_error = limit->real();
    if (problem.max_error <= 0) limit->fail("expected a number above 0");
  }
  if (const auto share = kernel.find("input_zeros")) {
    problem.input_zeros = share->real();
    if (problem.input_zeros < 0 || problem.input_zeros >= 1)
      share->fail("expected a share of at least 0 and less than 1");
  }
  read_geometry(kernel, problem);
  read_arithmetic(kernel, problem);
  return problem;
}

}  // namespace convc
