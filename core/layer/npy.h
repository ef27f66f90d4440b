// NumPy's format for bytes that are not a file of their own.
#pragma once

#include <string_view>

#include "core/layer/array.h"

namespace convc {

// Throws InputError with the cause.
Array parse_npy(std::string_view file);

}  // namespace convc
