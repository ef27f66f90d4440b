// source(c, x, y, n) = input(channel(c), x, y, n) inside the image, and padding outside it.
//
// Its channels are ordered for the product. Each group's are padded to the reduction's depth.
// With Format::across_groups they run over a panel's columns, then the depth, then the panels,
// so that each lane finds its own group's input beside those of its neighbours. Panels that join
// groups read the input's own order.
#include "generators/conv/convolution.h"
#include "generators/conv/matrix_tile.h"

namespace convc {
namespace {

using Halide::cast;
using Halide::Expr;

struct InputChannel {
  Expr index;
  Expr exists;
};

InputChannel input_channel(const Convolution& conv) {
  const Problem& problem = conv.problem;
  const int depth = conv.geometry.depth();
  using dim::c;
  const Expr always = Halide::Internal::const_true();
  if (joins_groups(conv.format))
    return {c, problem.in_channels % conv.geometry.step == 0 ? always : c < problem.in_channels};
  if (conv.format.across_groups) {
    const int width = conv.format.panel_width();
    const Expr column = depth == 1 ? c : c / (width * depth) * width + c % width;
    const Expr k = c / width % depth;
    const Expr index = column / problem.group_outputs() * problem.group_inputs() + k;
    Expr exists = problem.out_channels % width == 0 ? always : column < problem.out_channels;
    if (depth > problem.group_inputs()) exists = exists && k < problem.group_inputs();
    return {index, exists};
  }
  // A schedule may transform a whole vector of channels even if there are fewer.
  const bool narrow = conv.format.algorithm == Algorithm::Winograd && problem.groups == 1 &&
                      depth < conv.format.lanes;
  if (depth == problem.group_inputs() && !narrow) return {c, always};
  if (problem.groups == 1) return {c, c < problem.in_channels};
  return {c / depth * problem.group_inputs() + c % depth, c % depth < problem.group_inputs()};
}

Expr convert(const Convolution& conv, const Expr& stored, Halide::Type type) {
  if (!is_quantized(conv.problem.dtype)) {
    if (type.bits() == 32) return to_float(stored, conv.inputs.half);
    return reinterpret(type, stored.type().bits() == 32 ? conv.inputs.half.narrow(stored) : stored);
  }
  if (type.bits() > 8) {
    const Halide::Type wide = Halide::Int(type.bits());
    return cast(type, cast(wide, stored) - conv.problem.quantization.input_zero_point);
  }
  if (stored.type() == type) return stored;
  return reinterpret(type, Halide::reinterpret<std::uint8_t>(stored) ^ 0x80);
}

// Only bytes keep their zero point; the packer takes it out through the bias.
Expr padding(const Problem& problem, Halide::Type type) {
  if (type.bits() > 8) return Halide::Internal::make_zero(type);
  return Halide::Internal::make_const(
      type, problem.quantization.input_zero_point + byte_offset(problem.dtype, type));
}

}  // namespace

void Convolution::pad_input(Halide::Type type) {
  using dim::c, dim::x, dim::y, dim::n;
  // A Winograd tile mixes all its samples, so even those past the last output must be padding.
  const auto inside = [](const SizedAxis& axis, const Expr& position) {
    if (!axis.window.reads_padding && axis.points() == 1) return Halide::Internal::const_true();
    return position >= 0 && position < axis.in_size;
  };
  const InputChannel channel = input_channel(*this);
  const Expr index =
      Halide::Internal::is_const_one(channel.exists) && problem.groups == 1 && !format.across_groups
          ? channel.index
          : known_within(channel.index, problem.in_channels);
  const auto read = [&](const Expr& column, const Expr& row,
                        const Expr& wanted = Halide::Internal::const_true()) {
    const Expr stored = inputs.input(index, column, row, clamp(n, 0, inputs.batch - 1));
    Expr value = convert(*this, load_where(channel.exists && wanted, stored), type);
    // Padded channels meet zero weights, so they only have to be finite.
    if (geometry.depth() == problem.group_inputs() && !joins_groups(format)) return value;
    return select(channel.exists, value, Halide::Internal::make_zero(type));
  };
  stages.source = Halide::Func("source");
  stages.source(c, x, y, n) =
      select(inside(width, x) && inside(height, y),
             read(clamp(x, 0, width.in_size - 1), clamp(y, 0, height.in_size - 1)),
             padding(problem, type));
  const Expr in_image = x >= 0 && x < width.in_size && inside(height, y);
  stages.masked = Halide::Func("masked");
  stages.masked(c, x, y, n) = select(
      in_image, read(known_within(x, width.in_size), clamp(y, 0, height.in_size - 1), in_image),
      padding(problem, type));
  // A phase that lacks a tap may look outside the image even where no real tap does.
  const auto within = [&](const SizedAxis& axis, const Expr& position) {
    return problem.op == Op::Conv ? inside(axis, position) : is_below(position, axis.in_size);
  };
  const Expr exists = within(width, x) && within(height, y);
  stages.guarded = Halide::Func("guarded");
  stages.guarded(c, x, y, n) =
      select(exists, read(known_within(x, width.in_size), known_within(y, height.in_size), exists),
             padding(problem, type));
  stages.unpadded = Halide::Func("unpadded");
  stages.unpadded(c, x, y, n) =
      read(known_within(x, width.in_size), known_within(y, height.in_size));
}

Expr Convolution::source_channel() const {
  const Expr panel = real_panel();
  if (joins_groups(format)) return first_joined_input(problem, format, geometry, panel) + dim::c;
  if (!format.across_groups) return panel / geometry.group_panels() * geometry.depth() + dim::c;
  return panel / geometry.phases * (format.panel_width() * geometry.depth()) + dim::c;
}

}  // namespace convc
