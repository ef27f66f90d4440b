// An OpProblem is one Map or Reduce with the layout of its tensors: all that its kernel depends on.
// This header leaves out Halide; see stages.h.
#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"

namespace convc {

// A size or stride, which the kernel is built for or else reads from its buffer.
struct Measure {
  std::int64_t typical = 1;
  bool is_fixed = true;
};

struct TensorLayout {
  DType type = DType::F32;
  std::vector<Measure> sizes, strides;
  std::vector<bool>
      is_banded;  // the buffer covers only a part of this axis, which need not begin at 0
  // On a device: its offset, and every stride but 1, is a multiple of this many elements.
  int alignment = 1;
};

// How a reduction is rounded: one of its axes may be summed in several interleaved parts.
struct OpFormat {
  int parted_axis = 0;
  int parts = 1;
  // A matrix product's factors are scaled to int16; see generators/conv/scaling.h. The right one is
  // that whose vectors run across the outputs.
  bool is_scaled = false;
  int right_side = 1;
};

// Loads name `inputs` by position, and each symbol is one of the kernel's integer parameters.
struct OpProblem {
  std::optional<ir::Reducer> reducer;
  ir::Shape extents;  // of the reduction
  ir::Formula term;
  ir::Formula finish;  // a Map's whole formula
  std::vector<TensorLayout> inputs;
  // For each input that LoadOr reads, its whole size along each axis; 0 where no index leaves it.
  std::vector<ir::Shape> bounds;
  TensorLayout output;
  ir::Symbols typical;   // of each parameter
  bool is_fast = false;  // a matrix product of floats may have 16-bit operands
  // With this it rounds alike on every target, like a layer with Format::fixed_rounding.
  std::optional<OpFormat> fixed_format{};

  [[nodiscard]] int rank() const { return static_cast<int>(output.sizes.size()); }
};

// A sum of products whose factors each serve several outputs.
bool is_matrix_product(const OpProblem& problem);
// One of F32 whose terms are fused with their additions, since no schedule unrolls so many.
bool is_fused_product(const OpProblem& problem);

// For each index, the distance in memory that one step along it covers in the largest input, or 0.
std::vector<std::int64_t> main_strides(const OpProblem& problem);

// The output's axes that need a loop, from the innermost in memory outwards.
std::vector<int> looped_axes(const OpProblem& problem);

}  // namespace convc
