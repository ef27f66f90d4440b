#include "core/support/interruption.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <set>

namespace convc {
namespace {

constexpr int kSignals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

// Signals are put off here, and not blocked, since a program that is started would inherit that.
std::atomic<int> deferrals, deferred_signal;

struct Tracked {
  std::set<std::string> folders;
  std::set<pid_t> children;
  // A spin lock, because a signal handler on another thread may not take a mutex.
  std::atomic_flag busy = ATOMIC_FLAG_INIT;

  void lock() {
    while (busy.test_and_set()) poll(nullptr, 0, 1);
  }
};

// Never destroyed: a signal may arrive during exit.
Tracked& tracked() {
  static Tracked& instance = *new Tracked;
  return instance;
}

sigset_t signal_set() {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : kSignals) sigaddset(&set, number);
  return set;
}

// Walking a folder allocates, which a signal handler may not do.
void remove_with_rm(const char* folder) {
  const pid_t child = _Fork();
  if (child == 0) {
    execl("/bin/rm", "rm", "-rf", "--", folder, nullptr);
    _exit(1);
  }
  if (child > 0) waitpid(child, nullptr, 0);
}

void clean_up_and_stop(int number) {
  if (deferrals > 0) {
    deferred_signal = number;
    return;
  }
  tracked().lock();
  for (const pid_t child : tracked().children) end_child(child);
  for (const std::string& folder : tracked().folders) remove_with_rm(folder.c_str());
  signal(number, SIG_DFL);
  const sigset_t set = signal_set();
  raise(number);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
}

void install_handlers() {
  struct sigaction action {};
  action.sa_handler = clean_up_and_stop;
  action.sa_mask = signal_set();
  action.sa_flags = SA_RESTART;
  for (const int number : kSignals) {
    struct sigaction previous {};
    sigaction(number, nullptr, &previous);
    if (previous.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);  // as under nohup
  }
}

template <typename Change>
void update(Change change) {
  const DeferredInterruption deferred;
  tracked().lock();
  change(tracked());
  tracked().busy.clear();
}

}  // namespace

DeferredInterruption::DeferredInterruption() {
  if (deferrals++ == 0) install_handlers();
}

DeferredInterruption::~DeferredInterruption() {
  if (--deferrals == 0 && deferred_signal != 0) raise(deferred_signal.exchange(0));
}

void track_folder(const std::string& path) {
  update([&](Tracked& all) { all.folders.insert(path); });
}

void forget_folder(const std::string& path) {
  update([&](Tracked& all) { all.folders.erase(path); });
}

void track_child(pid_t child) {
  update([&](Tracked& all) { all.children.insert(child); });
}

void forget_child(pid_t child) {
  update([&](Tracked& all) { all.children.erase(child); });
}

void forget_everything() {
  tracked().busy.clear();
  tracked().folders.clear();
  tracked().children.clear();
  deferrals = 0;
  const DeferredInterruption any_that_came_meanwhile;
}

void end_child(pid_t child) {
  if (kill(-child, SIGTERM) != 0) kill(child, SIGTERM);
  bool reaped = false;
  for (int waited = 0; waited < 1000 && !reaped; waited += 5) {
    reaped = waitpid(child, nullptr, WNOHANG) != 0;
    if (!reaped) poll(nullptr, 0, 5);
  }
  kill(-child, SIGKILL);
  if (reaped) return;
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

}  // namespace convc
