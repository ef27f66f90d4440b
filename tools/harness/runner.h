// Executes a built archive in another process, here, under an emulator or on another machine.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "core/layer/target.h"
#include "core/reference/reference.h"
#include "core/support/files.h"
#include "core/support/process.h"
#include "tools/harness/runner/protocol.h"

namespace convc {

struct ModelPlan;

// Where buffers lie. The values are those of runner_placement, which describes them.
enum class Placement : std::uint8_t { GuardAfter, GuardBefore, Misaligned, Heap };

// How one job runs.
struct Conditions {
  Placement placement = Placement::GuardAfter;
  std::array<int, 3> gaps{};  // unused elements after each step along the three outer axes
  int threads = 1;
  bool use_embedded = false;  // the archive's own weights, not those of the operands
  double timing_seconds = 0;  // above 0, it and a model's steps are timed for about this long
  bool wants_steps = false;   // the result of each of a model's
  std::int64_t chunk = 0;     // above 0, a stream is pushed this many steps at a time
  std::uint64_t seed = 1;     // of a model's random operators
};

// Which program an OpenCL device ran; see convc_opencl_choice. Both are empty where it is not
// known.
struct DeviceChoice {
  std::string tensor_cores, failure;

  [[nodiscard]] bool is_notable() const { return tensor_cores != "off" || !failure.empty(); }
  // Whole lines, or nothing where it is not known.
  [[nodiscard]] std::string text(const std::string& subject) const;
};

struct StepResult {
  Array array;
  std::vector<char> is_computed;  // a band leaves out rows that no later step reads
};

struct Outcome {
  std::vector<Array> outputs;  // a float that was not written is NaN
  int variant = 0;             // which of the plans ran
  std::int64_t prepared_size = 0;
  std::int64_t workspace_size = 0;
  double prepare_seconds = 0;
  std::int64_t timed_runs = 0;
  double median_seconds = 0;
  double least_seconds = 0;
  // Of an OpenCL device. The last two are known where a model was timed.
  std::string device{};
  DeviceChoice choice{};
  std::int64_t launches = 0, device_bytes = 0;
  // Of a model's steps, where they were wanted: one for each time that it ran.
  std::vector<std::vector<StepResult>> steps{};
  std::vector<double> step_seconds{};  // of the wall clock
};

// How built code is linked and run. Empty texts mean the target's defaults.
struct Execution {
  int threads = 1;
  std::string cc;
  std::string runner;             // a command that gets the program's path as its last argument
  std::string device;             // as convc_opencl_find_device takes it
  double time_limit_seconds = 0;  // for each process; 0 means none
  std::vector<std::string> further_sources;  // C files that join the program
  // If set, gets the standard error of each process that succeeds.
  std::function<void(const std::string&)> on_messages;

  // With its compiler named. Throws InputError if the target's code cannot run this way.
  [[nodiscard]] Execution for_target(const Target& target) const;
};

// Whether the target is for another processor family than this machine's.
bool is_foreign(const Target& target);
// The command that runs the target's programs unless the user names one; empty if none is needed.
Command default_runner_command(const Target& target);

template <typename Struct>
std::string bytes_of_struct(const Struct& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// What a library has, by name.
struct Subjects {
  std::string kind;  // "kernel" or "model"
  std::vector<std::string> names;
  bool reports = false;  // the program is that of runner/report.c, and takes no requests
};

// Its runs throw InputError for data that the library refuses, and RunError if that returns another
// status, crashes, touches memory outside its buffers or passes the time limit.
class Runner {
 public:
  // Links the archive, whose folder holds its headers, with `execution.cc`. Throws RunError.
  Runner(const std::filesystem::path& archive, Subjects subjects, const Target& target,
         Execution execution);

  // `problem` is at the operands' size.
  [[nodiscard]] Outcome run(const Problem& problem, const Operands& operands,
                            const Conditions& conditions = {}) const;
  // Several runs in one process.
  [[nodiscard]] std::vector<Outcome> run_each(const Problem& problem,
                                              const std::vector<const Operands*>& operands,
                                              const Conditions& conditions = {}) const;
  [[nodiscard]] Outcome run(const ModelPlan& plan, const std::vector<Array>& inputs,
                            const Conditions& conditions = {}) const;
  [[nodiscard]] std::vector<Outcome> run_each(const ModelPlan& plan,
                                              const std::vector<const std::vector<Array>*>& inputs,
                                              const Conditions& conditions = {}) const;

  // For running jobs elsewhere: the program, and the request that begins a job.
  [[nodiscard]] std::filesystem::path program() const { return folder_.path() / "convc-runner"; }
  [[nodiscard]] runner_request request_for(std::int64_t subject,
                                           const Conditions& conditions) const;

  // Times from an emulator say nothing about hardware.
  [[nodiscard]] bool is_emulated() const;

 private:
  void link(const std::filesystem::path& archive, const Target& target) const;
  // The program's replies.
  [[nodiscard]] std::string ask(const std::string& requests) const;

  TemporaryFolder folder_;
  Subjects subjects_;
  Execution execution_;
  Command wrapper_;  // that runs the program; empty if it runs by itself
};

}  // namespace convc
