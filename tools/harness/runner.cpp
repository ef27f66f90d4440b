#include "tools/harness/runner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

#include "compiler/codegen/backend.h"
#include "compiler/plan/model_plan.h"
#include "compiler/plan/targets.h"
#include "core/layer/names.h"
#include "core/reference/interpreter.h"
#include "core/support/error.h"
#include "runtime/include/convc/model.h"

namespace convc {

namespace {

namespace fs = std::filesystem;

static_assert(static_cast<int>(Placement::Heap) == RUNNER_HEAP);

// Of an axis whose size the data decides.
constexpr std::int64_t kAnySize = -1;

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

void append(std::string& stream, const Array& array) {
  convc_dims dims{static_cast<int>(array.sizes.size()), {}};
  std::copy(array.sizes.begin(), array.sizes.end(), dims.sizes);
  stream += bytes_of_struct(dims);
  stream.append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
}

void take_bytes(std::string_view& stream, void* bytes, std::size_t size) {
  if (stream.size() < size) throw RunError("the runner's reply is truncated");
  stream.remove_prefix(stream.copy(static_cast<char*>(bytes), size));
}

Array take_array(std::string_view& stream, DType type, const std::vector<std::int64_t>& expected) {
  convc_dims dims{};
  take_bytes(stream, &dims, sizeof dims);
  const std::vector<std::int64_t> sizes(dims.sizes,
                                        dims.sizes + std::clamp(dims.rank, 0, int{CONVC_MAX_RANK}));
  const auto fits = [](std::int64_t size, std::int64_t wanted) {
    return size == wanted || (wanted == kAnySize && size >= 0);
  };
  if (!std::equal(sizes.begin(), sizes.end(), expected.begin(), expected.end(), fits))
    throw RunError(fmt::format("a result has shape {}, not {}", sizes, expected));
  Array array = Array::zeros(type, sizes);
  take_bytes(stream, array.bytes.data(), array.bytes.size());
  return array;
}

Outcome take_reply(std::string_view& stream) {
  const std::int64_t magic = RUNNER_MAGIC;
  runner_reply reply{};
  if (stream.size() < sizeof reply || std::memcmp(stream.data(), &magic, sizeof magic) != 0) {
    throw RunError(
        fmt::format("the runner's reply begins {:?}; --runner must pass the program's standard "
                    "input and output through unchanged",
                    stream.substr(0, 40)));
  }
  take_bytes(stream, &reply, sizeof reply);
  return {{},
          static_cast<int>(reply.variant),
          reply.prepared_size,
          reply.workspace_size,
          reply.prepare_seconds,
          reply.timing.runs,
          reply.timing.median_seconds,
          reply.timing.least_seconds,
          reply.device,
          {reply.tensor_cores, reply.failure},
          reply.launches,
          reply.device_bytes};
}

Outcome take_outcome(std::string_view& rest, const ModelPlan& plan, const ir::Symbols& symbols,
                     const Conditions& conditions) {
  const ir::Graph& graph = plan.graph;
  Outcome outcome = take_reply(rest);
  const auto take = [&](ir::ValueId id) {
    std::vector<std::int64_t> sizes;
    for (const ir::Dim& size : graph.values[id].shape)
      sizes.push_back(graph.mark_of(size) == ir::kNoMark ? size.at(symbols) : kAnySize);
    return take_array(rest, graph.values[id].type, sizes);
  };
  for (const ir::Port& output : graph.outputs) outcome.outputs.push_back(take(output.value));
  for (std::size_t i = 0; conditions.wants_steps && i < plan.steps.size(); ++i) {
    std::int64_t count = 0;
    take_bytes(rest, &count, sizeof count);
    for (StepResult& result : outcome.steps.emplace_back(count)) {
      result.array = take(plan.steps[i].node.output);
      result.is_computed.resize(result.array.count());
      take_bytes(rest, result.is_computed.data(), result.is_computed.size());
    }
  }
  if (conditions.timing_seconds == 0) return outcome;
  outcome.step_seconds.resize(plan.steps.size());
  take_bytes(rest, outcome.step_seconds.data(), outcome.step_seconds.size() * sizeof(double));
  for (const StepGroup& group : plan.groups) {
    for (int i = group.first; i < group.end && group.is_banded() && !group.is_streamed; ++i)
      outcome.step_seconds[i] /= conditions.threads;
  }
  return outcome;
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
  if (target.system == System::Windows) {
    setenv("WINEDEBUG", "-all", 1);
    return {"wine"};
  }
  if (!is_foreign(target)) return {};
  const std::string processor = target.processor == Processor::Arm ? "aarch64" : "x86_64";
  // The libraries of a runner that needs any are the cross compiler's.
  if (!backend_of(target).driver().links_statically)
    return {"qemu-" + processor, "-L", "/usr/" + processor + "-linux-gnu"};
  return {"qemu-" + processor};
}

Execution Execution::for_target(const Target& target) const {
  const SystemRules& system = rules_of(target.system);
  const bool runs_here = target.system == System::Linux ||
                         (*system.program_cc != '\0' && target.processor != Processor::Arm);
  if (!runs_here && (cc.empty() || runner.empty())) {
    throw InputError(fmt::format(
        "code for {} cannot run here; name that system's compiler with --cc and a device with "
        "--runner, or leave out --system to run the same plans as on Linux",
        target_label(target)));
  }
  Execution settled = *this;
  if (cc.empty()) settled.cc = default_cc(target);
  if (!device.empty()) backend_of(target).check_device(target, device);
  return settled;
}

Runner::Runner(const fs::path& archive, Subjects subjects, const Target& target,
               Execution execution)
    : subjects_(std::move(subjects)),
      execution_(std::move(execution)),
      wrapper_(execution_.runner.empty() ? default_runner_command(target)
                                         : split_command(execution_.runner)) {
  link(archive, target);
}

runner_request Runner::request_for(std::int64_t subject, const Conditions& conditions) const {
  runner_request request{RUNNER_MAGIC,
                         subject,
                         static_cast<int>(conditions.placement),
                         conditions.threads,
                         conditions.use_embedded ? 1 : 0,
                         {},
                         conditions.wants_steps ? 1 : 0,
                         conditions.chunk,
                         conditions.seed,
                         conditions.timing_seconds,
                         {}};
  std::copy_n(conditions.gaps.begin(), 3, request.gaps);
  execution_.device.copy(request.device, sizeof request.device - 1);
  return request;
}

bool Runner::is_emulated() const {
  return !wrapper_.empty() && fs::path(wrapper_[0]).filename().string().rfind("qemu", 0) == 0;
}

std::vector<Outcome> Runner::run_each(const Problem& problem,
                                      const std::vector<const Operands*>& operands,
                                      const Conditions& conditions) const {
  const std::vector<std::string>& names = subjects_.names;
  const auto found = std::find(names.begin(), names.end(), problem.name);
  if (found == names.end()) throw RunError("the library has no kernel " + problem.name);
  std::string requests;
  for (const Operands* each : operands) {
    requests += bytes_of_struct(request_for(found - names.begin(), conditions));
    if (!conditions.use_embedded) append(requests, each->constants.weights);
    if (!conditions.use_embedded && each->constants.bias) append(requests, *each->constants.bias);
    append(requests, each->input);
    if (each->residual) append(requests, *each->residual);
  }
  const std::string replies = ask(requests);
  std::string_view rest = replies;
  std::vector<Outcome> outcomes;
  while (outcomes.size() < operands.size()) {
    outcomes.push_back(take_reply(rest));
    outcomes.back().outputs.push_back(
        take_array(rest, problem.dtype, as_vector(problem.output_sizes())));
  }
  return outcomes;
}

Outcome Runner::run(const Problem& problem, const Operands& operands,
                    const Conditions& conditions) const {
  return std::move(run_each(problem, {&operands}, conditions)[0]);
}

std::vector<Outcome> Runner::run_each(const ModelPlan& plan,
                                      const std::vector<const std::vector<Array>*>& inputs,
                                      const Conditions& conditions) const {
  std::vector<ir::Symbols> symbols;
  std::string requests;
  for (const std::vector<Array>* each : inputs) {
    symbols.push_back(ir::symbols_for(plan.graph, *each));
    requests += bytes_of_struct(request_for(0, conditions));
    for (const Array& input : *each) append(requests, input);
  }
  const std::string replies = ask(requests);
  std::string_view rest = replies;
  std::vector<Outcome> outcomes;
  for (const ir::Symbols& each : symbols)
    outcomes.push_back(take_outcome(rest, plan, each, conditions));
  return outcomes;
}

Outcome Runner::run(const ModelPlan& plan, const std::vector<Array>& inputs,
                    const Conditions& conditions) const {
  return std::move(run_each(plan, {&inputs}, conditions)[0]);
}

}  // namespace convc
