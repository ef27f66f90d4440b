// What must not outlive convc. On SIGINT, SIGTERM, SIGHUP or SIGPIPE the tracked children are
// ended, the tracked folders are removed, and the signal then takes its usual effect.
#pragma once

#include <sys/types.h>

#include <string>

namespace convc {

// Holds those signals back while it lives, so that creating a thing and tracking it are one step.
class DeferredInterruption {
 public:
  DeferredInterruption();
  ~DeferredInterruption();
  DeferredInterruption(const DeferredInterruption&) = delete;
  DeferredInterruption& operator=(const DeferredInterruption&) = delete;
};

void track_folder(const std::string& path);
void forget_folder(const std::string& path);
void track_child(pid_t child);
void forget_child(pid_t child);
// For a forked child, whose parent stays responsible for what it tracked.
void forget_everything();

// Asks the child and its process group to stop, forces them after a second, and reaps the child.
void end_child(pid_t child);

}  // namespace convc
