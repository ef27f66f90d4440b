#include "generators/conv/axis_map.h"

#include <algorithm>
#include <climits>
#include <numeric>

namespace convc {
namespace {

AxisMap map_conv(const Axis& axis) {
  AxisMap map;
  map.stride = axis.stride;
  map.spacing = axis.dilation;
  map.taps = axis.kernel;
  map.origin = {-axis.pad_begin};
  map.kernel_indices.resize(axis.kernel);
  std::iota(map.kernel_indices.begin(), map.kernel_indices.end(), 0);
  map.reads_padding = axis.pad_begin > 0 || axis.pad_end > 0 || axis.padding != Padding::Explicit;
  return map;
}

// Input i and weight k meet at output i * stride + k * dilation - pad_begin.
AxisMap map_transposed(const Axis& axis, bool shared_window, int out_size) {
  AxisMap map;
  // A lone input has no neighbour, so any stride is right; this one leaves each phase one tap.
  const bool lone_input = axis.size == 1 && !axis.dynamic;
  map.phases = lone_input ? std::max(axis.span(), out_size + axis.pad_begin) : axis.stride;
  map.shift = shared_window ? axis.pad_begin % map.phases : 0;

  std::vector<int> phase(axis.kernel);
  std::vector<int> offset(axis.kernel);
  map.origin.assign(map.phases, INT_MAX);
  for (int k = 0; k < axis.kernel; ++k) {
    const int position = k * axis.dilation - axis.pad_begin + map.shift;
    phase[k] = (position % map.phases + map.phases) % map.phases;
    offset[k] = (phase[k] - position) / map.phases;
    map.origin[phase[k]] = std::min(map.origin[phase[k]], offset[k]);
  }
  const int lowest = *std::min_element(offset.begin(), offset.end());
  for (int& origin : map.origin) {
    if (shared_window || origin == INT_MAX) origin = lowest;
  }

  int spacing = 0;
  int reach = 0;
  for (int k = 0; k < axis.kernel; ++k) {
    offset[k] -= map.origin[phase[k]];
    spacing = std::gcd(spacing, offset[k]);
    reach = std::max(reach, offset[k]);
  }
  map.spacing = std::max(spacing, 1);
  map.taps = reach / map.spacing + 1;
  map.kernel_indices.assign(static_cast<std::size_t>(map.phases) * map.taps, -1);
  for (int k = 0; k < axis.kernel; ++k) {
    map.kernel_indices[phase[k] * map.taps + offset[k] / map.spacing] = k;
  }
  // Steps and inputs grow together, so what holds at this size holds at every size.
  const int steps = divide_up(out_size + map.shift, map.phases);
  map.reads_padding = lowest < 0 || lowest + map.footprint(steps) > axis.size;
  return map;
}

}  // namespace

int AxisMap::taps_of(int phase) const {
  int count = taps;
  while (count > 0 && kernel_index(phase, count - 1) < 0) --count;
  return count;
}

bool AxisMap::has_every_tap() const {
  return std::count(kernel_indices.begin(), kernel_indices.end(), -1) == 0;
}

int AxisMap::footprint(int count) const {
  const auto [first, last] = std::minmax_element(origin.begin(), origin.end());
  return (count - 1) * stride + (taps - 1) * spacing + *last - *first + 1;
}

AxisMap map_axis(const Problem& problem, const Axis& axis, bool shared_window) {
  const int out_size = static_cast<int>(problem.output_size(axis));
  AxisMap map =
      problem.op == Op::Conv ? map_conv(axis) : map_transposed(axis, shared_window, out_size);
  map.steps = divide_up(out_size + map.shift, map.phases);
  return map;
}

}  // namespace convc
