#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "cli/built_library.h"
#include "cli/spec_options.h"
#include "reference/reference.h"
#include "spec/error.h"

namespace convc {
namespace {

// The problem at the input's own sizes, on the axes that are given at run time.
Problem sized_for(const Problem& problem, const Array& input, const std::string& what) {
  if (input.sizes.size() != 4 || !problem.has_dynamic_size()) return problem;
  const auto size = [&](bool dynamic, int axis, int fixed) {
    if (!dynamic) return fixed;
    if (input.sizes[axis] < 1 || input.sizes[axis] > INT_MAX) {
      throw InputError(fmt::format("{}: has shape [{}], but sizes must be from 1 to 2^31 - 1", what,
                                   fmt::join(input.sizes, ", ")));
    }
    return static_cast<int>(input.sizes[axis]);
  };
  const int height_axis = problem.layout == Layout::NHWC ? 1 : 2;
  Problem sized = problem.at_size(size(problem.dynamic_batch, 0, problem.batch),
                                  size(problem.height.dynamic, height_axis, problem.height.size),
                                  size(problem.width.dynamic, height_axis + 1, problem.width.size));
  try {
    Problem fixed = sized;
    fixed.dynamic_batch = fixed.height.dynamic = fixed.width.dynamic = false;
    fixed.height.padding = fixed.width.padding = Padding::Explicit;
    validate(fixed);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: shape [{}] does not fit {}", what,
                                 fmt::join(input.sizes, ", "), error.what()));
  }
  return sized;
}

// The file that a flag names, or else the kernel's own array.
std::optional<Array> read_operand(const char* flag, const std::string& path, bool needed,
                                  const Array* own, DType dtype,
                                  const std::vector<std::int64_t>& sizes) {
  if (!needed) {
    if (!path.empty())
      throw InputError(fmt::format("--{0} {1}: the kernel has no {0}", flag, path));
    return std::nullopt;
  }
  if (path.empty()) {
    if (own != nullptr) return *own;
    throw InputError(fmt::format("needs --{}, a .npy file of {} with shape [{}]", flag,
                                 name_of(dtype), fmt::join(sizes, ", ")));
  }
  Array array = read_npy(path);
  check_array(array, dtype, sizes, fmt::format("--{} {}", flag, path));
  return array;
}

class Run : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        Flag{"--input", &input_, "FILE", "The input, in the kernel's layout"}.required(),
        {"--weights", &weights_, "FILE", "The weights, unless the spec gives them"},
        {"--bias", &bias_, "FILE", "The bias, where the kernel has one"},
        {"--residual", &residual_, "FILE", "The tensor to add, where the kernel has one"},
        Flag{"-o,--output", &output_, "FILE", "Where to write the output"}.required(),
    };
    return {"run", "Run one kernel on NumPy files; --target reference uses the interpreter",
            "convc run upscaler.json --input x.npy --weights w.npy --bias b.npy -o y.npy",
            joined({spec_.flags(), own, execution_.flags()})};
  }

  void execute() override {
    Spec spec = spec_.load();
    if (spec.kernels.size() != 1) {
      throw InputError(fmt::format("{}: has {} kernels; choose one, as in --kernel {}", spec_.path,
                                   spec.kernels.size(), spec.kernels[0].problem.name));
    }
    Problem problem = spec.kernels[0].problem;
    Operands operands;
    try {
      operands.input = read_npy(input_);
      problem = sized_for(problem, operands.input, "--input " + input_);
      check_array(operands.input, problem.dtype, as_vector(problem.input_sizes()),
                  "--input " + input_);
      read_other_operands(problem, spec.kernels[0].constants, operands);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", spec_.place_of(problem), error.what()));
    }
    write_npy(output_, compute(std::move(spec), problem, operands));
  }

 private:
  void read_other_operands(const Problem& problem, const std::optional<Constants>& own,
                           Operands& operands) const {
    operands.constants.weights =
        *read_operand("weights", weights_, true, own ? &own->weights : nullptr,
                      problem.weights_dtype, as_vector(problem.weights_sizes()));
    operands.constants.bias =
        read_operand("bias", bias_, problem.bias, own && own->bias ? &*own->bias : nullptr,
                     problem.bias_dtype(), {problem.out_channels});
    operands.residual = read_operand("residual", residual_, problem.residual, nullptr,
                                     problem.dtype, as_vector(problem.output_sizes()));
  }

  [[nodiscard]] Array compute(Spec spec, const Problem& problem, const Operands& operands) const {
    if (spec_.target == "reference") return Reference(problem, operands).output();
    Conditions conditions;
    conditions.threads = execution_.threads;
    conditions.use_embedded = weights_.empty() && bias_.empty() && spec.kernels[0].constants;
    if (!conditions.use_embedded) spec.kernels[0].constants.reset();
    const BuiltLibrary built(spec_.plan(std::move(spec)), execution_);
    return built.runner().run(problem, operands, conditions).output;
  }

  SpecOptions spec_;
  ExecutionOptions execution_;
  std::string input_;
  std::string weights_;
  std::string bias_;
  std::string residual_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Subcommand> run_command() {
  return std::make_unique<Run>();
}

}  // namespace convc
