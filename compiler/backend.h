// A backend turns a library's kernels into object files.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "compiler/library.h"

namespace convc {

// One build in progress.
struct Build {
  const Library& library;
  const BuildOptions& options;
  std::filesystem::path work;     // every .o file in it joins the archive
  std::filesystem::path outputs;  // every file in it is published

  [[nodiscard]] bool emits(const std::string& kind) const { return options.emit.count(kind) != 0; }
  // Writes `file` in `work`, and compiles it by its extension with the target's compiler.
  void compile(const std::string& file, const std::string& source) const;
};

// Work that runs in a child process, since LLVM aborts on failure. Each child starts from the same
// state, so the bytes do not depend on the order in which they run.
struct Job {
  std::string kernel;  // empty for work on the whole library
  std::function<void()> run;
};

std::vector<Job> native_jobs(const Build& build);

// The whole library as one self-contained C++ file.
std::string portable_source(const Library& library);

// Bundles the objects, with no timestamps.
void write_archive(const Build& build, const std::filesystem::path& archive);

}  // namespace convc
