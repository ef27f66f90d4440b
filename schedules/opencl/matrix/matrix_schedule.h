// The schedule for NVIDIA's tensor cores. product.cl is its loop nest.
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
  int buffers = 2;  // stages that local memory holds
  int resident_groups = 1;
  int pass_tiles = 1;
  bool copies = false;  // the operand's chunks lie whole in the input, and need no gathering
  int spare_registers = 0;

  [[nodiscard]] int rows() const { return teams * team_tiles * kTeamRows; }
  // What one copying work-item has of a stage.
  [[nodiscard]] double item_chunks() const {
    return 1.0 * rows() * stage_chunks / (copying_teams * kTeamItems);
  }
  [[nodiscard]] int stages() const { return divide_up(chunks, stage_chunks); }
  [[nodiscard]] int stage_bytes() const { return (rows() + columns) * stage_chunks * kChunkBytes; }
};

// The chunks that one instruction multiplies, or for BF16x3 one set of three.
inline int instruction_chunks(const Format& format) {
  return format.arithmetic == Arithmetic::BF16x3 ? 4 : 2;
}

inline int reduction_chunks(const Format& format, const Geometry& g) {
  return g.depth() * operand_bytes(format.arithmetic) / kChunkBytes * g.pieces();
}

}  // namespace convc
