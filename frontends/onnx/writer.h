// Writes ONNX's files.
#pragma once

#include "frontends/operators/source_model.h"

namespace convc {

// The bytes of one self-contained file, with what the model's outputs need of its nodes and
// tensors. The declarations of its inputs and outputs, and all metadata, are those of `original`.
// Throws InputError for a model over the format's limit of 2 GiB.
std::string onnx_bytes(const SourceModel& model, const std::filesystem::path& original);

}  // namespace convc
