// Along one axis, every layer is a window that slides over the input. Step q of phase p computes
//
//   output[q * phases + p - shift] = sum over t < taps of
//       input[q * stride + origin[p] + t * spacing] * weights[kernel_index(p, t)]
//
// A conv has one phase. A transposed layer has one per output position within its stride, each
// with only the taps that meet a real input, so that no inserted zero is multiplied.
#pragma once

#include <algorithm>
#include <vector>

#include "core/layer/problem.h"

namespace convc {

constexpr int divide_up(int value, int divisor) {
  return value / divisor + (value % divisor > 0 ? 1 : 0);
}
constexpr int round_up(int value, int multiple) {
  return divide_up(value, multiple) * multiple;
}
constexpr int largest_divisor(int value, int at_most) {
  int divisor = std::clamp(at_most, 1, value);
  while (value % divisor != 0) --divisor;
  return divisor;
}

struct AxisMap {
  int phases = 1;
  int shift = 0;
  int stride = 1;
  int spacing = 1;
  int taps = 1;   // of the phase that has most
  int steps = 1;  // values of q, at the axis's typical size
  std::vector<int> origin;
  std::vector<int> kernel_indices;  // by phase, then tap; -1 where the phase lacks the tap
  bool reads_padding = false;       // at any size that the axis may have

  [[nodiscard]] int kernel_index(int phase, int tap) const {
    return tap < taps ? kernel_indices[phase * taps + tap] : -1;
  }
  // One more than the last tap that the phase has.
  [[nodiscard]] int taps_of(int phase) const;
  [[nodiscard]] bool has_every_tap() const;  // in every phase
  // Input positions that `count` consecutive steps read, over all phases.
  [[nodiscard]] int footprint(int count) const;
};

// With `shared_window`, all phases have the same origin, so that they can share input loads.
AxisMap map_axis(const Problem& problem, const Axis& axis, bool shared_window);

}  // namespace convc
