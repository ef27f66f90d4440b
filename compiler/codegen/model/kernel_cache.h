// Generated kernels, kept under $XDG_CACHE_HOME/convc for their owner alone. An entry holds a
// digest of its key and a checksum, and counts only for the very programs that wrote it. Anything
// else is a miss.
#pragma once

#include <filesystem>
#include <functional>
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

// Where the cache cannot be used, it finds and stores nothing.
class KernelCache {
 public:
  // `cc` is the command that compiles the entries, or empty where Halide makes their code.
  KernelCache(System system, const std::string& cc);

  [[nodiscard]] std::optional<GeneratedKernel> find(const std::string& key) const;
  void store(const std::string& key, const GeneratedKernel& kernel) const;
  // For the C that the tool carries: copies the object from the cache, or has `compile` write it.
  void provide(const std::string& key, const std::filesystem::path& object,
               const std::function<void()>& compile) const;
  // Removes the entries that were used longest ago, until the rest are within the cache's limit.
  void trim() const;

 private:
  [[nodiscard]] std::filesystem::path file_of(const std::string& key) const;

  std::filesystem::path folder_;  // empty where there is none
  std::string makers_;
};

}  // namespace convc
