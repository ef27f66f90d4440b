#include "core/layer/problem.h"

#include <algorithm>

namespace convc {
namespace {

Sizes in_layout(Layout layout, std::int64_t n, std::int64_t h, std::int64_t w, std::int64_t c) {
  return layout == Layout::NHWC ? Sizes{n, h, w, c} : Sizes{n, c, h, w};
}

void resize(Op op, int size, Axis& axis) {
  axis.size = size;
  if (axis.padding != Padding::Explicit) apply_same_padding(op, axis.padding, axis);
}

}  // namespace

std::int64_t Problem::output_size(const Axis& axis) const {
  const std::int64_t pads = std::int64_t{axis.pad_begin} + axis.pad_end;
  if (op == Op::ConvTranspose) {
    return std::int64_t{axis.size - 1} * axis.stride - pads + axis.span() + axis.output_padding;
  }
  const std::int64_t room = axis.size + pads - axis.span();
  return room < 0 ? 0 : room / axis.stride + 1;
}

Sizes Problem::input_sizes() const {
  return in_layout(layout, batch, height.size, width.size, in_channels);
}

Sizes Problem::output_sizes() const {
  return in_layout(layout, batch, output_size(height), output_size(width), out_channels);
}

Sizes Problem::weights_sizes() const {
  switch (weights_layout) {
    case WeightsLayout::OHWI:
      return {out_channels, height.kernel, width.kernel, group_inputs()};
    case WeightsLayout::OIHW:
      return {out_channels, group_inputs(), height.kernel, width.kernel};
    case WeightsLayout::HWIO:
      return {height.kernel, width.kernel, group_inputs(), out_channels};
    case WeightsLayout::IOHW:
      break;
  }
  return {in_channels, group_outputs(), height.kernel, width.kernel};
}

double Problem::operations() const {
  const double pixels =
      op == Op::Conv ? 1.0 * out_height() * out_width() : 1.0 * height.size * width.size;
  return 2.0 * batch * pixels * out_channels * group_inputs() * height.kernel * width.kernel;
}

Problem Problem::at_size(int new_batch, int new_height, int new_width) const {
  Problem resized = *this;
  resized.batch = new_batch;
  resize(op, new_height, resized.height);
  resize(op, new_width, resized.width);
  return resized;
}

void apply_same_padding(Op op, Padding padding, Axis& axis) {
  int total = axis.span() + axis.output_padding - axis.stride;
  if (op == Op::Conv) total = std::max(axis.span() - 1 - (axis.size - 1) % axis.stride, 0);
  const int smaller = std::max(total, 0) / 2;
  axis.pad_begin = padding == Padding::Same ? smaller : std::max(total, 0) - smaller;
  axis.pad_end = total - axis.pad_begin;
  const bool varies = op == Op::Conv && axis.dynamic && axis.stride > 1 && axis.span() > 1;
  axis.padding = varies ? padding : Padding::Explicit;
}

}  // namespace convc
