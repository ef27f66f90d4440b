#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "core/reference/reference.h"
#include "core/support/error.h"
#include "tools/cli/layers/layers.h"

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

FileShape file_shape(const PickedStep& step, const Sizes& sizes, int height_axis) {
  FileShape shape = {as_vector(sizes), as_vector(sizes)};
  if (step.rank == 3) shape.file.erase(shape.file.begin() + height_axis);
  return shape;
}

// Also gives the problem the input's sizes.
Operands read_operands(const Request& request, const PickedStep& step,
                       const std::optional<Constants>& own, Problem& problem) {
  const std::string what = "--input " + request.inputs[0];
  Operands operands{read_npy(request.inputs[0]), {}, {}};
  problem = sized_for(problem, operands.input, step.rank, what);
  const FileShape shape = file_shape(step, problem.input_sizes(), height_axis_of(problem));
  check_array(operands.input, problem.dtype, shape.file, what);
  operands.input.sizes = shape.kernel;
  constexpr int kHeightInModelWeights = 2;
  const auto pointer = [](const std::optional<Array>& array) { return array ? &*array : nullptr; };
  operands.constants.weights = *read_operand(
      "weights", request.weights, true, own ? &own->weights : pointer(step.lone_weights),
      problem.weights_dtype, file_shape(step, problem.weights_sizes(), kHeightInModelWeights));
  operands.constants.bias =
      read_operand("bias", request.bias, problem.bias, pointer(own ? own->bias : step.lone_bias),
                   problem.bias_dtype(), {{problem.out_channels}, {problem.out_channels}});
  operands.residual =
      read_operand("residual", request.residual, problem.residual, nullptr, problem.dtype,
                   file_shape(step, problem.output_sizes(), height_axis_of(problem)));
  return operands;
}

Array compute(const Request& request, Spec spec, const Problem& problem, const Operands& operands) {
  if (request.target == "reference") return Reference(problem, operands).output();
  Conditions conditions;
  conditions.threads = request.execution.threads;
  conditions.use_embedded =
      request.weights.empty() && request.bias.empty() && spec.kernels[0].constants;
  if (!conditions.use_embedded) spec.kernels[0].constants.reset();
  const BuiltLibrary built(plan_layers(request, std::move(spec)), request.execution,
                           request.build_options());
  return built.runner().run(problem, operands, conditions).outputs[0];
}

}  // namespace

void run_layer(const Request& request) {
  if (request.inputs.size() != 1 || request.outputs.size() != 1)
    throw InputError("a kernel needs one --input and one --output; see --help");
  check_array_file(request.outputs[0]);
  PickedLayers picked = load_layers(request);
  Spec& spec = picked.spec;
  if (spec.kernels.size() != 1) {
    throw InputError(fmt::format("{}: has {} kernels; choose one, as in --kernel {}", request.path,
                                 spec.kernels.size(), spec.kernels[0].problem.name));
  }
  Problem problem = spec.kernels[0].problem;
  PickedStep step;  // the kernel's, if it comes from a model
  for (const PickedStep& each : picked.steps) {
    if (each.kernel == problem.name) step = each;
  }
  const Operands operands = with_place(request.place_of(problem), [&] {
    return read_operands(request, step, spec.kernels[0].constants, problem);
  });
  Array output = compute(request, std::move(spec), problem, operands);
  output.sizes = file_shape(step, problem.output_sizes(), height_axis_of(problem)).file;
  write_npy(request.outputs[0], output);
}

}  // namespace convc
