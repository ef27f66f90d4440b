#include "generators/conv/convolution.h"

namespace convc {

using Halide::Expr;

Column column_at(const Format& format, const Geometry& g, const Expr& lane, const Expr& vector,
                 const Expr& panel) {
  const Expr group = g.column_groups == 1 ? 0 : panel / g.group_panels();
  const Expr in_group = g.column_groups == 1 ? panel : panel % g.group_panels();
  const Expr slot = in_group * format.vectors + vector;
  const Expr index = slot * format.lanes + lane;

  // Each case divides the coarsest index that it can, so that lanes stay contiguous.
  Expr phase = 0;
  Expr first = slot * format.lanes;
  Expr offset = lane;
  if (g.phases > 1 && format.across_groups) {
    phase = panel % g.phases;
    first = (panel / g.phases * format.vectors + vector) * format.lanes;
  } else if (g.phases > 1 && g.phase_pitch % format.panel_width() == 0) {
    const int phase_panels = g.phase_pitch / format.panel_width();
    phase = in_group / phase_panels;
    first = (in_group % phase_panels * format.vectors + vector) * format.lanes;
  } else if (g.phases > 1 && g.phase_pitch % format.lanes == 0) {
    phase = slot / (g.phase_pitch / format.lanes);
    first = slot % (g.phase_pitch / format.lanes) * format.lanes;
  } else if (g.phases > 1) {
    phase = index / g.phase_pitch;
    first = index % g.phase_pitch;
    offset = 0;
  }

  Expr exists = Halide::Internal::const_true();
  if (g.phases > 1 && g.group_pitch > g.phases * g.phase_pitch) exists = is_below(phase, g.phases);
  if (g.channels < (g.phases > 1 ? g.phase_pitch : g.group_pitch)) {
    exists =
        exists && is_below(g.channels % format.lanes == 0 ? first : first + offset, g.channels);
  }
  const int phases_x = g.width.window.phases;
  return {group * g.channels + first + offset, phase % phases_x, phase / phases_x, exists};
}

SizedAxis::SizedAxis(const Problem& problem, const Axis& axis, const AxisGeometry& geometry,
                     const Expr& size, const std::optional<Band>& band)
    : AxisGeometry(geometry), in_size(size), given_(axis) {
  if (axis.padding != Padding::Explicit) {
    const Expr pads = max(axis.span() - 1 - (size - 1) % axis.stride, 0);
    run_time_origin = axis.padding == Padding::Same ? -(pads / 2) : pads / 2 - pads;
    out_size = (size + axis.stride - 1) / axis.stride;
  } else if (problem.op == Op::Conv) {
    out_size = (size + (axis.pad_begin + axis.pad_end - axis.span())) / axis.stride + 1;
  } else {
    out_size = (size - axis.size) * axis.stride + static_cast<int>(problem.output_size(axis));
  }
  if (band) {
    out_size = band->outputs;
    band_origin = band->first_output / window.phases * window.stride - band->first_input;
  }
  out_size = Halide::Internal::simplify(out_size);
  steps = Halide::Internal::simplify((out_size + window.shift + window.phases - 1) / window.phases);
}

Expr SizedAxis::origin(const Expr& step, const Expr& phase) const {
  const Expr position =
      step * window.stride +
      (run_time_origin.defined() ? run_time_origin : look_up(window.origin, phase));
  return band_origin.defined() ? position + band_origin : position;
}

Expr SizedAxis::has_tap(const Expr& phase, const Expr& tap) const {
  if (window.has_every_tap()) return is_below(tap, window.taps);
  // Only a transposed layer lacks taps. This is its kernel index times its dilation.
  const Expr place = phase + (given_.pad_begin - window.shift) -
                     (look_up(window.origin, phase) + tap * window.spacing) * window.phases;
  return is_below(place, given_.span()) && place % given_.dilation == 0;
}

Convolution::Convolution(const Problem& problem, const Format& format, const Inputs& inputs)
    : problem(problem),
      format(format),
      inputs(inputs),
      geometry(problem, format),
      height(problem, problem.height, geometry.height, inputs.height, inputs.row_band),
      width(problem, problem.width, geometry.width, inputs.width, inputs.column_band) {
  stages.inputs = inputs;
}

Expr Convolution::real_panel() const {
  return clamp(dim::panel, 0, geometry.panels - 1);
}

Expr Convolution::term(const Expr& row) const {
  return inputs.terms(dim::lane, dim::vector, row, real_panel());
}

Column Convolution::first_column() const {
  return column_at(format, geometry, 0, 0, dim::panel);
}

Expr Convolution::where_tap_exists(const Expr& input, const Column& column, const Expr& tap_x,
                                   const Expr& tap_y) const {
  if (is_quantized(problem.dtype)) return input;
  Expr exists = Halide::Internal::const_true();
  if (!width.window.has_every_tap()) exists = width.has_tap(column.phase_x, tap_x);
  if (!height.window.has_every_tap()) exists = exists && height.has_tap(column.phase_y, tap_y);
  if (Halide::Internal::is_const_one(exists)) return input;
  return select(exists, input, Halide::Internal::make_zero(input.type()));
}

Expr load_where(const Expr& condition, const Expr& load) {
  using Halide::Internal::Call;
  if (Halide::Internal::is_const_one(Halide::Internal::simplify(condition))) return load;
  return Call::make(load.type(), Call::if_then_else, {condition, load}, Call::PureIntrinsic);
}

Expr known_within(const Expr& index, const Expr& size) {
  return unsafe_promise_clamped(index, 0, size - 1);
}

Stages define_convolution(const Problem& problem, const Format& format, const Inputs& inputs) {
  Convolution conv(problem, format, inputs);
  if (format.algorithm == Algorithm::Winograd) {
    define_winograd(conv);
  } else {
    define_sliding_window(conv);
  }
  return conv.stages;
}

}  // namespace convc
