// The two ways in which convc fails. The command line maps them to exit statuses.
#pragma once

#include <stdexcept>

namespace convc {

// The user's spec, file or flag is wrong: exit status 2.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A build step, a run or a check failed: exit status 1.
struct RunError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace convc
