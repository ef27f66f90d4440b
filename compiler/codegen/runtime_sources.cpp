#include "compiler/codegen/runtime_sources.h"

#include <fmt/format.h>

#include <regex>

#include "compiler/codegen/packed_layout.h"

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

std::string amalgamate(std::initializer_list<const char*> paths) {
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

std::string runtime_declarations(bool with_opencl) {
  return amalgamate({"include/convc/convc.h", "src/layer.h"}) +
         (with_opencl ? amalgamate({"include/convc/opencl.h", "src/opencl/program.h"}) : "");
}

std::string opencl_runtime_definitions() {
  return amalgamate({"src/opencl/driver.h", "src/opencl/launch.h", "src/opencl/kernel.h",
                     "src/opencl/driver.c", "src/opencl/devices.c", "src/opencl/queues.c",
                     "src/opencl/limits.c", "src/opencl/program_cache.c", "src/opencl/program.c",
                     "src/opencl/memory.c", "src/opencl/launch.c", "src/opencl/enqueue.c",
                     "src/opencl/prepare.c"});
}

std::string opencl_model_definitions() {
  return amalgamate({"src/opencl/driver.h", "src/opencl/launch.h", "src/opencl/loaded_model.h",
                     "src/opencl/model_prepare.c", "src/opencl/model_enqueue.c",
                     "src/opencl/model_host.c"});
}

std::string cpu_runtime_definitions() {
  // A C++ file holds all of a library. An archive has this part as an object of its own.
  return "#ifdef __cplusplus\n" + amalgamate({"src/last_error.h"}) + "#endif\n" +
         amalgamate({"src/cpu_features.h", "src/system_features.h", "src/errors.c", "src/tensors.c",
                     "src/buffers.c", "src/packed.c", "src/tasks.c", "src/run.c"});
}

std::string model_runtime_declarations(bool with_opencl) {
  return runtime_declarations(with_opencl) +
         amalgamate({"include/convc/model.h", "include/convc/session.h", "include/convc/stream.h",
                     "src/reals.h", "src/model.h", "src/model/parts.h",
                     "src/model/device_hold.h"}) +
         (with_opencl ? amalgamate({"include/convc/opencl_model.h", "src/opencl/model.h"}) : "");
}

std::string model_runtime_definitions() {
  return amalgamate({"src/model/sizes.c", "src/model/weights.c", "src/model/steps.c",
                     "src/model/bands.c", "src/model/run.c"});
}

std::string model_part_definitions() {
  return amalgamate({"src/model/boxes.c", "src/model/stream.c", "src/model/tiles.c"});
}

std::string session_definitions() {
  return amalgamate({"src/model/session.c"});
}

}  // namespace convc
