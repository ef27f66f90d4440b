// How a work-group computes its block of the matrix product: one panel of columns, by block_rows().
//
//   for each stage of the reduction:           `steps` steps of `taps` pieces along x
//     copy the stage's operand and weights to local memory
//     for each work-item:                      column_items by row_items by the Format's parts
//       add to `rows` by `vectors` sums, which stay in registers
//
// Direct layers are one such kernel. Winograd has a kernel for each transform around it, and one
// that inspects tiles. It runs them on `pass_tiles` tiles at a time, so that its intermediates have
// a fixed size.
#pragma once

#include <array>

#include "generators/conv/geometry.h"

namespace convc {

enum class Staging : std::uint8_t {
  None,  // every work-item reads global memory
  Local,
  Prefetched,  // the next stage is read into registers during this one's arithmetic
  TwoBuffers   // likewise, into a second buffer, which saves a barrier
};

// What OpenCL 1.2 promises of local memory, and the work-group that every common GPU takes.
constexpr int kLocalBytes = 32 << 10;
constexpr int kMaxWorkItems = 256;
// Half of the largest buffer that OpenCL 1.2 promises.
constexpr int kFallbackMegabytes = 64;
// The elements of the widest load.
constexpr int kWideLoad = 4;
// In NCHW, Winograd's transforms pass this many tiles by channels through local memory, so that
// both their reads and their writes coalesce. An odd count meets no bank conflict.
constexpr int kTransposedTiles = 7;
constexpr int kTransposedChannels = 16;

// One loop of a copy that all work-items share.
struct CopyLoop {
  int extent = 1;
  int items = 1;
};

// Any values of the knobs give a valid tiling: each is lowered to the nearest that fits.
struct GpuTiling {
  GpuTiling(const Problem& problem, const Format& format, const Geometry& geometry,
            const Knobs& knobs, bool is_fallback = false);

  int rows = 1;
  int adjacent_rows = 1;  // a work-item's rows come in runs of this many
  int vectors = 1;
  int row_items = 1;
  int line_items =
      1;  // rows of the image; a depthwise layer finds their shared inputs in the cache
  int column_items = 1;
  int part_items = 1;
  int work_items = 1;

  Staging staging = Staging::None;
  int steps = 1;
  int taps = 1;
  int channels = 1;       // of one stage
  int channel_lanes = 1;  // how many of them one load takes
  int row_pitch = 1;      // of the operand in local memory
  int local_bytes = 0;
  int weight_lanes = 1;                  // how many weights one load takes
  std::array<CopyLoop, 3> operand_copy;  // c, x and piece_x
  std::array<CopyLoop, 6> weights_copy;  // in the packed order, from dot to piece_x

  // Depthwise: the inputs along x that a work-item's rows and taps share in registers, or 0.
  int shared_inputs = 0;

  int transform_lanes = 1;
  int pass_tiles = 1;

  [[nodiscard]] int block_rows() const { return rows * row_items; }
};

// Extent of the product's x at the typical size: pixels, a row's pixels, or Winograd's tiles.
double product_rows(const Problem& problem, const Format& format, const Geometry& geometry);

// Winograd's tiles in one pass, whose intermediates take about this much at most.
int tiles_per_pass(const Problem& problem, const Format& format, const Geometry& geometry,
                   int megabytes, int block_rows);

// Which of dot, part and lane has adjacent weights.
inline int adjacent_weights_axis(const Format& format) {
  if (format.dot > 1) return 0;
  return format.parts > 1 ? 1 : 2;
}

}  // namespace convc
