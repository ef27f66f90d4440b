// Compiled code, kept under $XDG_CACHE_HOME/convc for their owner alone. An entry holds a
// digest of its key and a checksum, and counts only for the very programs that wrote it. Anything
// else is a miss.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace convc {

// Where the cache cannot be used, it finds and stores nothing.
class KernelCache {
 public:
  // `cc` is the command that compiles the entries, or empty where LLVM makes their code.
  explicit KernelCache(const std::string& cc);

  [[nodiscard]] std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& bytes) const;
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
