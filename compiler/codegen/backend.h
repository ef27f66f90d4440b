// A Backend is all that depends on the kind of code that a target runs: machine code for a CPU, an
// OpenCL program with its host code, or C++ source. What depends on the chip is a Schedule.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/codegen/build.h"
#include "compiler/codegen/faces/public_names.h"
#include "compiler/codegen/runtime_sources.h"
#include "core/llvm/machine_code.h"

namespace Halide {
class Module;
struct Expr;
}  // namespace Halide

namespace convc {

struct KernelDraft;
struct Numerics;
struct Platform;

// What a driver adds to one of the two APIs, that of layers and that of models.
struct DriverPart {
  std::vector<RuntimeObject> objects{};
  std::string includes{};  // of NAME.h
  // Prepare for the caller's own queue. Their names are endings, and they call `$tables`.
  std::vector<PublicFunction> preparers{};
};

// The part of the runtime that runs a Backend's kernels, and what a program with it needs.
struct Driver {
  std::string name = "cpu";  // as in convc_rt_cpu_run
  std::vector<const char*> headers{};
  DriverPart layers{}, models{};
  int alignment = 1;  // in bytes, of each of a model's buffers
  std::vector<std::string> link_flags{};
  bool links_statically = true;
  double first_run_seconds = 3;  // that a run may take beyond its arithmetic
};

class Backend {
 public:
  virtual ~Backend() = default;

  // These two lower for a CPU unless overridden. `hidden_zero` is 0, as no compiler can know.
  [[nodiscard]] virtual Numerics numerics(const Platform& platform,
                                          const Halide::Expr& hidden_zero) const;
  // Adds the last passes, which give the kernel's intermediates their memory.
  virtual void finish(KernelDraft& draft) const;

  // Whether it has this kind of BuildOptions::emit.
  [[nodiscard]] virtual bool can_emit(const std::string& kind) const = 0;
  // The C compiler's command, where that makes the kernels' objects; otherwise empty.
  [[nodiscard]] virtual std::string kernel_compiler(const Build& /*build*/) const { return {}; }
  // The module's entry points begin with its name. What the build emits of it is called `label`.
  [[nodiscard]] virtual MachineCode compile(const Build& build, const Platform& platform,
                                            const Halide::Module& module,
                                            const std::string& label) const = 0;
  // Adds the object `stem`.o to the archive, with `const char symbol[]`.
  virtual void embed(const Build& build, const std::string& stem, const std::string& symbol,
                     std::string_view bytes) const = 0;
  // Of its arithmetic. Empty where another compiler makes the machine code.
  [[nodiscard]] virtual std::string assembly(const Target& /*target*/, const Platform& /*platform*/,
                                             const Halide::Module& /*module*/) const {
    return {};
  }

  [[nodiscard]] virtual Driver driver() const { return {}; }
  // Whether this machine has what runs its code, given the right processor.
  [[nodiscard]] virtual bool is_present() const { return true; }
  // These throw InputError unless it can choose that device, or `bench --profile` can sample it.
  virtual void check_device(const Target& target, const std::string& choice) const;
  virtual void check_sampling(const Target& /*target*/) const {}
};

const Backend& backend_of(const Target& target);
const Backend& backend_of(const Platform& platform);

}  // namespace convc
