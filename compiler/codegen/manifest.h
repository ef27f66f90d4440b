// NAME.manifest.json: the plans as built. library.h declares its reader.
#pragma once

#include <string>

#include "compiler/codegen/library.h"

namespace convc {

std::string manifest_text(const Library& library);

}  // namespace convc
