#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "core/reference/reference.h"
#include "core/support/error.h"
#include "tools/cli/execution_options.h"
#include "tools/cli/spec_options.h"
#include "tools/cli/whole_commands.h"

namespace convc {
namespace {

// How a file holds a tensor. Those of a model's 1D layer lack the kernel's height axis.
struct FileShape {
  std::vector<std::int64_t> kernel;
  std::vector<std::int64_t> file;
};

int height_axis_of(const Problem& problem) {
  return problem.layout == Layout::NHWC ? 1 : 2;
}

// The problem at the input's own sizes, on the axes that are given at run time.
Problem sized_for(const Problem& problem, const Array& input, std::size_t rank,
                  const std::string& what) {
  if (input.sizes.size() != rank || !problem.has_dynamic_size()) return problem;
  const auto size = [&](bool dynamic, int axis, int fixed) {
    if (!dynamic) return fixed;
    if (input.sizes[axis] < 1 || input.sizes[axis] > INT_MAX) {
      throw InputError(fmt::format("{}: has shape [{}], but sizes must be from 1 to 2^31 - 1", what,
                                   fmt::join(input.sizes, ", ")));
    }
    return static_cast<int>(input.sizes[axis]);
  };
  const int height_axis = height_axis_of(problem);
  const int width_axis = rank == 3 ? height_axis : height_axis + 1;
  Problem sized = problem.at_size(size(problem.dynamic_batch, 0, problem.batch),
                                  size(problem.height.dynamic, height_axis, problem.height.size),
                                  size(problem.width.dynamic, width_axis, problem.width.size));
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
                                  const Array* own, DType dtype, const FileShape& shape) {
  if (!needed) {
    if (!path.empty())
      throw InputError(fmt::format("--{0} {1}: the kernel has no {0}", flag, path));
    return std::nullopt;
  }
  if (path.empty()) {
    if (own != nullptr) return *own;
    throw InputError(fmt::format("needs --{}, a .npy file of {} with shape [{}]", flag,
                                 name_of(dtype), fmt::join(shape.file, ", ")));
  }
  Array array = read_npy(path);
  check_array(array, dtype, shape.file, fmt::format("--{} {}", flag, path));
  array.sizes = shape.kernel;
  return array;
}

class Run : public Subcommand {
 public:
  Usage usage() override {
    const Flags own = {
        {"--input", &inputs_, "[NAME=]FILE",
         "The input, in the kernel's layout; --whole may have several"},
        {"--weights", &weights_, "FILE", "The weights, unless the spec gives them"},
        {"--bias", &bias_, "FILE", "The bias, where the kernel has one"},
        {"--residual", &residual_, "FILE", "The tensor to add, where the kernel has one"},
        Flag{"-o,--output", &outputs_, "[NAME=]FILE",
             "Where to write the output; --whole may have several"}
            .required(),
    };
    return {"run",
            "Run a kernel or a whole model on NumPy files; --target reference uses the interpreter",
            "convc run upscaler.json --input x.npy --weights w.npy --bias b.npy -o y.npy",
            joined({spec_.flags(), own, execution_.flags()})};
  }

  void execute() override {
    if (spec_.whole.enabled) {
      if (!(weights_ + bias_ + residual_).empty())
        throw InputError(
            "--weights, --bias and --residual are for kernels; --whole takes --input NAME=FILE");
      return run_whole(spec_, execution_, inputs_, outputs_);
    }
    if (inputs_.size() != 1 || outputs_.size() != 1)
      throw InputError("a kernel needs one --input and one --output; see --help");
    const std::string& input = inputs_[0];
    auto [spec, steps] = spec_.load_model();
    if (spec.kernels.size() != 1) {
      throw InputError(fmt::format("{}: has {} kernels; choose one, as in --kernel {}", spec_.path,
                                   spec.kernels.size(), spec.kernels[0].problem.name));
    }
    Problem problem = spec.kernels[0].problem;
    for (Step& step : steps) {
      if (step.kernel == problem.name) step_ = std::move(step);
    }
    Operands operands;
    try {
      operands.input = read_npy(input);
      problem = sized_for(problem, operands.input, step_.rank, "--input " + input);
      const FileShape shape = file_shape(problem.input_sizes(), height_axis_of(problem));
      check_array(operands.input, problem.dtype, shape.file, "--input " + input);
      operands.input.sizes = shape.kernel;
      read_other_operands(problem, spec.kernels[0].constants, operands);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", spec_.place_of(problem), error.what()));
    }
    Array output = compute(std::move(spec), problem, operands);
    output.sizes = file_shape(problem.output_sizes(), height_axis_of(problem)).file;
    write_npy(outputs_[0], output);
  }

 private:
  [[nodiscard]] FileShape file_shape(const Sizes& sizes, int height_axis) const {
    FileShape shape = {as_vector(sizes), as_vector(sizes)};
    if (step_.rank == 3) shape.file.erase(shape.file.begin() + height_axis);
    return shape;
  }

  void read_other_operands(const Problem& problem, const std::optional<Constants>& own,
                           Operands& operands) const {
    constexpr int kHeightInModelWeights = 2;
    const auto pointer = [](const std::optional<Array>& array) {
      return array ? &*array : nullptr;
    };
    operands.constants.weights = *read_operand(
        "weights", weights_, true, own ? &own->weights : pointer(step_.lone_weights),
        problem.weights_dtype, file_shape(problem.weights_sizes(), kHeightInModelWeights));
    operands.constants.bias =
        read_operand("bias", bias_, problem.bias, pointer(own ? own->bias : step_.lone_bias),
                     problem.bias_dtype(), {{problem.out_channels}, {problem.out_channels}});
    operands.residual =
        read_operand("residual", residual_, problem.residual, nullptr, problem.dtype,
                     file_shape(problem.output_sizes(), height_axis_of(problem)));
  }

  [[nodiscard]] Array compute(Spec spec, const Problem& problem, const Operands& operands) const {
    if (spec_.target == "reference") return Reference(problem, operands).output();
    Conditions conditions;
    conditions.threads = execution_.threads;
    conditions.use_embedded = weights_.empty() && bias_.empty() && spec.kernels[0].constants;
    if (!conditions.use_embedded) spec.kernels[0].constants.reset();
    const BuiltLibrary built(spec_.plan(std::move(spec), execution_.threads), execution_);
    return built.runner().run(problem, operands, conditions).output;
  }

  SpecOptions spec_;
  ExecutionOptions execution_;
  std::vector<std::string> inputs_;
  std::string weights_;
  std::string bias_;
  std::string residual_;
  std::vector<std::string> outputs_;
  Step step_;  // the kernel's, if it comes from a model
};

}  // namespace

std::unique_ptr<Subcommand> run_command() {
  return std::make_unique<Run>();
}

}  // namespace convc
