#include "core/support/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "core/support/error.h"
#include "core/support/interruption.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

[[noreturn]] void fail(std::string_view action, const fs::path& path, int code) {
  const std::string message =
      fmt::format("{}: cannot {}: {}", path.string(), action, std::strerror(code));
  if (code == ENOSPC || code == EDQUOT || code == EFBIG || code == EIO) throw RunError(message);
  throw InputError(message);
}

void write_in_place(const fs::path& path, std::string_view contents, const fs::path& shown) {
  const File file(std::fopen(path.c_str(), "wbe"));
  if (!file ||
      (!contents.empty() && std::fwrite(contents.data(), contents.size(), 1, file.get()) != 1) ||
      std::fflush(file.get()) != 0) {
    fail("write", shown, errno);
  }
}

// Child processes can open it too.
fs::path path_of_descriptor(int descriptor) {
  return fmt::format("/proc/{}/fd/{}", getpid(), descriptor);
}

}  // namespace

std::string read_file(const fs::path& path, std::size_t max_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail("read", path, errno);
  std::string contents;
  std::error_code unknown;
  const std::size_t expected = fs::file_size(path, unknown);
  if (!unknown) contents.reserve(std::min(expected, max_bytes));
  std::vector<char> block(1 << 16);
  while (contents.size() < max_bytes && std::feof(file.get()) == 0) {
    const std::size_t wanted = std::min(block.size(), max_bytes - contents.size());
    contents.append(block.data(), std::fread(block.data(), 1, wanted, file.get()));
    if (std::ferror(file.get()) != 0) fail("read", path, errno);
  }
  return contents;
}

void replace_file(const fs::path& path, std::string_view contents) {
  // A device or a pipe is written to, and a link keeps pointing at the new contents.
  const bool exists = fs::exists(path);
  if (exists && !fs::is_regular_file(path)) return write_in_place(path, contents, path);
  const fs::path destination = exists ? fs::canonical(path) : fs::absolute(path);
  const TemporaryFolder folder(destination.parent_path());
  const fs::path staged = folder.path() / "file";
  write_in_place(staged, contents, path);
  if (exists) fs::permissions(staged, fs::status(destination).permissions());
  if (std::rename(staged.c_str(), destination.c_str()) != 0) fail("write", path, errno);
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  const fs::path where = parent.empty() ? fs::current_path() : fs::absolute(parent);
  std::string name = (where / ".convc-XXXXXX").string();
  const DeferredInterruption deferred;
  if (mkdtemp(name.data()) == nullptr) fail("write in this folder", where, errno);
  real_path_ = path_ = name;
  track_folder(name);
  // LLVM takes % for a pattern, and GCC copies a path into its assembly without escaping it.
  if (name.find_first_of("%\"\\\n") == std::string::npos) return;
  descriptor_ = open(name.c_str(), O_PATH | O_CLOEXEC);
  if (descriptor_ >= 0) path_ = path_of_descriptor(descriptor_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(real_path_, ignored);
  forget_folder(real_path_.string());
  if (descriptor_ >= 0) close(descriptor_);
}

MemoryFile::MemoryFile() : descriptor_(memfd_create("convc", MFD_CLOEXEC)) {
  if (descriptor_ < 0)
    throw RunError(fmt::format("cannot make a file in memory: {}", std::strerror(errno)));
}

MemoryFile::~MemoryFile() {
  close(descriptor_);
}

fs::path MemoryFile::path() const {
  return path_of_descriptor(descriptor_);
}

void publish_files(const fs::path& from, const fs::path& to) {
  // Whatever is in the way is found before the first file moves.
  std::vector<fs::path> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(from)) {
    const fs::path name = entry.path().lexically_relative(from);
    if (fs::exists(to / name) && fs::is_directory(to / name) != entry.is_directory()) {
      fail("write", to / name, entry.is_directory() ? ENOTDIR : EISDIR);
    }
    if (!entry.is_directory()) names.push_back(name);
  }
  const DeferredInterruption deferred;
  for (const fs::path& name : names) {
    std::error_code error;
    fs::create_directories((to / name).parent_path(), error);
    if (error) fail("write", to / name, error.value());
  }
  for (const fs::path& name : names) {
    if (std::rename((from / name).c_str(), (to / name).c_str()) != 0) {
      fail("write", to / name, errno);
    }
  }
}

}  // namespace convc
