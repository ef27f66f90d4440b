#include "compiler/codegen/weights/weights_file.h"

#include <algorithm>
#include <cstring>

#include "compiler/codegen/weights/host_packing.h"
#include "compiler/codegen/weights/packed_layout.h"
#include "core/support/files.h"
#include "core/support/process.h"
#include "generators/conv/geometry.h"

namespace convc {
namespace {

std::size_t aligned(std::size_t size) {
  return (size + CONVC_RT_ALIGNMENT - 1) / CONVC_RT_ALIGNMENT * CONVC_RT_ALIGNMENT;
}

// The terms come first, so that prefetching runs on from one layer's weights into the next's.
PackedLayout::Sections reserve(const Problem& problem, const Plan& plan, std::size_t& size) {
  PackedLayout::Sections sections = PackedLayout(problem, {plan}).plans[0];
  sections.terms.offset = size;
  sections.weights.offset =
      size + aligned(static_cast<std::size_t>(Geometry(problem, plan.format).term_count()) * 4);
  size += packed_bytes(problem, plan);
  return sections;
}

WeightsFile::Variant lay_out_variant(const ModelPlan& plan, std::size_t index,
                                     std::size_t constants_size) {
  WeightsFile::Variant variant{{}, constants_size};
  for (const ModelStep& step : plan.steps) {
    std::size_t in_arena = 0;
    if (step.layer() != nullptr) {
      variant.layers[&step] = reserve(step.problem, step.plans[index],
                                      step.raw_weights ? in_arena : variant.packed_size);
    }
  }
  return variant;
}

std::string packed_variant(const ModelPlan& plan, std::size_t index,
                           const WeightsFile::Variant& variant, std::string_view constants) {
  std::vector<const ModelStep*> layers;
  for (const auto& entry : variant.layers) {
    if (!entry.first->raw_weights) layers.push_back(entry.first);
  }
  const TemporaryFolder folder;
  const auto file = [&](int layer) { return folder.path() / std::to_string(layer); };
  std::string image(constants);
  image.resize(variant.packed_size);
  run_in_children(
      static_cast<int>(layers.size()),
      [&](int i) {
        const ir::Convolution& layer = *layers[i]->layer();
        Constants given{*plan.graph.values[layer.weights].constant, {}};
        if (layer.bias != ir::kNoValue) given.bias = *plan.graph.values[layer.bias].constant;
        replace_file(file(i), pack_on_host(layers[i]->problem, {layers[i]->plans[index]}, given));
      },
      [&](int i) { return layers[i]->node.origins.front(); },
      [&](int i) {
        const std::string packed = read_file(file(i));
        const PackedLayout::Sections from =
            PackedLayout(layers[i]->problem, {layers[i]->plans[index]}).plans[0];
        const PackedLayout::Sections& to = variant.layers.at(layers[i]);
        packed.copy(&image[to.weights.offset], from.terms.offset - from.weights.offset,
                    from.weights.offset);
        packed.copy(&image[to.terms.offset], packed.size() - from.terms.offset, from.terms.offset);
      });
  return image;
}

}  // namespace

WeightsFile::WeightsFile(const ModelPlan& plan) {
  const auto append = [&](ir::ValueId value, std::map<ir::ValueId, std::size_t>& places,
                          std::size_t base) {
    if (value != ir::kNoValue && places.emplace(value, unpacked_size_ - base).second)
      unpacked_size_ += aligned(plan.graph.values[value].constant->bytes.size());
  };
  for (const ModelStep& step : plan.steps) {
    for (const Access& read : step.reads) {
      const Buffer& buffer = plan.buffers[read.place.buffer];
      if (buffer.kind == Buffer::Kind::Constant)
        append(buffer.source, constants, CONVC_RT_ALIGNMENT);
    }
    if (step.raw_weights) append(step.layer()->bias, constants, CONVC_RT_ALIGNMENT);
  }
  constants_size = unpacked_size_ - CONVC_RT_ALIGNMENT;
  for (const ModelStep& step : plan.steps) {
    if (step.layer() == nullptr || step.raw_weights) continue;
    append(step.layer()->weights, raw, 0);
    append(step.layer()->bias, raw, 0);
  }
  for (std::size_t i = 0; i < plan.variants.size(); ++i)
    variants.push_back(lay_out_variant(plan, i, constants_size));
}

std::size_t WeightsFile::size_of(const ModelPlan& plan, bool packs) {
  const WeightsFile layout(plan);
  if (!packs) return layout.unpacked_size_;
  std::size_t size = CONVC_RT_ALIGNMENT;
  for (const Variant& variant : layout.variants) size += variant.packed_size;
  return size;
}

WeightsFile::WeightsFile(const ModelPlan& plan, bool packs) : WeightsFile(plan) {
  is_packed = packs;
  bytes.resize(unpacked_size_);
  const auto copy = [&](ir::ValueId value, std::size_t place) {
    const std::vector<std::byte>& data = plan.graph.values[value].constant->bytes;
    std::copy(data.begin(), data.end(), reinterpret_cast<std::byte*>(&bytes[place]));
  };
  for (const auto& [value, place] : constants) copy(value, CONVC_RT_ALIGNMENT + place);
  for (const auto& [value, place] : raw) copy(value, place);
  const auto checksum = [&] {
    return convc_rt_checksum(bytes.data() + CONVC_RT_ALIGNMENT, bytes.size() - CONVC_RT_ALIGNMENT);
  };
  contents_hash = checksum();

  if (packs) {
    const std::string others = bytes.substr(CONVC_RT_ALIGNMENT, constants_size);
    bytes.resize(CONVC_RT_ALIGNMENT);
    for (std::size_t i = 0; i < variants.size(); ++i) {
      variants[i].packed_offset = bytes.size();
      bytes += packed_variant(plan, i, variants[i], others);
    }
  }
  header = {"convcmw", CONVC_RT_WEIGHTS_VERSION, packs ? checksum() : contents_hash, bytes.size()};
  std::memcpy(bytes.data(), &header, sizeof header);
}

}  // namespace convc
