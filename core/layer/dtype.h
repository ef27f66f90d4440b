// Element types of tensors.
#pragma once

#include <cstdint>
#include <string_view>

namespace convc {

// The values are those of convc_dtype in the C API.
enum class DType : std::uint8_t { F32 = 1, F16 = 2, U8 = 3, S8 = 4, S32 = 5 };

constexpr bool is_quantized(DType type) {
  return type == DType::U8 || type == DType::S8;
}

constexpr int size_of(DType type) {
  if (is_quantized(type)) return 1;
  return type == DType::F16 ? 2 : 4;
}

// The range of an 8-bit type.
constexpr int lowest_of(DType type) {
  return type == DType::S8 ? -128 : 0;
}
constexpr int highest_of(DType type) {
  return lowest_of(type) + 255;
}

constexpr std::string_view name_of(DType type) {
  constexpr std::string_view kNames[] = {"f32", "f16", "u8", "s8", "s32"};
  return kNames[static_cast<int>(type) - 1];
}

}  // namespace convc
