// How two arrays of the same shape differ.
#pragma once

#include <cstdint>
#include <vector>

#include "core/layer/array.h"
#include "tools/harness/comparison.h"

namespace convc {

// The steps between the nearest values of this type. The two zeros are the same value.
std::int64_t ulp_distance(DType dtype, double a, double b);

struct Difference {
  DType dtype = DType::F32;  // whose steps are counted: the narrower of the two
  // Over the elements that are finite in both arrays, with the second as the reference.
  ErrorSum errors;
  std::int64_t differing = 0;
  std::int64_t over_one_ulp = 0;
  std::int64_t largest_ulp = 0;
  std::int64_t largest_at = 0;
  // Elements that are NaN or infinite in one array, and something else in the other.
  std::int64_t non_finite = 0;
  std::vector<std::int64_t> first_non_finite;
};

// Throws InputError unless the shapes match, and the types match or are both floats.
Difference difference(const Array& a, const Array& b);

}  // namespace convc
