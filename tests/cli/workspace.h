// Runs the tool as a user does. CONVC_TOOL names another build of it.
#pragma once

#include <cstdlib>
#include <map>

#include "core/support/files.h"
#include "core/support/process.h"
#include "tests/test.h"

namespace convc {

namespace fs = std::filesystem;

// A folder with a space in its name, in which commands run.
class Workspace {
 public:
  Workspace() { fs::create_directory(path("")); }

  [[nodiscard]] fs::path path(const std::string& name) const {
    return folder_.path() / "my project" / name;
  }
  void write(const std::string& name, const std::string& text) const {
    replace_file(path(name), text);
  }
  void write(const std::string& name, const Array& array) const { write_npy(path(name), array); }

  [[nodiscard]] ProcessResult run(const std::string& line) const {
    Command command = split_command(line);
    const char* other = std::getenv("CONVC_TOOL");
    if (command[0] == "convc") command[0] = other != nullptr ? other : CONVC_BUILT_TOOL;
    command.insert(command.begin(), {"env", "-C", path("")});
    return run_process(command);
  }
  // Results go to standard output, and errors to standard error.
  std::string expect(int status, const std::string& line,
                     const std::vector<std::string>& parts = {}) const {
    const ProcessResult result = run(line);
    INFO(line << "\n" << result.output << result.errors);
    REQUIRE(result.status == status);
    check_mentions(status == 0 ? result.output : result.errors, parts);
    return result.output;
  }

  [[nodiscard]] std::map<std::string, std::size_t> file_hashes(const std::string& folder) const {
    std::map<std::string, std::size_t> hashes;
    for (const auto& entry : fs::recursive_directory_iterator(path(folder))) {
      hashes[entry.path().lexically_relative(path(folder))] =
          entry.is_directory() ? 0 : std::hash<std::string>()(read_file(entry.path()));
    }
    return hashes;
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace convc
