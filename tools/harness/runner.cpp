#include "tools/harness/runner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "compiler/codegen/backend.h"
#include "core/layer/names.h"
#include "core/support/error.h"
#include "tools/harness/runner/protocol.h"
#include "tools/harness/runner_program.h"

namespace convc {

namespace {

namespace fs = std::filesystem;

static_assert(static_cast<int>(Placement::Heap) == RUNNER_HEAP);

#ifdef __aarch64__
constexpr Processor kThisProcessor = Processor::Arm;
#else
constexpr Processor kThisProcessor = Processor::X86;
#endif

// The few calls of WASI that a runner makes. Node's own module for them is experimental.
constexpr const char* kWasiHost = R"(
const fs = require("fs");
let memory;
const transfer = (call) => (file, pieces, count, result) => {
  const view = new DataView(memory.buffer);
  const word = (address) => view.getUint32(address >>> 0, true);
  while (count-- > 1 && word(pieces + 4) === 0) pieces += 8;
  const bytes = new Uint8Array(memory.buffer, word(pieces), Math.min(word(pieces + 4), 1 << 30));
  view.setUint32(result >>> 0, call(file, bytes), true);
  return 0;
};
const calls = {
  fd_read: transfer(fs.readSync),
  fd_write: transfer(fs.writeSync),
  proc_exit: process.exit,
  clock_time_get(clock, precision, result) {
    new DataView(memory.buffer).setBigUint64(result >>> 0, process.hrtime.bigint(), true);
    return 0;
  },
};
const badFile = () => 8;
const wasi_snapshot_preview1 = new Proxy(calls, {get: (known, name) => known[name] ?? badFile});
try {
  const program = new WebAssembly.Module(fs.readFileSync(process.argv[1]));
  const {exports} = new WebAssembly.Instance(program, {wasi_snapshot_preview1});
  memory = exports.memory;
  exports._start();
} catch (error) {
  fs.writeSync(2, `${error}\n`);
  process.exit(1);
}
)";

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
  take_reply_header(stream, &reply, sizeof reply);
  const Sizes sizes = problem.output_sizes();
  if (!std::equal(sizes.begin(), sizes.end(), reply.output_sizes)) {
    throw RunError(fmt::format("the kernel's output has shape [{}], not [{}]",
                               fmt::join(reply.output_sizes, ", "), fmt::join(sizes, ", ")));
  }
  Array output = Array::zeros(problem.dtype, as_vector(sizes));
  take_bytes(stream, output.bytes.data(), output.bytes.size());
  return {std::move(output),
          static_cast<int>(reply.plan_index),
          reply.packed_size,
          reply.workspace_size,
          reply.timing.runs,
          reply.timing.median_seconds,
          reply.timing.least_seconds,
          reply.device,
          {reply.choice.tensor_cores, reply.choice.failure}};
}

}  // namespace

std::string DeviceChoice::text(const std::string& subject) const {
  if (tensor_cores.empty()) return {};
  const std::string used = fmt::format("Tensor cores for {}: {}.\n", subject, tensor_cores);
  if (failure.empty()) return used;
  return fmt::format("{}A faster program failed on the device: {}\n", used,
                     without_control_characters(failure));
}

bool is_foreign(const Target& target) {
  return target.processor != Processor::Any && target.processor != kThisProcessor;
}

Command default_runner_command(const Target& target) {
  // A kernel's first call may be its only one, so it must not start in the quick compiler's code.
  if (target.system == System::Wasm) return {"node", "--no-liftoff", "--eval", kWasiHost};
  if (target.system == System::Windows) return {"env", "WINEDEBUG=-all", "wine"};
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
  std::vector<std::string> sources = {"buffer.c", "main.c", "timing.c"};
  std::vector<std::string> flags;
  if (backend_of(target).has_device()) {
    sources.emplace_back("device.c");
    flags.emplace_back("-DRUNNER_OPENCL");
  }
  if (options_.threaded) flags.emplace_back("-fopenmp");
  link_runner(program(), archive, target, options_, sources, kernel_table(kernel_names_), flags);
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
  return is_emulator(options_.command);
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
  const std::string replies = ask_runner(program(), options_, requests);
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
