#include "core/llvm/system.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/Threading.h>
#include <llvm/Support/xxhash.h>

#include "core/support/error.h"

namespace convc {

std::optional<std::string> find_program(const std::string& name) {
  if (name.empty()) return std::nullopt;
  const llvm::ErrorOr<std::string> file = llvm::sys::findProgramByName(name);
  return file && llvm::sys::fs::can_execute(*file) ? std::optional(*file) : std::nullopt;
}

pid_t start_program(const std::string& file, const std::vector<std::string>& words,
                    const std::array<std::string, 3>& streams) {
  const std::vector<llvm::StringRef> arguments(words.begin(), words.end());
  const std::vector<std::optional<llvm::StringRef>> redirects(streams.begin(), streams.end());
  std::string cause;
  bool has_failed = false;
  const llvm::sys::ProcessInfo process =
      llvm::sys::ExecuteNoWait(file, arguments, std::nullopt, redirects, 0, &cause, &has_failed,
                               nullptr, /*DetachProcess=*/true);
  if (has_failed) throw RunError("cannot start " + words[0] + ": " + cause);
  return process.Pid;
}

int processor_count() {
  return static_cast<int>(llvm::hardware_concurrency().compute_thread_count());
}

std::string digest_of(std::string_view bytes) {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return llvm::utohexstr(hash.high64, true, 16) + llvm::utohexstr(hash.low64, true, 16);
}

}  // namespace convc
