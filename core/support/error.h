// The two ways in which convc fails. The command line maps them to exit statuses.
#pragma once

#include <stdexcept>
#include <string>

namespace convc {

// The user's spec, file or flag is wrong: exit status 2.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A build step, a run or a check failed: exit status 1.
struct RunError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Gives the result of `work`, whose errors of both kinds are thrown again as "place: message".
template <typename Work>
auto with_place(const std::string& place, const Work& work) try {
  return work();
} catch (const InputError& error) {
  throw InputError(place + ": " + error.what());
} catch (const RunError& error) {
  throw RunError(place + ": " + error.what());
}

}  // namespace convc
