// Pieces of generated C.
#pragma once

#include <string>
#include <string_view>

#include "runtime/src/runtime.h"

namespace convc {

// A string literal of any bytes, which is also safe within a comment.
std::string c_string(std::string_view text);

// For C that may be compiled as C++.
std::string c_linkage(const std::string& definitions);

// Defines `const char symbol[]`, aligned for vectors. Compilers read a string far faster than
// numbers.
std::string cpp_array(const std::string& symbol, std::string_view bytes);

std::string section_text(const convc_rt_section& section);

}  // namespace convc
