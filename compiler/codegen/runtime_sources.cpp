#include "compiler/codegen/runtime_sources.h"

#include <fmt/format.h>

#include <regex>

#include "compiler/codegen/weights/packed_layout.h"

namespace convc {

std::string runtime_symbol(std::string_view text) {
  static const std::string prefix = [] {
    std::string sources;
    for (const auto& file : runtime_files()) sources += file.second;
    return fmt::format("convc_{:08x}_", stable_hash(sources) >> 32);
  }();
  static const std::regex internal("\\bconvc_rt_");
  return std::regex_replace(std::string(text), internal, prefix);
}

std::string amalgamate(const std::vector<const char*>& paths) {
  static const std::regex own_include("#include \"[^\"]*\"\n");
  std::string text;
  for (const char* path : paths) text += runtime_files().at(path);
  return runtime_symbol(std::regex_replace(text, own_include, ""));
}

std::string without_system_headers(const std::string& source) {
  // The compiler has cpuid.h itself.
  static const std::regex include("#include <(?!cpuid)[^>]*>");
  return amalgamate({"src/libc/libc.h"}) + std::regex_replace(source, include, "");
}

std::string runtime_declarations(const std::vector<const char*>& driver_headers) {
  static const std::string common =
      amalgamate({"include/convc/convc.h", "include/convc/model.h", "include/convc/picture.h",
                  "include/convc/session.h", "include/convc/stream.h", "src/runtime.h",
                  "src/float_mode.h", "src/reals.h", "src/model.h", "src/model/parts.h",
                  "src/model/pictures.h", "src/model/device_hold.h", "src/layer/layer.h"});
  return common + amalgamate(driver_headers);
}

const RuntimeObject kStepsObject = {
    "steps",
    {"src/cpu_features.h", "src/system_features.h", "src/errors.c", "src/buffers.c", "src/tasks.c",
     "src/variants.c", "src/steps.c"}};
const RuntimeObject kLayersObject = {
    "layers", {"src/layer/tensors.c", "src/layer/packed.c", "src/layer/run.c"}};
const RuntimeObject kModelsObject = {
    "models",
    {"src/model/sizes.c", "src/model/weights.c", "src/model/bands.c", "src/model/marks.c",
     "src/model/routines.c", "src/model/run.c"}};
const RuntimeObject kThreadObject = {"thread_values", {"src/model/thread_values.c"}};
const RuntimeObject kSessionsObject = {"sessions", {"src/model/session.c", "src/model/lookups.c"}};
const RuntimeObject kPicturesObject = {"pictures", {"src/model/pictures.c"}};
const RuntimeObject kPartsObject = {
    "model_parts", {"src/model/boxes.c", "src/model/stream.c", "src/model/tiles.c"}};

}  // namespace convc
