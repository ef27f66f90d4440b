#include "compiler/codegen/model/kernel_cache.h"

#include <fmt/format.h>

#include <cstdlib>
#include <sstream>

#include "compiler/codegen/packed_layout.h"
#include "core/support/files.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder() {
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  if (chosen != nullptr && *chosen != '\0') return fs::path(chosen) / "convc" / "kernels";
  const char* home = std::getenv("HOME");
  return home == nullptr || *home == '\0' ? fs::path()
                                          : fs::path(home) / ".cache" / "convc" / "kernels";
}

std::string checksum_line(std::string_view body) {
  return fmt::format("{:016x}\n", stable_hash(body));
}

}  // namespace

std::string GeneratedKernel::to_entry(const std::string& key) const {
  const std::string body = fmt::format("{}\n{} {}\n", key, shared_scratch, task_scratch) + object;
  return checksum_line(body) + body;
}

std::optional<GeneratedKernel> GeneratedKernel::from_entry(const std::string& entry,
                                                           const std::string& key) {
  const std::string body = entry.substr(entry.find('\n') + 1);
  if (entry.rfind(checksum_line(body) + key + "\n", 0) != 0) return std::nullopt;
  const std::size_t object = body.find('\n', key.size() + 1) + 1;
  GeneratedKernel kernel{0, 0, body.substr(object)};
  std::istringstream(body.substr(key.size(), object - key.size())) >> kernel.shared_scratch >>
      kernel.task_scratch;
  return kernel;
}

// The program holds every schedule, those from outside the tree too.
KernelCache::KernelCache(System system) : folder_(cache_folder()) {
  static const std::string tool = fmt::format("{:016x} ", stable_hash(read_file("/proc/self/exe")));
  tool_ = tool + rules_of(system).name + " ";
}

fs::path KernelCache::file_of(const std::string& key) const {
  return folder_ / fmt::format("{:016x}", stable_hash(tool_ + key));
}

std::optional<GeneratedKernel> KernelCache::find(const std::string& key) const try {
  if (folder_.empty() || !fs::is_regular_file(file_of(key))) return std::nullopt;
  return GeneratedKernel::from_entry(read_file(file_of(key)), tool_ + key);
} catch (const std::runtime_error&) {
  return std::nullopt;
}

void KernelCache::store(const std::string& key, const GeneratedKernel& kernel) const try {
  if (folder_.empty()) return;
  fs::create_directories(folder_);
  fs::remove(file_of(key));
  replace_file(file_of(key), kernel.to_entry(tool_ + key));
} catch (const std::runtime_error&) {
  // The kernel is then generated again next time.
}

}  // namespace convc
