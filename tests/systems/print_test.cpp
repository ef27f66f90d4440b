// The snprintf that archives for Windows carry, against this system's.
#include <climits>
#include <cstdio>
#include <regex>

#include "core/support/files.h"
#include "tests/test.h"

extern "C" int convc_rt_print(char* bytes, size_t size, const char* format, ...);

namespace {

template <typename... Values>
void check_as_snprintf(const char* format, Values... values) {
  for (const size_t size : {0, 1, 2, 7, 100}) {
    std::string ours(101, '#'), theirs = ours;
    INFO(format << " in " << size << " bytes");
    CHECK(convc_rt_print(ours.data(), size, format, values...) ==
          std::snprintf(theirs.data(), size, format, values...));
    CHECK(ours == theirs);
  }
}

}  // namespace

TEST_CASE("Windows' messages are printed as everyone else's are") {
  check_as_snprintf("%d, %d and %d%%", 0, INT_MIN, INT_MAX);
  check_as_snprintf("[%lld, %lld]", LLONG_MIN, LLONG_MAX);
  check_as_snprintf("%zu %llu %u %x", SIZE_MAX, ULLONG_MAX, UINT_MAX, 0xabcU);
  check_as_snprintf("%016llx %016llx", 0x1fULL, ULLONG_MAX);
  check_as_snprintf("\"%.3s\" %.256s%s", "abcdef", "%d", "");
}

TEST_CASE("the runtime's messages have no other conversions") {
  const std::regex text(R"("(\\.|[^"\\\n])*")");
  const std::regex known(R"(%%|%(\.\d+)?s|%(z|ll)?[du]|%(0\d+)?(ll)?x)");
  const std::regex assembly(R"(__asm__.*(\n +".*)*)");
  int count = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(CONVC_SOURCE_DIR "/runtime/src")) {
    if (!entry.is_regular_file() || entry.path().parent_path().filename() == "opencl") continue;
    const std::string source = std::regex_replace(convc::read_file(entry.path()), assembly, "");
    for (std::sregex_iterator it(source.begin(), source.end(), text), end; it != end; ++it) {
      INFO(entry.path() << ": " << it->str());
      CHECK(std::regex_replace(it->str(), known, "").find('%') == std::string::npos);
      ++count;
    }
  }
  CHECK(count > 50);
}
