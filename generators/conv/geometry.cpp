#include "generators/conv/geometry.h"

#include <algorithm>
#include <climits>
#include <functional>
#include <numeric>

namespace convc {
namespace {

constexpr int kTileRun = 16;  // the widest vector of F32

AxisGeometry axis_geometry(const Problem& problem, const Axis& axis, bool shared_window, int tile,
                           int taps) {
  AxisGeometry result{map_axis(problem, axis, shared_window), {}};
  const AxisMap& window = result.window;
  WinogradAxis& winograd = result.winograd;
  winograd.tile = tile;
  winograd.taps = taps;
  if (winograd.points() > 1) {
    const int common = std::gcd(window.stride, window.spacing);
    winograd.interleave = window.spacing / common;
    winograd.tap_step = window.stride / common;
  }
  winograd.spacing = window.stride * winograd.interleave;
  for (int residue = 0; residue < winograd.tap_step; ++residue) {
    for (int first = residue; first < window.taps; first += taps * winograd.tap_step) {
      winograd.pieces.push_back({first * window.spacing, first});
    }
  }
  winograd.tiles = std::min(winograd.interleave, window.steps) *
                   divide_up(divide_up(window.steps, winograd.interleave), tile);
  return result;
}

void lay_out_columns(const Problem& problem, const Format& format, Geometry& g) {
  const int panel = format.panel_width();
  g.column_groups = format.across_groups ? 1 : problem.groups;
  g.channels = problem.out_channels / g.column_groups;
  g.phases = g.height.window.phases * g.width.window.phases;
  g.phase_pitch = round_up(g.channels, panel);
  if (format.fold_phases) {
    // Narrow phases share a vector.
    const bool narrow = g.phases > 1 && g.channels * 2 <= format.lanes;
    g.phase_pitch = narrow ? g.channels : round_up(g.channels, format.lanes);
  }
  g.group_pitch = round_up(g.phases * g.phase_pitch, panel);
  g.panels = g.column_groups * (g.group_pitch / panel);
}

// The most channels that any panel's groups span, in whole steps. Their places soon repeat.
int joined_inputs(const Problem& problem, const Format& format) {
  const std::int64_t width = format.panel_width(), outputs = problem.group_outputs();
  const int inputs = problem.group_inputs();
  int steps = 1;
  for (std::int64_t first = 0;
       first < std::min<std::int64_t>(problem.out_channels, width * outputs * format.dot);
       first += width) {
    const auto last = std::min<std::int64_t>(first + width, problem.out_channels) - 1;
    steps = std::max(steps, divide_up(static_cast<int>(last / outputs + 1) * inputs, format.dot) -
                                static_cast<int>(first / outputs) * inputs / format.dot);
  }
  return steps * format.dot;
}

void lay_out_reduction(const Problem& problem, const Format& format, Geometry& g) {
  g.step = format.parts * format.dot;
  const int steps = divide_up(g.inputs, g.step);
  const int interval = format.sum_interval > 0 ? format.sum_interval : INT_MAX;
  g.runs = divide_up(steps, interval);
  // A few more runs are better than padded steps.
  for (int runs = g.runs; runs <= g.runs * 3 / 2; ++runs) {
    if (steps % runs == 0) {
      g.runs = runs;
      break;
    }
  }
  g.run_steps = divide_up(steps, g.runs);
  if (g.runs == 1 && !scales_inputs(problem, format) && g.width.pieces() <= interval / steps) {
    g.run_width = g.width.pieces();
    if (g.pieces() <= interval / steps) g.run_height = g.height.pieces();
  }
  g.has_partial_sums = g.runs > 1 || g.run_width * g.run_height < g.pieces();
  g.source_channels = g.depth() * (format.across_groups ? g.phase_pitch : problem.groups);
  if (joins_groups(format)) g.source_channels = round_up(problem.in_channels, g.step);
}

double product(const std::vector<int>& extents) {
  return std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies<>());
}

}  // namespace

int AxisGeometry::field() const {
  int last = 0;
  for (const WinogradAxis::Piece& piece : winograd.pieces) last = std::max(last, piece.first_tap);
  return last + (points() - 1) * winograd.tap_step + 1;
}

bool AxisGeometry::contributes(int piece, int point) const {
  // The last point is infinity, where a piece's transform is its last tap.
  const int tap = point == points() - 1 ? winograd.taps - 1 : 0;
  for (int phase = 0; phase < window.phases; ++phase) {
    for (int t = tap; t < winograd.taps; ++t) {
      if (kernel_index(phase, piece, t) >= 0) return true;
    }
  }
  return false;
}

Geometry::Geometry(const Problem& problem, const Format& format)
    : height(axis_geometry(problem, problem.height, format.fold_phases, format.tile_height,
                           format.taps_height)),
      width(axis_geometry(problem, problem.width, format.fold_phases, format.tile_width,
                          format.taps_width)) {
  if (format.algorithm == Algorithm::Winograd && spans_pixels(problem, format)) {
    width.winograd.run = kTileRun;
    width.winograd.tiles = round_up(width.winograd.tiles, kTileRun);
  }
  inputs = joins_groups(format) ? joined_inputs(problem, format) : problem.group_inputs();
  lay_out_columns(problem, format, *this);
  lay_out_reduction(problem, format, *this);
  weight_extents = {format.dot,     format.parts,    format.lanes,   format.vectors,  steps(),
                    width.pieces(), height.pieces(), width.points(), height.points(), panels};
  if (format.packs_taps) {
    weight_extents[3] *= format.taps_width * format.taps_height;
    weight_extents[7] = weight_extents[8] = 1;
  }
  if (splits_operands(format.arithmetic)) weight_extents[3] *= 2;
  weight_bytes = packs_halves(format.arithmetic) ? 2 : operand_bytes(format.arithmetic);
  int rows = kBiasRow + 1;
  if (is_quantized(problem.dtype)) rows = kShiftRow + 1;
  if (format.arithmetic == Arithmetic::F16) rows = kScaleRow + points();
  if (format.arithmetic == Arithmetic::ScaledS16) rows = kScaleRow + runs * pieces() * points();
  term_extents = {format.lanes, format.vectors, rows, panels};
}

double Geometry::weight_count() const {
  return product(weight_extents);
}

double Geometry::term_count() const {
  return product(term_extents);
}

bool Geometry::fits() const {
  return panels > 0 && weight_count() <= INT_MAX && term_count() <= INT_MAX;
}

int operand_bytes(Arithmetic arithmetic) {
  if (multiplies_bytes(arithmetic)) return 1;
  const bool is_narrow = arithmetic == Arithmetic::F16 || arithmetic == Arithmetic::F16F32 ||
                         multiplies_shorts(arithmetic);
  return is_narrow ? 2 : 4;
}

bool scales_inputs(const Problem& problem, const Format& format) {
  return format.arithmetic == Arithmetic::ScaledS16 ||
         (format.arithmetic == Arithmetic::F16 && problem.dtype == DType::F32);
}

bool spans_pixels(const Problem& problem, const Format& format) {
  return problem.layout == Layout::NCHW && !format.across_groups &&
         format.lanes * format.parts * format.dot * format.tile_width * format.taps_width == 1;
}

bool is_pointwise(const Problem& problem) {
  const auto pointwise = [](const Axis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0 &&
           axis.output_padding == 0;
  };
  return pointwise(problem.height) && pointwise(problem.width);
}

}  // namespace convc
