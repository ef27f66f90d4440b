#include "core/layer/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace convc {
namespace {

// Leaves room for prefixes and suffixes in a file name of 255 bytes.
constexpr std::size_t kLongestName = 200;

constexpr std::string_view kKeywords =
    " _Alignas _Alignof _Atomic _Bool _Complex _Generic _Imaginary _Noreturn _Static_assert"
    " _Thread_local alignas alignof and and_eq asm auto bitand bitor bool break case catch char"
    " char16_t char32_t char8_t class co_await co_return co_yield compl concept const const_cast"
    " consteval constexpr constinit continue decltype default delete do double dynamic_cast else"
    " enum explicit export extern false float for friend goto if inline int long mutable namespace"
    " new noexcept not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename"
    " typeof union unsigned using virtual void volatile wchar_t while xor xor_eq ";

// What a library's header declares for each kernel.
constexpr const char* kSuffixes[] = {"_packed_size",  "_pack",           "_check_packed",
                                     "_output_shape", "_workspace_size", "_run",
                                     "_packed",       "_kernel",         "_prepare"};

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_identifier_character(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

}  // namespace

std::string identifier_fault(std::string_view name) {
  if (name.size() > kLongestName) {
    return fmt::format("exceeds the limit of {} characters", kLongestName);
  }
  if (make_identifier(name) == name) return {};
  return fmt::format("expected a C identifier, such as {}", make_identifier(name));
}

std::string kernel_name_fault(std::string_view name) {
  if (std::string fault = identifier_fault(name); !fault.empty()) return fault;
  if (kKeywords.find(fmt::format(" {} ", name)) != std::string_view::npos) {
    return "is a C or C++ keyword";
  }
  for (const std::string_view prefix : {"convc_", "halide_"}) {
    if (fmt::format("{}_", name).rfind(prefix, 0) == 0) {
      return fmt::format("symbols that begin with {} are reserved", prefix);
    }
  }
  return {};
}

std::string make_identifier(std::string_view text) {
  std::string name(text);
  std::replace_if(
      name.begin(), name.end(), [](char c) { return !is_identifier_character(c); }, '_');
  if (name.empty() || is_digit(name[0])) name.insert(0, "_");
  return name.substr(0, kLongestName);
}

std::string KernelNames::add(const std::string& name) {
  if (std::string fault = kernel_name_fault(name); !fault.empty()) return fault;
  for (const char* suffix : kSuffixes) {
    const auto taken = owners_.find(name + suffix);
    if (taken == owners_.end()) continue;
    if (taken->second == name) return "is repeated; each kernel needs a unique name";
    return fmt::format("its symbol {} collides with one of kernel \"{}\"", taken->first,
                       taken->second);
  }
  for (const char* suffix : kSuffixes) owners_[name + suffix] = name;
  return {};
}

std::string without_control_characters(const std::string& text) {
  std::string shown;
  unsigned char previous = 0;
  for (const unsigned char c : text) {
    // UTF-8 has a second range of them after 0xc2.
    const bool is_second_range = std::exchange(previous, c) == 0xc2 && c >= 0x80 && c < 0xa0;
    if (is_second_range) shown.pop_back();
    const bool is_control = is_second_range || c == 0x7f || (c < ' ' && c != '\n' && c != '\t');
    shown += is_control ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  }
  return shown;
}

}  // namespace convc
