// Where everything lies in a kernel's packed weights.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/layer/plan.h"
#include "runtime/src/layer/layer.h"

namespace convc {

struct PackedLayout {
  PackedLayout(const Problem& problem, const std::vector<Plan>& plans);

  struct Sections {
    convc_rt_section weights;
    convc_rt_section terms;
  };
  convc_rt_packed_header header{};
  std::vector<Sections> plans;
};

// How the packer's five dimensions lie in the user's weights; see convc_rt_layer::weights_view.
struct WeightsDimension {
  int axis;
  int extent;
  int step;
};
std::array<WeightsDimension, CONVC_RT_MAX_DIMENSIONS> weights_view(const Problem& problem);

// Their strides in a dense array.
std::array<int, CONVC_RT_MAX_DIMENSIONS> weights_strides(const Problem& problem);

// FNV-1a, which is the same on every platform and in every release.
std::uint64_t stable_hash(std::string_view text);

}  // namespace convc
