// The whole command line, so that a program with schedules of its own can be the tool too.
#pragma once

namespace convc {

// Returns the exit status: 0 success, 1 a failed check or run, 2 bad input.
int run_cli(int argc, const char* const* argv);

}  // namespace convc
