// The schedule for NVIDIA's tensor cores. product.cl is its loop nest, or else thin.cl.
#pragma once

#include "generators/conv/geometry.h"
#include "schedules/opencl/opencl_schedule.h"

namespace convc {

class MatrixSchedule : public OpenclSchedule {
 public:
  using OpenclSchedule::OpenclSchedule;

  [[nodiscard]] Platform platform() const override;
  [[nodiscard]] bool applies(const Problem& problem) const override;
  [[nodiscard]] Offer offer(const Problem& problem) const override;
  [[nodiscard]] bool supports(const Format& format) const override;
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem,
                                        const Format& format) const override;
  [[nodiscard]] CostModel cost_model(const Problem& problem, const Format& format) const override;
  void apply(const Problem& problem, const Plan& plan, Lowering& lowering) const override;
};

// Tensor cores read their operands in chunks of this many bytes.
constexpr int kChunkBytes = 16;
// Four warps multiply this many rows at once.
constexpr int kTeamItems = 128;
constexpr int kTeamRows = 64;

inline bool can_be_thin(const Format& format) {
  return format.algorithm == Algorithm::Direct && format.arithmetic == Arithmetic::F16F32 &&
         format.panel_width() <= 64;
}

// That of thin.cl, which a plan has if it joins groups or its knob `splits` is above 0.
struct ThinTiling {
  static bool is_chosen(const Format& format, const Knobs& knobs) {
    return joins_groups(format) || (can_be_thin(format) && knobs.at("splits") > 0);
  }
  ThinTiling(const Format& format, const Geometry& geometry, const Knobs& knobs);

  int columns = 8, chunks = 2;
  int splits = 1;
  int row_warps = 1;
  int warp_tiles = 1;  // of 16 rows each
  int ahead = 1;

  [[nodiscard]] int rows() const { return 16 * warp_tiles * row_warps; }
  [[nodiscard]] int items() const { return 32 * splits * row_warps; }
  [[nodiscard]] int turns() const { return divide_up(chunks, 4 * splits); }
  [[nodiscard]] int rounds() const { return divide_up(turns(), ahead); }
  [[nodiscard]] int sums() const { return warp_tiles * columns / 2; }
  [[nodiscard]] int step_loads() const { return 2 * warp_tiles + columns / 8; }
  [[nodiscard]] int registers() const { return sums() + 4 * ahead * step_loads() + 30; }
  [[nodiscard]] int local_bytes() const { return 4 * (splits > 1 ? items() * sums() : 1); }
};

// Any values of the knobs give a valid tiling: each is lowered to the nearest that fits.
struct MatrixTiling {
  MatrixTiling(const Problem& problem, const Format& format, const Geometry& geometry,
               const Knobs& knobs);

  int columns = 8;
  int teams = 1;       // that multiply
  int team_tiles = 1;  // of kTeamRows rows each
  int copying_teams = 1;
  int chunks = 2;  // in the whole reduction
  int stage_chunks = 2;
  int weight_chunks = 1;  // for each chunk of the operand
  int buffers = 2;        // stages that local memory holds
  int resident_groups = 1;
  int pass_tiles = 1;
  bool copies = false;   // the operand's chunks lie whole in the input, and need no gathering
  int pixel_chunks = 1;  // how many of a row's lie together in the input
  int spare_registers = 0;
  // A stage may serve a line of taps, for which its operand has `halo` more rows; see layout.cl.
  int taps = 1, halo = 0;
  int unshared_chunks = 2, unshared_bytes = 0;  // of a stage on a device that does not do that

  [[nodiscard]] int rows() const { return teams * team_tiles * kTeamRows; }
  [[nodiscard]] int operand_chunks() const {
    return (rows() + round_up(halo, 8)) * (stage_chunks == 6 ? 8 : stage_chunks);
  }
  // What one copying work-item has of a stage.
  [[nodiscard]] double item_chunks() const {
    return 1.0 * operand_chunks() / (copying_teams * kTeamItems);
  }
  [[nodiscard]] int stages() const { return divide_up(chunks, taps * stage_chunks); }
  [[nodiscard]] int stage_bytes() const {
    return (operand_chunks() + taps * columns * weight_chunks * stage_chunks) * kChunkBytes;
  }
};

// The chunks that one instruction multiplies, or where operands are split one set of three.
inline int instruction_chunks(const Format& format) {
  return format.arithmetic == Arithmetic::BF16x3 ? 4 : 2;
}

inline int reduction_chunks(const Format& format, const Geometry& g) {
  return g.depth() * operand_bytes(format.arithmetic) / kChunkBytes * g.pieces();
}

}  // namespace convc
