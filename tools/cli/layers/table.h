// What the tables of per-kernel results share.
#pragma once

#include <algorithm>
#include <string>

#include "compiler/codegen/faces/layers.h"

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
  const Precision precision = precision_of(format);
  const char* const note = precision == Precision::Fast   ? " fast "
                           : precision == Precision::Tf32 ? " tf32 "
                           : format.matrix_tile           ? " matrix "
                                                          : " ";
  return std::string(name_of(problem.dtype)) + note + algorithm_name(format);
}

}  // namespace convc
