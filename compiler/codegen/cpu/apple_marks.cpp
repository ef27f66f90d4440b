#include "compiler/codegen/cpu/apple_marks.h"

#include <array>
#include <cstdint>
#include <cstring>

namespace convc {
namespace {

// Load commands. Systems before macOS 10.14 and iOS 12 have the two without a platform.
constexpr std::uint32_t kBuildVersion = 0x32, kMacOsVersion = 0x24, kIosVersion = 0x25;
constexpr std::uint32_t kMacOs = 1, kIos = 2, kIosSimulator = 7;
constexpr std::uint32_t kX86 = 0x01000007;

std::uint32_t word_at(const std::string& object, std::size_t offset) {
  std::uint32_t word = 0;
  object.copy(reinterpret_cast<char*>(&word), sizeof word, offset);
  return word;
}

// Its offset, or 0 if the object has none.
std::size_t find_command(const std::string& object, std::uint32_t kind) {
  constexpr std::size_t kCountField = 16, kHeaderBytes = 32;
  std::size_t offset = kHeaderBytes;
  for (std::uint32_t left = word_at(object, kCountField); left > 0; --left) {
    if (word_at(object, offset) == kind) return offset;
    offset += word_at(object, offset + 4);
  }
  return 0;
}

// The platform and the oldest version, or zeros.
std::array<std::uint32_t, 2> marks_of(const std::string& object) {
  if (const std::size_t at = find_command(object, kBuildVersion))
    return {word_at(object, at + 8), word_at(object, at + 12)};
  if (const std::size_t at = find_command(object, kMacOsVersion))
    return {kMacOs, word_at(object, at + 8)};
  if (const std::size_t at = find_command(object, kIosVersion))
    return {word_at(object, 4) == kX86 ? kIosSimulator : kIos, word_at(object, at + 8)};
  return {};
}

}  // namespace

std::string with_marks_of(const std::string& model, std::string object) {
  const std::array<std::uint32_t, 2> marks = marks_of(model);
  const std::size_t at = find_command(object, kBuildVersion);
  if (at != 0 && marks[0] != 0) std::memcpy(&object.at(at + 8), marks.data(), sizeof marks);
  return object;
}

}  // namespace convc
