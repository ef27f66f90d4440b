// Imports a model with those sizes left open that streams and tiles work along.
#pragma once

#include "compiler/onnx/whole_model.h"

namespace convc {

// Only last axes are open. `options.typical` may be shorter than the model takes at once.
WholeModel import_as_stream(const std::filesystem::path& path, WholeImportOptions options);

// Rows and columns are open, if the model allows that.
WholeModel import_for_tiles(const std::filesystem::path& path, WholeImportOptions options);

}  // namespace convc
