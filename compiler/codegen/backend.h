// A Backend is all that depends on the kind of code that a target runs: machine code for a CPU, an
// OpenCL program with its host code, or C++ source. What depends on the chip is a Schedule.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "compiler/codegen/library.h"
#include "compiler/codegen/public_names.h"

namespace Halide {
class Module;
}

namespace convc {

struct HalfCodec;
struct Lowering;
struct OpLowering;
struct Platform;
struct RunResources;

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

class Backend {
 public:
  virtual ~Backend() = default;

  // Whether kernels run on a device, whose driver the program loads and which compiles them.
  [[nodiscard]] virtual bool has_device() const { return false; }
  // Whether the arithmetic is in machine code that convc generates, and so can inspect.
  [[nodiscard]] virtual bool has_machine_code() const { return true; }
  // Whether every machine that runs its code can compute in F64.
  [[nodiscard]] virtual bool has_doubles() const { return true; }
  // Whether it has this kind of BuildOptions::emit.
  [[nodiscard]] virtual bool can_emit(const std::string& kind) const = 0;

  [[nodiscard]] virtual HalfCodec half_codec(const Platform& platform) const = 0;
  // Adds the last pass, which gives the kernel's intermediates their memory.
  virtual void finish(const std::string& kernel, Lowering& lowering,
                      RunResources& resources) const = 0;
  virtual void finish(const std::string& kernel, OpLowering& lowering,
                      RunResources& resources) const = 0;

  // What its C wrappers need declared.
  [[nodiscard]] virtual std::string wrapper_preamble() const = 0;
  // What NAME.h adds at its top, and for each kernel.
  [[nodiscard]] virtual std::string header_includes() const { return {}; }
  [[nodiscard]] virtual std::vector<PublicFunction> further_functions(
      const std::string& /*kernel*/) const {
    return {};
  }
  [[nodiscard]] virtual std::vector<Job> library_jobs(const Build& build) const = 0;

  // The bytes of an object file. Whatever the build emits besides is called `name`.
  [[nodiscard]] virtual std::string object_of(const Build& build, const std::string& name,
                                              const Halide::Module& module) const = 0;
  // Adds the object `stem`.o to the archive, with `const char symbol[]`.
  virtual void embed(const Build& build, const std::string& stem, const std::string& symbol,
                     std::string_view bytes) const = 0;
};

const Backend& backend_of(const Target& target);
const Backend& backend_of(const Platform& platform);

// One job for each kernel, and one for the runtime.
std::vector<Job> native_jobs(const Build& build);

// The whole library as one self-contained C++ file.
std::string portable_source(const Library& library);

// Calls `finished` here after each.
void run_jobs(const Build& build, const std::vector<Job>& jobs,
              const std::function<void(const Job&)>& finished = {});

// Has `fill` make the objects and the library's own files, adds the archive and the shared headers,
// and only then moves all of it into the folder.
void stage_library(const Library& library, const std::filesystem::path& folder,
                   const BuildOptions& options, const std::function<void(const Build&)>& fill);

// Bundles the objects, with no timestamps.
void write_archive(const Build& build, const std::filesystem::path& archive);

}  // namespace convc
