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

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Moves every file under `from` to the same place under `to`, on one file system. An
// interruption takes effect before the first file or after the last.
void publish_files(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace convc
