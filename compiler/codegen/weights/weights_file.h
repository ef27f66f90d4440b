// Where a model's constants lie: in NAME.weights or the archive, and in the prepared memory.
//
//   weights file      header, other constants, each layer's weights and bias as the model has them
//   prepared memory   other constants, each layer's terms and packed weights, in step order
//   packed at build   header, the prepared memory of each variant
#pragma once

#include <map>
#include <string>

#include "compiler/codegen/weights/packed_layout.h"
#include "compiler/plan/model_plan.h"

namespace convc {

struct WeightPlaces {
  struct Variant {
    std::map<const ModelStep*, PackedLayout::Sections> layers;
    std::size_t packed_size = 0;
    std::size_t packed_offset = 0;
  };

  bool is_packed = false;
  std::map<ir::ValueId, std::size_t> constants;  // from the start of the other constants
  std::size_t constants_size = 0;
  std::map<ir::ValueId, std::size_t> raw;  // from the start of the file
  std::vector<Variant> variants;
  convc_rt_weights_header header{};
};

struct WeightsFile : WeightPlaces {
  WeightsFile(const ModelPlan& plan, bool packs);

  // What `bytes` would take, without copying or packing anything.
  static std::size_t size_of(const ModelPlan& plan, bool packs);

  std::uint64_t contents_hash = 0;  // of the unpacked constants, so the same for every target
  std::string bytes;

 private:
  // Finds every place, and leaves `bytes` empty.
  explicit WeightsFile(const ModelPlan& plan);

  std::size_t unpacked_size_ = CONVC_RT_ALIGNMENT;
};

}  // namespace convc
