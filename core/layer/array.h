// A dense, row-major tensor in host memory, and its NumPy file format.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <vector>

#include "core/layer/dtype.h"

namespace convc {

// Holds an element of any type exactly, as a double does not for S64.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

struct Array {
  DType dtype = DType::F32;
  std::vector<std::int64_t> sizes;
  std::vector<std::byte> bytes;

  static Array zeros(DType dtype, std::vector<std::int64_t> sizes);

  [[nodiscard]] std::int64_t count() const;
  // By flat index, bounds-checked. `set` rounds to the nearest value of dtype, ties to even.
  [[nodiscard]] double get(std::int64_t index) const;
  void set(std::int64_t index, double value);
  // The same, for where integers of 64 bits must keep all their digits.
  [[nodiscard]] Number number(std::int64_t index) const;
  void set_number(std::int64_t index, Number value);

  // Axis i of the result is axis order[i] of this array.
  [[nodiscard]] Array transposed(const std::vector<int>& order) const;
  [[nodiscard]] Array converted(DType to) const;
};

inline std::vector<std::int64_t> as_vector(const std::array<std::int64_t, 4>& sizes) {
  return {sizes.begin(), sizes.end()};
}

// IEEE binary16. Narrowing rounds to nearest, ties to even.
double half_to_double(std::uint16_t bits);
std::uint16_t double_to_half(double value);

// Throws InputError, beginning with `what` and naming both sides, unless type and sizes match.
void check_array(const Array& array, DType dtype, const std::vector<std::int64_t>& sizes,
                 const std::string& what);

// Throws InputError, naming the file and the cause.
Array read_npy(const std::filesystem::path& path);
// Replaces the file atomically.
void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace convc
