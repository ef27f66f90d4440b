// Where a model's constants lie: in NAME.weights or the archive, and in the prepared memory.
//
//   weights file      header, other constants, each layer's weights and bias as the model has them
//   prepared memory   other constants, each layer's terms and packed weights, in step order
//   packed at build   header, the prepared memory of each variant
#pragma once

#include <map>
#include <string>

#include "compiler/plan/model_plan.h"
#include "runtime/src/model.h"

namespace convc {

struct WeightsFile {
  WeightsFile(const ModelPlan& plan, bool is_packed);

  // What `bytes` would take, without copying or packing anything.
  static std::size_t size_of(const ModelPlan& plan, bool is_packed);

  struct Sections {
    convc_rt_section weights, terms;
  };
  struct Variant {
    std::map<const ModelStep*, Sections> layers;
    std::size_t packed_size = 0;
    std::size_t packed_offset = 0;
  };

  std::map<ir::ValueId, std::size_t> constants;  // from the start of the other constants
  std::size_t constants_size = 0;
  std::map<ir::ValueId, std::size_t> raw;  // from the start of the file
  std::vector<Variant> variants;
  convc_rt_weights_header header{};
  std::uint64_t contents_hash = 0;  // of the unpacked constants, so the same for every target
  std::string bytes;

 private:
  // Finds every place, and leaves `bytes` empty.
  explicit WeightsFile(const ModelPlan& plan);

  std::size_t unpacked_size_ = CONVC_RT_ALIGNMENT;
};

}  // namespace convc
