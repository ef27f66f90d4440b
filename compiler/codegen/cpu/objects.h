// Makes the object files of the build's system.
#pragma once

#include <string>
#include <string_view>

#include "compiler/codegen/backend.h"

namespace convc {

// Writes `stem`.o in the build's work folder, and what the build emits of the module under `name`,
// unless that is empty. Returns the assembly wherever it was made, which is always with VNNI.
std::string write_object(const Build& build, const std::string& stem, const Halide::Module& module,
                         const std::string& name = {});

// Writes `stem`.o, which defines `const char symbol[]`.
void write_data_object(const Build& build, const std::string& stem, const std::string& symbol,
                       std::string_view bytes);

// Those that every archive has. Call it first, so that an unfit compiler shows before the long
// work.
void write_common_objects(const Build& build);

}  // namespace convc
