#include "tools/harness/runner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string_view>
#include <utility>

#include "compiler/codegen/backend.h"
#include "core/support/error.h"
#include "tools/harness/runner/protocol.h"

namespace convc {

const std::map<std::string, std::string_view>& runner_sources();

namespace {

namespace fs = std::filesystem;

static_assert(static_cast<int>(Placement::Heap) == RUNNER_HEAP);

#ifdef __aarch64__
constexpr Processor kThisProcessor = Processor::Arm;
#else
constexpr Processor kThisProcessor = Processor::X86;
#endif

std::string kernel_table(const std::vector<std::string>& names) {
  return fmt::format(
      "#include \"convc/convc.h\"\n"
      "const convc_kernel *{}_kernel(void);\n"
      "const convc_kernel* (*const convc_runner_kernels[])(void) = {{{}_kernel}};\n",
      fmt::join(names, "_kernel(void), *"), fmt::join(names, "_kernel, "));
}

void append(std::string& stream, const Array& array) {
  stream.append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
}

void append_request(std::string& stream, std::int64_t kernel, const Problem& problem,
                    const Operands& operands, const Conditions& conditions,
                    const std::string& device) {
  stream += Runner::request_header(kernel, problem, conditions, device);
  if (!conditions.use_embedded) {
    append(stream, operands.constants.weights);
    if (operands.constants.bias) append(stream, *operands.constants.bias);
  }
  append(stream, operands.input);
  if (operands.residual) append(stream, *operands.residual);
}

Outcome take_reply(std::string_view& stream, const Problem& problem) {
  runner_reply reply{};
  std::memcpy(&reply, stream.data(), std::min(sizeof reply, stream.size()));
  if (reply.magic != RUNNER_MAGIC || stream.size() < sizeof reply) {
    throw RunError(
        fmt::format("the runner's reply begins {:?}; --runner must pass the program's standard "
                    "input and output through unchanged",
                    stream.substr(0, 40)));
  }
  stream.remove_prefix(sizeof reply);
  const Sizes sizes = problem.output_sizes();
  if (!std::equal(sizes.begin(), sizes.end(), reply.output_sizes)) {
    throw RunError(fmt::format("the kernel's output has shape [{}], not [{}]",
                               fmt::join(reply.output_sizes, ", "), fmt::join(sizes, ", ")));
  }
  Array output = Array::zeros(problem.dtype, as_vector(sizes));
  if (stream.size() < output.bytes.size()) throw RunError("the runner's reply is truncated");
  std::memcpy(output.bytes.data(), stream.data(), output.bytes.size());
  stream.remove_prefix(output.bytes.size());
  return {std::move(output),          static_cast<int>(reply.plan_index),
          reply.packed_size,          reply.workspace_size,
          reply.timing.runs,          reply.timing.median_seconds,
          reply.timing.least_seconds, reply.device};
}

}  // namespace

bool is_foreign(const Target& target) {
  return target.processor != Processor::Any && target.processor != kThisProcessor;
}

Command default_runner_command(const Target& target) {
  if (!is_foreign(target)) return {};
  const std::string processor = target.processor == Processor::Arm ? "aarch64" : "x86_64";
  // An OpenCL runner is linked dynamically, with the cross compiler's libraries.
  if (backend_of(target).has_device())
    return {"qemu-" + processor, "-L", "/usr/" + processor + "-linux-gnu"};
  return {"qemu-" + processor};
}

Runner::Runner(const fs::path& archive, std::vector<std::string> kernel_names, const Target& target,
               RunnerOptions options)
    : kernel_names_(std::move(kernel_names)), options_(std::move(options)) {
  if (options_.command.empty()) options_.command = default_runner_command(target);

  const fs::path library = fs::absolute(archive);
  const std::string headers = library.parent_path();
  Command link = split_command(options_.cc);
  // A library named like a system header must not hide that header.
  link.insert(link.end(), {"-iquote", headers, "-idirafter", headers, "-o", program()});
  const auto add_source = [&](const std::string& name, std::string_view text) {
    replace_file(folder_.path() / name, text);
    if (fs::path(name).extension() == ".c") link.push_back(folder_.path() / name);
  };
  for (const auto& [name, text] : runner_sources()) {
    if (backend_of(target).has_device() || name != "device.c") add_source(name, text);
  }
  if (backend_of(target).has_device()) link.emplace_back("-DRUNNER_OPENCL");
  add_source("kernels.c", kernel_table(kernel_names_));
  link.push_back(library);
  if (target.processor == Processor::Any) link.emplace_back("-lstdc++");
  link.emplace_back("-lm");
  if (options_.threaded) link.emplace_back("-fopenmp");
  // The other machine may have another C library. OpenCL drivers need the dynamic loader.
  if (!options_.command.empty() && !backend_of(target).has_device()) link.emplace_back("-static");
  run_checked(link);
}

std::string Runner::request_header(std::int64_t kernel, const Problem& problem,
                                   const Conditions& conditions, const std::string& device) {
  runner_request request{};
  device.copy(request.device, sizeof request.device - 1);
  request.magic = RUNNER_MAGIC;
  request.kernel = kernel;
  request.use_embedded = conditions.use_embedded ? 1 : 0;
  std::copy_n(problem.input_sizes().begin(), 4, request.input_sizes);
  request.out_channels = problem.out_channels;
  request.placement = static_cast<int>(conditions.placement);
  std::copy_n(conditions.gaps.begin(), 3, request.gaps);
  request.threads = conditions.threads;
  request.timing_seconds = conditions.timing_seconds;
  return {reinterpret_cast<const char*>(&request), sizeof request};
}

bool Runner::is_emulated() const {
  return !options_.command.empty() &&
         fs::path(options_.command[0]).filename().string().rfind("qemu", 0) == 0;
}

std::string Runner::exchange(const std::string& requests) const {
  Command command = options_.command;
  command.push_back(program());
  ProcessResult result;
  try {
    result = run_process(command, requests, options_.time_limit_seconds);
  } catch (const RunError& error) {
    if (options_.command.empty()) throw;
    throw RunError(fmt::format("{}; install it, or name another with --runner", error.what()));
  }
  if (result.timed_out) {
    throw RunError(
        fmt::format("the run passed its time limit of {} s", options_.time_limit_seconds));
  }
  if (result.status == 0 && options_.on_messages) options_.on_messages(result.errors);
  if (result.status == 0) return std::move(result.output);
  const std::string cause = result.errors.substr(0, result.errors.find_last_not_of("\r\n") + 1);
  if (result.status == RUNNER_EXIT_BAD_DATA) throw InputError(cause);
  if (result.status == 1 && !cause.empty()) throw RunError(cause);
  throw RunError(fmt::format("the runner failed with {}{}{}", describe_status(result.status),
                             cause.empty() ? "" : ": ", cause));
}

std::vector<Outcome> Runner::run_each(const Problem& problem,
                                      const std::vector<const Operands*>& operands,
                                      const Conditions& conditions) const {
  const auto found = std::find(kernel_names_.begin(), kernel_names_.end(), problem.name);
  if (found == kernel_names_.end()) throw RunError("the library has no kernel " + problem.name);
  std::string requests;
  for (const Operands* each : operands) {
    append_request(requests, found - kernel_names_.begin(), problem, *each, conditions,
                   options_.device);
  }
  const std::string replies = exchange(requests);
  std::string_view rest = replies;
  std::vector<Outcome> outcomes;
  while (outcomes.size() < operands.size()) outcomes.push_back(take_reply(rest, problem));
  return outcomes;
}

Outcome Runner::run(const Problem& problem, const Operands& operands,
                    const Conditions& conditions) const {
  return std::move(run_each(problem, {&operands}, conditions)[0]);
}

}  // namespace convc
