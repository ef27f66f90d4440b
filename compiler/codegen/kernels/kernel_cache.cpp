#include "compiler/codegen/kernels/kernel_cache.h"

#include <fmt/format.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <tuple>
#include <vector>

#include <map>
#include "core/support/files.h"
#include "core/support/process.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMostBytes = 256 << 20;

// Empty for a relative one, which would scatter caches over the user's projects.
fs::path absolute_path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value == '/' ? value : "";
}

// Kernels show a model's arithmetic, and their code ends up in the user's programs. So nobody else
// may read or write them.
bool make_private(const fs::path& folder) {
  fs::path above;
  for (const fs::path& part : folder) mkdir((above /= part).c_str(), S_IRWXU);
  struct stat status {};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() &&
         ((status.st_mode & (S_IRWXG | S_IRWXO)) == 0 || chmod(folder.c_str(), S_IRWXU) == 0);
}

fs::path private_folder() {
  fs::path base = absolute_path_in("XDG_CACHE_HOME");
  if (base.empty()) base = absolute_path_in("HOME") / ".cache";
  const fs::path folder = base / "convc" / "kernels";
  const bool is_usable =
      base.is_absolute() && make_private(folder.parent_path()) && make_private(folder);
  return is_usable ? folder : fs::path();
}

// Changes when the file is replaced. Reading all of Halide would take longer than a cached build.
std::string stamp_of(const fs::path& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) != 0) return {};
  return fmt::format("{} {} {}\n", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

// The program holds every schedule, those from outside the tree too. Halide and LLVM are among its
// libraries.
std::string describe_tool() {
  std::string text = digest_of(read_file("/proc/self/exe"));
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* all) {
        *static_cast<std::string*>(all) += stamp_of(library->dlpi_name);
        return 0;
      },
      &text);
  return text;
}

// The macros show what flags such as -march=native come to on this machine.
std::string describe_compiler(const std::string& cc) {
  const Command command = split_command(cc);
  const char* search_path = std::getenv("PATH");
  std::string stamp = command.at(0).find('/') == std::string::npos ? "" : stamp_of(command[0]);
  std::istringstream folders(search_path != nullptr ? search_path : "");
  for (std::string folder; stamp.empty() && std::getline(folders, folder, ':');)
    stamp = stamp_of(fs::path(folder) / command[0]);
  const auto answer_to = [&](Command question) {
    question.insert(question.begin(), command.begin(), command.end());
    return run_process(question).output;
  };
  return cc + "\n" + stamp + answer_to({"--version"}) + answer_to({"-x", "c", "-dM", "-E", "-"});
}

}  // namespace

KernelCache::KernelCache(const std::string& cc) : folder_(private_folder()) {
  static const std::string tool = describe_tool();
  static std::map<std::string, std::string> compilers = {{"", ""}};
  if (compilers.count(cc) == 0) compilers[cc] = describe_compiler(cc);
  makers_ = digest_of(tool + compilers[cc]);
}

fs::path KernelCache::file_of(const std::string& key) const {
  return folder_ / digest_of(makers_ + key);
}

std::optional<std::string> KernelCache::find(const std::string& key) const try {
  const fs::path file = file_of(key);
  if (folder_.empty() || !fs::is_regular_file(file)) return std::nullopt;
  std::error_code read_only;
  fs::last_write_time(file, fs::file_time_type::clock::now(), read_only);
  const std::string entry = read_file(file);
  const std::string bytes = entry.substr(entry.find('\n') + 1);
  const bool is_whole = entry.rfind(digest_of(makers_ + key + bytes) + '\n', 0) == 0;
  return is_whole ? std::optional(bytes) : std::nullopt;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

void KernelCache::store(const std::string& key, const std::string& bytes) const try {
  if (folder_.empty()) return;
  const fs::path file = file_of(key);
  fs::remove(file);
  replace_file(file, digest_of(makers_ + key + bytes) + '\n' + bytes);
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
} catch (const std::runtime_error&) {
  // The code is then compiled again next time.
}

void KernelCache::provide(const std::string& key, const fs::path& object,
                          const std::function<void()>& compile) const {
  if (const auto found = find(key)) return replace_file(object, *found);
  compile();
  store(key, read_file(object));
  trim();
}

// Other processes may be adding and removing entries meanwhile.
void KernelCache::trim() const {
  if (folder_.empty()) return;
  std::error_code gone;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, gone)) {
    const std::uintmax_t size = entry.file_size(gone);
    if (!gone) entries.emplace_back(entry.last_write_time(gone), size, entry.path());
  }
  std::sort(entries.rbegin(), entries.rend());
  std::uintmax_t total = 0;
  for (const auto& [time, size, file] : entries) {
    total += size;
    if (total > kMostBytes) fs::remove(file, gone);
  }
}

}  // namespace convc
