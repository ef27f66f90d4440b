// NAME.h for a library of layers.
#pragma once

#include "compiler/codegen/faces/face.h"
#include "compiler/codegen/faces/layers.h"

namespace convc {

// What a kernel's public names end in.
std::string public_tag(const Kernel& kernel);

std::string layers_header(const Library& library, const Face& face);

}  // namespace convc
