// Direct convolution, and transposed convolution by output phase:
//
//   output(channel, x * phases + phase - shift, ...) = sum over k and taps t of
//       input(k, x * stride + origin(phase) + t * spacing, ...) * weights(channel, phase, k, t)
//
// with y like x. axis_map.h gives the terms for each op.
#include "generators/convolution.h"

namespace convc {
namespace {

using Halide::Expr;

Expr phase_has_tap(const AxisMap& window, const Expr& phase, const Expr& tap) {
  std::vector<int> counts(window.phases);
  for (int p = 0; p < window.phases; ++p) counts[p] = window.taps_of(p);
  return tap < look_up(counts, phase);
}

}  // namespace

void define_sliding_window(Convolution& conv) {
  using dim::c, dim::piece_x, dim::piece_y, dim::x, dim::y, dim::n, dim::panel;
  const SizedAxis& width = conv.width;
  const SizedAxis& height = conv.height;
  const Format& format = conv.format;

  Convolution::Position position{x, y, n};
  Halide::Region rows = {{0, width.steps}, {0, height.steps}, {0, conv.inputs.batch}};
  if (format.flat_pixels) {
    position = {x % width.steps, x / width.steps % height.steps, x / width.steps / height.steps};
    rows = {{0, width.steps * height.steps * conv.inputs.batch}, {0, 1}, {0, 1}};
  }
  const Column column = conv.first_column();
  const auto tap_x = [&](const Expr& tap) {
    return width.origin(position.step_x, column.phase_x) + tap * width.window.spacing;
  };
  const auto tap_y = [&](const Expr& tap) {
    return height.origin(position.step_y, column.phase_y) + tap * height.window.spacing;
  };

  conv.pad_input(operand_type(format.arithmetic));
  conv.stages.operand = Halide::Func("operand");
  conv.stages.operand(c, piece_x, piece_y, x, y, n, panel) =
      conv.stages.source(conv.source_channel(), tap_x(piece_x), tap_y(piece_y), position.item);

  const auto needs = [&](const SizedAxis& axis, const Expr& phase, const Expr& tap) {
    if (format.fold_phases || axis.window.phases == 1) return Halide::Internal::const_true();
    return phase_has_tap(axis.window, phase, tap);
  };

  const bool skips_rows = format.skip_padding && height.window.reads_padding;
  conv.multiply(
      0, 0, [&](const Expr& tap) { return needs(width, column.phase_x, tap); },
      [&](const Expr& tap) {
        const Expr needed = needs(height, column.phase_y, tap);
        return skips_rows ? needed && tap_y(tap) >= 0 && tap_y(tap) < height.in_size : needed;
      });

  conv.write_output(conv.stages.total(dim::lane, dim::vector, x, y, n, panel), position, rows);
}

}  // namespace convc
