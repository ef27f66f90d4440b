#include "tools/harness/difference.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cstring>

#include "core/support/error.h"

namespace convc {
namespace {

constexpr std::size_t kListedPositions = 10;

bool is_float(DType dtype) {
  return dtype == DType::F32 || dtype == DType::F16;
}

// The value's place among those of its type, counted from zero.
std::int64_t rank_of(DType dtype, double value) {
  if (!is_float(dtype)) return static_cast<std::int64_t>(value);
  std::int32_t bits = double_to_half(std::abs(value));
  const auto single = static_cast<float>(std::abs(value));
  if (dtype == DType::F32) std::memcpy(&bits, &single, sizeof bits);
  return value < 0 ? -bits : bits;
}

}  // namespace

std::int64_t ulp_distance(DType dtype, double a, double b) {
  return std::abs(rank_of(dtype, a) - rank_of(dtype, b));
}

Difference difference(const Array& a, const Array& b) {
  if (a.sizes != b.sizes) {
    throw InputError(fmt::format("the shapes differ: [{}] and [{}]", fmt::join(a.sizes, ", "),
                                 fmt::join(b.sizes, ", ")));
  }
  if (a.dtype != b.dtype && !(is_float(a.dtype) && is_float(b.dtype))) {
    throw InputError(
        fmt::format("the types differ: {} and {}", name_of(a.dtype), name_of(b.dtype)));
  }
  Difference result;
  result.dtype = a.dtype == b.dtype ? a.dtype : DType::F16;
  for (std::int64_t i = 0, count = a.count(); i < count; ++i) {
    const double x = a.get(i);
    const double y = b.get(i);
    if (!std::isfinite(x) || !std::isfinite(y)) {
      if (x == y || (std::isnan(x) && std::isnan(y))) continue;
      ++result.non_finite;
      if (result.first_non_finite.size() < kListedPositions) result.first_non_finite.push_back(i);
      continue;
    }
    result.errors.add(x, y);
    const std::int64_t distance = ulp_distance(result.dtype, x, y);
    if (distance > 0) ++result.differing;
    if (distance > 1) ++result.over_one_ulp;
    if (distance > result.largest_ulp) {
      result.largest_ulp = distance;
      result.largest_at = i;
    }
  }
  return result;
}

}  // namespace convc
