// What --reproducible fixes. A model is first planned for one set of instructions, the yardstick.
// Every target then keeps those of its choices that change a bit, and makes the others for itself.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/layer/plan.h"
#include "generators/ops/operation.h"

namespace convc {

// It stands for all that rounds and is not in a Recipe: the algorithms' texts, the functions, the
// graph's rewrites, and how the runtime cuts tiles. tests/stored has digests of each version.
constexpr int kRecipeVersion = 1;

inline const std::string kYardstick = "x86-avx2";

struct Recipe {
  // Both are in the order of the steps. Where one is empty, the yardstick is asked.
  std::vector<Format> layers;
  std::vector<OpFormat> reductions;
  std::set<std::string> centred;  // nodes; see centre_weights()
  // With --max-workspace: the longest tile along each axis, and see place_tensors().
  std::vector<std::int64_t> tile;
  bool copies_skips = false;
};

// Those that name a part of a Format which changes its rounding.
Settings rounding_settings(const Settings& settings);

}  // namespace convc
