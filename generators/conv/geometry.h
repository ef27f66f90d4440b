// The sizes and index maps that follow from a Problem and a Format. Algorithms, the packer and
// cost models all read them here, so the packed layout is declared once.
#pragma once

#include <cstdint>
#include <vector>

#include "core/layer/plan.h"
#include "generators/conv/axis_map.h"

namespace convc {

// Winograd's F(tile, taps) needs a dense window at stride 1. A dilated axis is `interleave` dense
// ones. A strided or long kernel is a sum of dense pieces, which join the reduction.
struct WinogradAxis {
  struct Piece {
    int offset;     // of its first sample from the tile's first
    int first_tap;  // of the AxisMap; the piece takes every `tap_step`th from there
  };
  int tile = 1;
  int taps = 1;
  int interleave = 1;
  int spacing = 1;  // between a tile's input samples
  int tap_step = 1;
  int run = 1;    // the count of tiles is rounded up to this, so that no vector of them spans rows
  int tiles = 1;  // at the typical size
  std::vector<Piece> pieces;

  [[nodiscard]] int points() const { return tile + taps - 1; }
};

struct AxisGeometry {
  AxisMap window;
  WinogradAxis winograd;  // F(1, 1) for a direct Format, so that each tap is a piece

  [[nodiscard]] int points() const { return winograd.points(); }
  [[nodiscard]] int pieces() const { return static_cast<int>(winograd.pieces.size()); }
  // A tile's field is the positions from its first sample to its last, `window.spacing` apart.
  [[nodiscard]] int field() const;
  // A point that every tap of a piece goes into. Where one of them is not finite, the packed
  // weights have NaN here, and the taps themselves at the other points, in order.
  [[nodiscard]] int telltale() const { return points() > 1 ? 1 : 0; }
  // The kernel index of a piece's tap, or -1.
  [[nodiscard]] int kernel_index(int phase, int piece, int tap) const {
    return window.kernel_index(phase, winograd.pieces[piece].first_tap + tap * winograd.tap_step);
  }
  // Whether any phase has a weight other than zero for this piece at this point.
  [[nodiscard]] bool contributes(int piece, int point) const;
};

struct Geometry {
  Geometry(const Problem& problem, const Format& format);

  AxisGeometry height;
  AxisGeometry width;

  int inputs = 1;  // the channels that one group reads, or one panel that joins groups

  // Columns run over groups, then phases, then channels; the two pitches include padding.
  // With Format::across_groups all channels count as one group here, and the phases of one panel's
  // channels are neighbours, since they read the same input.
  int column_groups = 1;
  int channels = 1;  // real ones per group and phase
  int phases = 1;
  int phase_pitch = 1;
  int group_pitch = 1;
  int panels = 1;

  // The reduction runs over pieces and a group's input channels, `step` channels at a time.
  // One partial sum covers `run_steps` steps of `run_width` by `run_height` pieces.
  int step = 1;
  int runs = 1;
  int run_steps = 1;
  int run_width = 1;
  int run_height = 1;
  bool has_partial_sums = false;

  // The channels that the product reads: the input's, reordered and padded to suit it.
  int source_channels = 1;

  // Packed weights, innermost first: dot, part, lane, vector, step, piece x, piece y, point x,
  // point y, panel. With Format::packs_taps there is one point, and `vector` runs on over a piece's
  // taps along x and then y, so that a run of steps lies together. Where operands are split,
  // `vector` runs over the leading parts and then over the remainders.
  std::vector<int> weight_extents;
  int weight_bytes = 4;  // of one element
  // Per-column terms of the epilogue, innermost first: lane, vector, row, panel.
  std::vector<int> term_extents;

  [[nodiscard]] int steps() const { return runs * run_steps; }
  [[nodiscard]] int depth() const { return steps() * step; }
  [[nodiscard]] int points() const { return height.points() * width.points(); }
  [[nodiscard]] int pieces() const { return height.pieces() * width.pieces(); }
  [[nodiscard]] int group_panels() const { return panels / column_groups; }
  [[nodiscard]] int run_channels() const { return run_steps * step; }
  // Doubles, since a Format may be too large to index; see fits().
  [[nodiscard]] double weight_count() const;
  [[nodiscard]] double term_count() const;
  [[nodiscard]] bool fits() const;
};

// Rows of the per-column terms. F16 arithmetic has a scale row for each Winograd point, and
// ScaledS16 has one for each run, piece and point, from the innermost.
constexpr int kBiasRow = 0;
constexpr int kScaleRow = 1;
constexpr int kShiftRow = 2;

// The bits of the bias of a direct Conv's column that has an infinite or NaN weight. None of its
// sums is finite, so a finite bias is lost on them, and a schedule learns here that zeros matter.
constexpr int kNotFiniteColumn = 0x00800bad;

int operand_bytes(Arithmetic arithmetic);

// Whether the packed weights are 16-bit floats, which are held as their bits.
constexpr bool packs_halves(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::F16 || arithmetic == Arithmetic::F16F32 ||
         arithmetic == Arithmetic::BF16x3;
}

// Whether each operand is a leading part and a remainder.
constexpr bool splits_operands(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::BF16x3 || arithmetic == Arithmetic::TF32x3;
}

// Whether a panel's columns all read the inputs of several groups; see matrix_tile.h.
inline bool joins_groups(const Format& format) {
  return format.matrix_tile && format.across_groups;
}

constexpr bool multiplies_bytes(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::U8S8 || arithmetic == Arithmetic::S8S8;
}

constexpr bool multiplies_shorts(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::S16 || arithmetic == Arithmetic::ScaledS16;
}

// Whether each partial sum's inputs are scaled to fit its operands; see scaling.h.
bool scales_inputs(const Problem& problem, const Format& format);
// So few that their roundings cannot add a thousandth to their norm.
constexpr int kLongestScaledRun = 512;

// Whether the Format leaves vectors to run across NCHW's pixels. Winograd then transforms along y
// only.
bool spans_pixels(const Problem& problem, const Format& format);

// Whether each output pixel reads just the input pixel at the same place.
bool is_pointwise(const Problem& problem);

}  // namespace convc
