// Building kernels for tests, on every target that can run here.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compiler/plan/planner.h"
#include "compiler/plan/targets.h"
#include "tests/test.h"
#include "tools/harness/built_library.h"
#include "tools/harness/verification.h"

namespace convc {

// A combined target only chooses at run time between the code of distinct ones.
enum class Which : std::uint8_t { Distinct, Combined, Native };

// Each in a section named after the target, which `-c NAME` selects. `index` differs between
// targets, so that they can share out cases. A target that cannot run here fails, except that
// AVX-512 has a stand-in.
void for_each_target(Which which, const std::function<void(const Target&, int index)>& test);

bool runs_on_device(const Target& target);

// CONVC_TEST_SLICE="K N" keeps every Nth case of the slow tests, from the Kth on.
bool is_in_slice(int number);

// With the default plans. Kernels are renamed NAME_INDEX.
Library library_of(const Target& target, const std::vector<Problem>& problems);

// Ready for any number of threads.
BuiltLibrary build(const Library& library);

// A spec's line and the argument of --set, which together reproduce the kernel.
std::string describe(const PlannedKernel& planned, int plan_index);

bool check_trial(const Runner& runner, const PlannedKernel& planned, const Trial& trial);
// Runs every trial of `convc verify`, on 1, 2 and 7 threads in turn, and any that `more` gives.
using MoreTrials = std::function<std::vector<Trial>(const Problem&)>;
void check_library(const Library& library, bool assertions = false, const MoreTrials& more = {});

// Gives an 8-bit problem ordinary scales and zero points.
Problem with_dtype(Problem problem, DType dtype, Precision precision = Precision::Accurate);

// Operands that repeat the given values. The bias, if any, is zero.
Operands operands_of(const Problem& problem, const std::vector<double>& input,
                     const std::vector<double>& weights);

// A library inside this process, for calling the C API directly.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const Library& library);

  [[nodiscard]] void* symbol(const std::string& name) const;

 private:
  TemporaryFolder folder_;
  std::shared_ptr<void> handle_;
};

}  // namespace convc
