// The fastest of many noisy times flatters its plan, so the leaders run again, in turn with the
// starting plan, before one of them may replace it.
#pragma once

#include <cstddef>
#include <vector>

namespace convc {

constexpr int kRematchRounds = 5;
constexpr int kFinalists = 3;

// `times[i]` holds one time a round for contestant i, and the first is the starting plan. Returns
// those that beat it clearly, the fastest first. One that missed a round is left out.
std::vector<std::size_t> clear_winners(const std::vector<std::vector<double>>& times);

double median(std::vector<double> values);

}  // namespace convc
