// Generated kernels, kept under $XDG_CACHE_HOME/convc. An entry holds its whole key and a checksum,
// and counts only for the very build of the tool that wrote it. Anything else is a miss.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/layer/target.h"

namespace convc {

struct GeneratedKernel {
  std::size_t shared_scratch = 0, task_scratch = 0;
  std::string object;

  [[nodiscard]] std::string to_entry(const std::string& key) const;
  static std::optional<GeneratedKernel> from_entry(const std::string& entry,
                                                   const std::string& key);
};

class KernelCache {
 public:
  explicit KernelCache(System system = System::Linux);

  [[nodiscard]] std::optional<GeneratedKernel> find(const std::string& key) const;
  // Does nothing where the cache cannot be written.
  void store(const std::string& key, const GeneratedKernel& kernel) const;

 private:
  [[nodiscard]] std::filesystem::path file_of(const std::string& key) const;

  std::filesystem::path folder_;  // empty where there is no home
  std::string tool_;
};

}  // namespace convc
