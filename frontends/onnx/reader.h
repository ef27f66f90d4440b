// Reads ONNX's files. These throw InputError for one that is damaged.
#pragma once

#include "frontends/operators/source_model.h"

namespace convc {

// What becomes of a node that calls one of the model's own functions.
enum class Calls : std::uint8_t { Inlined, Kept };

SourceModel read_onnx(const std::filesystem::path& path, Calls calls);

// A .pb file that holds a TensorProto.
StoredTensor read_onnx_tensor(const std::filesystem::path& path);

}  // namespace convc
