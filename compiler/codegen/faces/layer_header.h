// NAME.h for a library of layers.
#pragma once

#include "compiler/codegen/faces/face.h"
#include "compiler/codegen/faces/layers.h"

namespace convc {

std::string layers_header(const Library& library, const Face& face);

}  // namespace convc
