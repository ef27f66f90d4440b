// How a Format with `matrix_tile` holds its weights, and how they are rounded.
//
// Tensor cores multiply blocks of 8 columns by 16 bytes of the reduction, so `dot` is 16 bytes of
// weights. Of each block's results, four work-items get two columns each. Columns are therefore
// stored in an order that leaves each work-item with the adjacent channels of one vector:
//
//   stored column = (vector / 4 * lanes / 2 + lane / 2) * 8 + vector % 4 * 2 + lane % 2
//
// With Format::across_groups a panel joins small groups. It is then a dense layer over a range of
// the input's channels that holds all of theirs. A column's weights for the other groups are -0,
// and no real weight is, so that the schedule can keep those from an infinity.
#pragma once

#include <Halide.h>

#include <vector>

#include "generators/conv/geometry.h"

namespace convc {

// Where a weight is stored, in the dimensions of Geometry::weight_extents. Other Formats store
// each at its own coordinates.
std::vector<Halide::Expr> stored_place(const Format& format, std::vector<Halide::Expr> place);

// The first input channel of a panel that joins groups.
Halide::Expr first_joined_input(const Problem& problem, const Format& format, const Geometry& g,
                                const Halide::Expr& panel);

Halide::Expr rounded_to_tf32(const Halide::Expr& value);

// The bits of the BF16 that is nearest to the value, or else of the nearest to what that leaves.
Halide::Expr bf16_part(const Halide::Expr& value, const Halide::Expr& is_remainder);
// The same for TF32, as an F32.
Halide::Expr tf32_part(const Halide::Expr& value, const Halide::Expr& is_remainder);
Halide::Expr widen_bf16(const Halide::Expr& bits);

}  // namespace convc
