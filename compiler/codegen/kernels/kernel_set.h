// A library's kernels. Equal ones are generated once, and most come from the cache.
#pragma once

#include <map>

#include "compiler/codegen/build.h"
#include "compiler/codegen/kernels/kernel_spec.h"

namespace convc {

struct LinkedKernel {
  std::string symbol;
  std::size_t shared_scratch = 0, task_scratch = 0;
  std::string program{}, fallback{};  // on OpenCL; see OpenclProgram::initializer()
};

class KernelSet {
 public:
  explicit KernelSet(bool has_assertions) : has_assertions_(has_assertions) {}

  // Without `packs`, only weights that come at run time get a kernel that packs them.
  void add(const ModelPlan& plan, bool packs);

  // Adds their objects to the archive. The other jobs run beside theirs.
  void generate(const Build& build, std::vector<Job> others);
  // Instead: C++ source, whose names end in `owner`.
  std::string portable_source(const std::string& name, const std::string& owner);

  // After either.
  [[nodiscard]] const LinkedKernel& at(const KernelSpec& spec) const;

 private:
  struct Entry {
    KernelSpec spec;
    std::string node, label;  // for errors, and for the files that are emitted
    std::size_t number = 0;
    LinkedKernel linked{};
  };

  [[nodiscard]] KernelSpec as_built(KernelSpec spec) const;

  bool has_assertions_;
  std::map<std::string, Entry> entries_;  // by key
};

}  // namespace convc
