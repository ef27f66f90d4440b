// One library being built: its folders, its C compiler and its child processes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/layer/target.h"

namespace convc {

struct BuildOptions {
  std::string cc;              // empty means default_cc()
  std::set<std::string> emit;  // of asm, opencl, cpp, stmt_html
  bool assertions = false;     // keep Halide's own checks of a layer's schedule, for tests
  int jobs = 0;                // processes that generate code; 0 means one for each processor
  bool embed = true;           // or else the weights stay out of the archive
  bool pack_at_build = false;  // a model's weights; a layer's always are
  // As kernels that are not in the cache are generated.
  std::function<void(int done, int total)> on_progress{};
};

// Work that runs in a child process, since LLVM aborts on failure. Each child starts from the same
// state, so the bytes do not depend on the order in which they run.
struct Job {
  std::string kernel;  // empty for work on the whole library
  std::function<void()> run;
};

struct Build {
  std::string name;
  Target target;
  BuildOptions options;           // whose `cc` is not empty
  std::filesystem::path work;     // every .o file in it joins the archive
  std::filesystem::path outputs;  // every file in it is published
  std::string triple;             // of what the C compiler makes

  [[nodiscard]] bool emits(const std::string& kind) const { return options.emit.count(kind) != 0; }
  // Writes `file` in `work`, and compiles it by its extension with the target's compiler.
  void compile(const std::string& file, const std::string& source) const;
  void run(const std::vector<Job>& jobs) const;
};

// Has `fill` make the objects and the library's own files, adds the archive and the shared headers,
// and only then moves all of it into the folder. A failure leaves the folder as it was.
void stage_library(const std::string& name, const Target& target,
                   const std::filesystem::path& folder, const BuildOptions& options,
                   const std::function<void(const Build&)>& fill);

// Code reaches its constants by 32-bit offsets, and the rest of the program needs room too.
constexpr std::uint64_t kMostEmbeddedBytes = (std::uint64_t{2048} - 16) << 20;
// Throws InputError, which ends with the remedy, for more than that.
void check_embedded_size(std::uint64_t bytes, const std::string& remedy);

}  // namespace convc
