// What the cost models of a large GPU share. The device is an NVIDIA H100 or H200.
#pragma once

#include <cmath>
#include <initializer_list>

#include "schedules/schedule.h"

namespace convc {

constexpr int kUnits = 132;
constexpr int kWarp = 32;
constexpr double kLoadedCyclesPerSecond = 1755e6;
// Tensors of up to this size in all stay in the cache.
constexpr double kCacheBytes = 30e6;

// Limits overlap, but not perfectly: with a `power` of 1 they would add up.
inline double overlapped(double power, std::initializer_list<double> limits) {
  double sum = 0;
  for (const double limit : limits) sum += std::pow(limit, power);
  return std::pow(sum, 1 / power);
}

// Of the input and the output.
inline double image_bytes(const Problem& problem) {
  return 1.0 * problem.batch * size_of(problem.dtype) *
         (1.0 * problem.height.size * problem.width.size * problem.in_channels +
          1.0 * problem.out_height() * problem.out_width() * problem.out_channels);
}

// For Formats with across_groups.
CostModel depthwise_cost_model(const Problem& problem, const Format& format);

}  // namespace convc
