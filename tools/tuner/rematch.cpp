#include "tools/tuner/rematch.h"

#include <algorithm>
#include <map>

namespace convc {

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values.at(values.size() / 2);
}

std::vector<std::size_t> clear_winners(const std::vector<std::vector<double>>& times) {
  constexpr double kLeastGain = 0.015;
  const std::vector<double>& start = times.at(0);
  std::multimap<double, std::size_t> by_ratio;
  for (std::size_t i = 1; i < times.size(); ++i) {
    if (times[i].size() != start.size()) continue;
    std::vector<double> ratios;
    for (std::size_t round = 0; round < start.size(); ++round) {
      ratios.push_back(times[i][round] / start[round]);
    }
    const auto lost = std::count_if(ratios.begin(), ratios.end(), [](double r) { return r >= 1; });
    if (lost <= 1 && median(ratios) < 1 - kLeastGain) by_ratio.emplace(median(ratios), i);
  }
  std::vector<std::size_t> winners;
  for (const auto& entry : by_ratio) winners.push_back(entry.second);
  return winners;
}

}  // namespace convc
