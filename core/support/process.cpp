#include "core/support/process.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>

#include <cctype>
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/interruption.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

constexpr int kBadInput = 2;

// A child process, which is ended if it is abandoned.
class Child {
 public:
  explicit Child(const std::function<pid_t()>& start) {
    const DeferredInterruption deferred;
    id_ = start();
    track_child(id_);
  }
  ~Child() {
    const DeferredInterruption deferred;
    if (running_) end_child(id_);
    forget_child(id_);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // The exit status, or 128 + the signal, once the child has ended.
  std::optional<int> status(bool wait) {
    int raw = 0;
    const pid_t ended = waitpid(id_, &raw, wait ? 0 : WNOHANG);
    if (ended < 0 && errno != EINTR) {
      throw RunError(fmt::format("cannot wait for a child process: {}", std::strerror(errno)));
    }
    if (ended != id_) return std::nullopt;
    running_ = false;
    return WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
  }

 private:
  pid_t id_ = 0;
  bool running_ = true;
};

// The Debian package of each program that convc may need.
const std::map<std::string, const char*> kPackages = {
    {"aarch64-linux-gnu-gcc", "g++-aarch64-linux-gnu"},
    {"cc", "g++"},
    {"clang", "clang"},
    {"node", "nodejs"},
    {"qemu-aarch64", "qemu-user"},
    {"wine", "wine"},
    {"x86_64-w64-mingw32-gcc", "g++-mingw-w64-x86-64"}};

std::string file_of_program(const std::string& name) {
  if (const std::optional<std::string> file = find_program(name)) return *file;
  const auto package = kPackages.find(name);
  throw RunError(fmt::format(
      "cannot start {}: there is no such program{}", name,
      package == kPackages.end()
          ? ""
          : fmt::format(" (Debian and Ubuntu have it in the package {})", package->second)));
}

[[noreturn]] void run_job(const std::function<void()>& job, const fs::path& message_file) {
  forget_everything();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  // The parent removes that folder, even after a crash here.
  setenv("TMPDIR", message_file.parent_path().c_str(), 1);
  // Handlers that the parent set for crashes must not run twice.
  for (const int number : {SIGABRT, SIGSEGV, SIGILL, SIGFPE}) signal(number, SIG_DFL);
  int status = 1;
  try {
    try {
      job();
      status = 0;
    } catch (const std::exception& error) {
      if (dynamic_cast<const InputError*>(&error) != nullptr) status = kBadInput;
      replace_file(message_file, error.what());
    }
  } catch (...) {
    status = 1;  // nothing may unwind into the parent's code
  }
  std::fflush(nullptr);
  _exit(status);
}

pid_t fork_job(const std::function<void()>& job, const fs::path& message_file) {
  std::fflush(nullptr);
  const pid_t id = fork();
  if (id < 0) throw RunError(fmt::format("cannot start a process: {}", std::strerror(errno)));
  if (id == 0) run_job(job, message_file);
  return id;
}

}  // namespace

Command split_command(const std::string& text) {
  Command words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char character = text[i];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(character)) != 0) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    if (character == '\\' && i + 1 < text.size() &&
        (quote == 0 || (quote == '"' && std::strchr("\"\\", text[i + 1]) != nullptr))) {
      words.back() += text[++i];
    } else if (quote == 0 ? character == '"' || character == '\'' : character == quote) {
      quote = quote == 0 ? character : '\0';
    } else {
      words.back() += character;
    }
  }
  if (quote != 0) throw InputError(fmt::format("the command `{}` has an unclosed quote", text));
  if (words.empty()) throw InputError("the command is empty");
  return words;
}

std::string describe_status(int status) {
  if (status <= 128 || status >= 128 + NSIG) return fmt::format("exit status {}", status);
  return fmt::format("signal {} ({})", status - 128, strsignal(status - 128));
}

ProcessResult run_process(const Command& command, const std::string& input,
                          double time_limit_seconds) {
  const TemporaryFolder streams;
  replace_file(streams.path() / "in", input);
  const bool limited = time_limit_seconds > 0;
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(time_limit_seconds);
  std::optional<int> status;
  {
    Child child([&] {
      return start_program(file_of_program(command.at(0)), command,
                           {streams.path() / "in", streams.path() / "out", streams.path() / "err"});
    });
    for (status = child.status(!limited); !status; status = child.status(!limited)) {
      if (limited && std::chrono::steady_clock::now() > deadline) break;
      poll(nullptr, 0, 2);
    }
  }
  return {status.value_or(128 + SIGTERM), !status, read_file(streams.path() / "out"),
          read_file(streams.path() / "err")};
}

std::string run_checked(const Command& command) {
  const ProcessResult result = run_process(command);
  if (result.status == 0) return result.output;
  throw RunError(fmt::format("{} failed with {}\n{}{}", command[0], describe_status(result.status),
                             result.output, result.errors));
}

void run_in_children(int count, const std::function<void(int)>& job,
                     const std::function<std::string(int)>& label,
                     const std::function<void(int)>& finished, int most_at_once) {
  const TemporaryFolder messages;
  const auto message_file = [&](int index) { return messages.path() / std::to_string(index); };
  const auto check = [&](int index, int status) {
    if (status == 0) return;
    const std::string cause = fs::exists(message_file(index))
                                  ? read_file(message_file(index))
                                  : "failed with " + describe_status(status);
    if (status == kBadInput) throw InputError(cause);
    throw RunError(fmt::format("{}: {}", label(index), cause));
  };

  const std::size_t at_once = most_at_once > 0 ? most_at_once : processor_count();
  std::map<int, Child> running;
  for (int next = 0; next < count || !running.empty();) {
    for (; next < count && running.size() < at_once; ++next) {
      running.try_emplace(next, [&] { return fork_job([&] { job(next); }, message_file(next)); });
    }
    poll(nullptr, 0, 2);
    for (auto entry = running.begin(); entry != running.end();) {
      const int index = entry->first;
      const std::optional<int> status = entry->second.status(running.size() == 1 && next == count);
      entry = status ? running.erase(entry) : std::next(entry);
      if (status) check(index, *status);
      if (status && finished) finished(index);
    }
  }
}

}  // namespace convc
