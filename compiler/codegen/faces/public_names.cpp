#include "compiler/codegen/faces/public_names.h"

#include <fmt/format.h>

#include <regex>

#include "compiler/codegen/weights/packed_layout.h"

namespace convc {
namespace {

// Those of standard C, of POSIX, and of the C libraries of Linux, Android and Apple's systems.
constexpr std::string_view kSystemHeaders =
    " aio aliases alloca ar argp argz assert byteswap complex cpio cpuid crypt ctype dirent dlfcn"
    " elf endian envz err errno error execinfo fcntl features fenv float fmtmsg fnmatch fstab fts"
    " ftw getopt glob grp iconv ifaddrs immintrin inttypes iso646 langinfo libgen libintl limits"
    " link locale malloc math mcheck memory mntent monetary mqueue ndbm netdb nl_types obstack omp"
    " paths poll printf pthread pty pwd regex resolv sched search semaphore setjmp shadow signal"
    " spawn stab stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib"
    " stdnoreturn string strings stropts syscall sysexits syslog tar termios tgmath threads time"
    " trace uchar ucontext ulimit unistd unwind util utime utmp utmpx values wait wchar wctype"
    " wordexp ";

constexpr std::string_view kSystemObjects =
    " cnd epoll memfd mtx posix_spawn_file_actions posix_spawnattr pthread pthread_attr"
    " pthread_barrier pthread_barrierattr pthread_cond pthread_condattr pthread_key pthread_mutex"
    " pthread_mutexattr pthread_rwlock pthread_rwlockattr pthread_spin sem thrd timer timerfd tss ";

constexpr const char* kBothHeaders =
    R"(/* The C library has a header of this name too, which -I would hide. */
#if defined(__has_include_next)
#pragma GCC system_header
#if __has_include_next(<{0}.h>)
#include_next <{0}.h>
#endif
#endif

/* The rest waits for a later inclusion if <stdint.h> itself has led here. */
#ifndef CONVC_LIBRARY_{0}_IS_LOOKING
#define CONVC_LIBRARY_{0}_IS_LOOKING
#include <stdint.h>
#undef CONVC_LIBRARY_{0}_IS_LOOKING
#ifdef INT64_MAX
{1}#endif
#endif
)";

bool is_among(std::string_view words, const std::string& name) {
  return words.find(" " + name + " ") != std::string_view::npos;
}

}  // namespace

std::string public_tag(std::string_view description) {
  return fmt::format("{:012x}", stable_hash(description) >> 16);
}

std::string renames(const std::vector<PublicFunction>& functions, const std::string& tag) {
  std::string text;
  for (const PublicFunction& f : functions) {
    // convc_kernel has a member of this name, which a macro would rename too.
    if (f.name != "check_packed") text += fmt::format("#define {0} {0}_{1}\n", f.name, tag);
  }
  return text;
}

std::string declarations_of(const std::vector<PublicFunction>& functions) {
  std::string text;
  for (const PublicFunction& f : functions)
    text += fmt::format("{} {}({});\n", f.result, f.name, f.parameters);
  return text;
}

std::string names_set_aside(const std::vector<PublicFunction>& functions) {
  std::string text;
  for (const PublicFunction& f : functions)
    text += fmt::format("#define {0} convc_other_{0}\n", f.name);
  return text;
}

std::string definitions_of(const std::vector<PublicFunction>& functions, const std::string& tag) {
  std::string text;
  for (const PublicFunction& f : functions)
    text += fmt::format("CONVC_RT_EXPORT {} {}_{}({}) {{ {} }}\n", f.result, f.name, tag,
                        f.parameters, f.body);
  return text;
}

std::string plain_forwarders(const std::vector<PublicFunction>& functions, const std::string& tag) {
  static const std::regex types("[^, ][^,]* |^void$");
  std::string text;
  for (const PublicFunction& f : functions) {
    text += fmt::format("#undef {1}\nCONVC_RT_EXPORT {0} {1}({2}) {{ return {1}_{3}({4}); }}\n",
                        f.result, f.name, f.parameters, tag,
                        std::regex_replace(f.parameters, types, ""));
  }
  return text;
}

bool system_has_constructor(const std::string& name) {
  return is_among(kSystemObjects, name);
}

std::string beside_system_header(const std::string& name, const std::string& header) {
  return is_among(kSystemHeaders, name) ? fmt::format(kBothHeaders, name, header) : header;
}

}  // namespace convc
