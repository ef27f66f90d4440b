// Apple's linker checks each object's platform and oldest version against the app's. Halide knows
// no simulator, and names a recent version, so its objects get those of the C compiler.
#pragma once

#include <string>

namespace convc {

// Both are Mach-O objects.
std::string with_marks_of(const std::string& model, std::string object);

}  // namespace convc
