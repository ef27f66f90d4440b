// Reading and replacing whole files, so that a failure never leaves a partial one.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace convc {

// Stops after `max_bytes`. Throws InputError, naming the file and the cause.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes = std::string::npos);

// Writes beside `path`, then renames over it.
void replace_file(const std::filesystem::path& path, std::string_view contents);

// A new, empty folder that is removed with its contents on destruction or interruption.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  // Compilers and LLVM can take this path, whatever characters the parent's has.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path real_path_, path_;
  int descriptor_ = -1;
};

// A file in memory, for a library that writes only to paths and aborts on a full disk.
class MemoryFile {
 public:
  MemoryFile();
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  [[nodiscard]] std::filesystem::path path() const;
  [[nodiscard]] std::string contents() const { return read_file(path()); }

 private:
  int descriptor_;
};

// Moves every file under `from` to the same place under `to`, on one file system. An
// interruption takes effect before the first file or after the last.
void publish_files(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace convc
