// Child processes: the C compiler, runners, and work that may crash. No shell is involved.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/llvm/system.h"

namespace convc {

using Command = std::vector<std::string>;

// Splits a command that the user typed, such as --cc or --runner, honouring quotes.
Command split_command(const std::string& text);

struct ProcessResult {
  int status = 0;  // the exit status, or 128 + the signal
  bool timed_out = false;
  std::string output;
  std::string errors;
};

// "exit status 3" or "signal 11 (Segmentation fault)".
std::string describe_status(int status);

// The program gets no terminal. A time limit of 0 means none. Throws RunError if the program cannot
// be started.
ProcessResult run_process(const Command& command, const std::string& input = {},
                          double time_limit_seconds = 0);

// Gives the program's output. Throws RunError with its error output unless it succeeds.
std::string run_checked(const Command& command);

// Runs job(0) to job(count - 1) in forked children, by default one per processor at a time, and
// calls `finished` here after each. Jobs hand back results in files. A job's InputError is thrown
// again here; any other failure or a crash becomes a RunError that begins with label(index).
void run_in_children(int count, const std::function<void(int)>& job,
                     const std::function<std::string(int)>& label,
                     const std::function<void(int)>& finished = {}, int most_at_once = 0);

}  // namespace convc
