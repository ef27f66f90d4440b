// Element types of tensors.
#pragma once

#include <cstdint>
#include <string_view>

namespace convc {

// The values are those of convc_dtype in the C API. Only whole models have those after S32.
enum class DType : std::uint8_t { F32 = 1, F16, U8, S8, S32, S64, Bool, F64, U16, S16, U32, U64 };

constexpr bool is_floating(DType type) {
  return type == DType::F32 || type == DType::F16 || type == DType::F64;
}

constexpr bool is_quantized(DType type) {
  return type == DType::U8 || type == DType::S8;
}

constexpr bool is_unsigned(DType type) {
  return type == DType::U8 || type == DType::U16 || type == DType::U32 || type == DType::U64;
}

// Whether a double lacks some of its values.
constexpr bool is_wide_integer(DType type) {
  return type == DType::S64 || type == DType::U64;
}

constexpr int size_of(DType type) {
  constexpr int kBytes[] = {4, 2, 1, 1, 4, 8, 1, 8, 2, 2, 4, 8};
  return kBytes[static_cast<int>(type) - 1];
}

// The range of an 8-bit type.
constexpr int lowest_of(DType type) {
  return type == DType::S8 ? -128 : 0;
}
constexpr int highest_of(DType type) {
  return lowest_of(type) + 255;
}

constexpr std::string_view name_of(DType type) {
  constexpr std::string_view kNames[] = {"f32",  "f16", "u8",  "s8",  "s32", "s64",
                                         "bool", "f64", "u16", "s16", "u32", "u64"};
  return kNames[static_cast<int>(type) - 1];
}

}  // namespace convc
