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

namespace convc {

// Where buffers lie. The values are those of runner_placement, which describes them.
enum class Placement : std::uint8_t { GuardAfter, GuardBefore, Misaligned, Heap };

// How one job runs.
struct Conditions {
  Placement placement = Placement::GuardAfter;
  std::array<int, 3> gaps{};  // unused elements after each step along the three outer axes
  int threads = 1;
  bool use_embedded = false;  // the archive's own weights, not those of the operands
  double timing_seconds = 0;  // above 0, the kernel is also timed for about this long
};

// Which program an OpenCL device ran; see convc_opencl_choice. Both are empty where it is not
// known.
struct DeviceChoice {
  std::string tensor_cores, failure;

  [[nodiscard]] bool is_notable() const { return tensor_cores != "off" || !failure.empty(); }
  // Whole lines, or nothing where it is not known.
  [[nodiscard]] std::string text(const std::string& subject) const;
};

struct Outcome {
  Array output;  // a float that the kernel did not write is NaN
  int plan_index = 0;
  std::int64_t packed_size = 0;
  std::int64_t workspace_size = 0;
  std::int64_t timed_runs = 0;
  double median_seconds = 0;
  double least_seconds = 0;
  std::string device{};  // the OpenCL device's name
  DeviceChoice choice{};
};

struct RunnerOptions {
  std::string cc;
  // If set, gets the standard error of each process that succeeds.
  std::function<void(const std::string&)> on_messages;
  // Gets the program's path as its last argument. Empty means default_runner_command().
  Command command;
  bool threaded = true;                        // links OpenMP, which more than one thread needs
  double time_limit_seconds = 0;               // for each process; 0 means none
  std::string device{};                        // as convc_opencl_find_device takes it
  std::vector<std::string> further_sources{};  // C files that join the program
};

// Whether the target is for another processor family than this machine's.
bool is_foreign(const Target& target);
// The command that runs the target's programs unless the user names one; empty if none is needed.
Command default_runner_command(const Target& target);

class Runner {
 public:
  // Links the archive, whose folder holds its headers. Throws RunError.
  Runner(const std::filesystem::path& archive, std::vector<std::string> kernel_names,
         const Target& target, RunnerOptions options);

  // `problem` is at the operands' size. Throws RunError if the kernel returns a status, crashes,
  // touches memory outside its buffers or passes the time limit.
  [[nodiscard]] Outcome run(const Problem& problem, const Operands& operands,
                            const Conditions& conditions = {}) const;
  // Several runs in one process.
  [[nodiscard]] std::vector<Outcome> run_each(const Problem& problem,
                                              const std::vector<const Operands*>& operands,
                                              const Conditions& conditions = {}) const;

  // For running jobs elsewhere: the program, and the runner_request that begins a job.
  [[nodiscard]] std::filesystem::path program() const { return folder_.path() / "convc-runner"; }
  static std::string request_header(std::int64_t kernel, const Problem& problem,
                                    const Conditions& conditions, const std::string& device = {});

  // Times from an emulator say nothing about hardware.
  [[nodiscard]] bool is_emulated() const;

 private:
  TemporaryFolder folder_;
  std::vector<std::string> kernel_names_;
  RunnerOptions options_;
};

}  // namespace convc
