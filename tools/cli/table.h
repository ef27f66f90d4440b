// What the tables of per-kernel results share.
#pragma once

#include <algorithm>
#include <string>

#include "compiler/codegen/library.h"

namespace convc {

inline std::size_t name_column_width(const Library& library) {
  std::size_t width = std::string("kernel").size();
  for (const PlannedKernel& planned : library.kernels) {
    width = std::max(width, planned.kernel.problem.name.size());
  }
  return width;
}

// Such as "f16 fast winograd".
inline std::string method_text(const Problem& problem, const Format& format) {
  return std::string(name_of(problem.dtype)) +
         (precision_of(format) == Precision::Fast ? " fast " : " ") + algorithm_name(format);
}

}  // namespace convc
