// The rarer operators with a sliding window.
#include <fmt/format.h>

#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

Results causal_convolution(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 3);
  op.check_rank(1, 3);
  const std::int64_t dilation = checked_int(op.integer("dilation", 1), 1, "dilation");
  const Shape input = op.shape(0), state = {input[0], input[1], (op.shape(1)[2] - 1) * dilation};
  if (!state[2].constant() || !op.shape(1)[0].constant())
    throw InputError("its weights need fixed sizes");
  const ValueId past = op.has_input(3) ? op.input(3) : b.map(state, constant(op.type(0), 0));
  if (op.has_input(3)) op.check_rank(3, 3);
  b.require_equal(b.shape(past)[2], state[2], "the length of its state");
  const ValueId all = concatenated(b, {past, op.input(0)}, 2);
  const ValueId present =
      b.map(state, b.graph.element(all, {index(0), index(1), index(2) + size(input[2])}));
  if (element_count(input) == 0) return {op.input(0), present};
  // Without a state it pads, so that it can be streamed.
  const std::vector<std::int64_t> pads = {op.has_input(3) ? 0 : state[2].at({}), 0};
  const ValueId sum = op.as(
      "Conv",
      {op.has_input(3) ? all : op.input(0), op.input(1), op.has_input(2) ? op.input(2) : kNoValue},
      {{"group", op.shape(1)[0].at({})}, {"dilations", std::vector{dilation}}, {"pads", pads}})[0];
  return {
      op.word("activation", {"none", "silu", "swish"}) == "none" ? sum : op.as("Swish", {sum})[0],
      present};
}

// Each pixel sums the taps that land on it.
Results columns_to_image(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 3);
  const Shape image = op.sizes("image_shape", 1).value_or(Shape()),
              block = op.sizes("block_shape", 2).value_or(Shape());
  const std::size_t count = image.size();
  if (count == 0 || block.size() != count)
    throw InputError("its image_shape and block_shape must be equally long");
  const auto strides = op.per_axis("strides", count, 1),
             dilations = op.per_axis("dilations", count, 1),
             pads = op.per_axis("pads", 2 * count, 0);
  const Dim taps = element_count(block);
  Shape shape = {op.shape(0)[0], op.shape(0)[1] / taps}, windows;
  shape.insert(shape.end(), image.begin(), image.end());
  const Formulas tap = indices(static_cast<int>(count), static_cast<int>(shape.size()));
  Formulas window;
  Formula lands = constant(DType::Bool, 1);
  for (std::size_t i = 0; i < count; ++i) {
    b.require_positive(block[i], "a size of its blocks");
    windows.push_back((image[i] + pads[i] + pads[i + count] - (block[i] - 1) * dilations[i] - 1) /
                          strides[i] +
                      1);
    b.require_positive(windows[i], fmt::format("the number of its blocks along axis {}", i + 2));
    const Formula start = index(static_cast<int>(i) + 2) + pads[i] - tap[i] * dilations[i];
    window.push_back(clamp(floor_div(start, strides[i]), 0, size(windows[i] - 1)));
    lands = both(lands, equal(window[i] * strides[i], start));
  }
  b.require_equal(op.shape(0)[1], shape[1] * taps, "the size of its input's axis 1");
  b.require_equal(op.shape(0)[2], element_count(windows), "the size of its input's axis 2");
  const Formula term = op.element(
      0, {index(0), index(1) * size(taps) + flattened(tap, block), flattened(window, windows)});
  return {b.reduce(shape, {Reducer::Sum, block, select(lands, term, 0), {}})};
}

}  // namespace

Operators unfolding_operators() {
  return {{"CausalConvWithState", causal_convolution},
          {"Col2Im", columns_to_image},
          {"LpPool", lp_pool}};
}

}  // namespace convc
