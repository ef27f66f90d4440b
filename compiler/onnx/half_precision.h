// Operators are lowered in F32. This follows which of the model's tensors are F16, and tells the
// graph what it may store so.
#pragma once

#include "compiler/onnx/translation.h"
#include "compiler/onnx/whole_model.h"

namespace convc {

// Whether the model has the floats that this node gives as F16. Its inputs are translated already.
bool gives_halves(const Node& node, const Translation& translation);

// Applies --dtype, --keep-f32 and --precision, and gives F16 outputs their type.
void choose_float_types(const FlatGraph& model, const FlatGraph::Part& part,
                        const WholeImportOptions& options, Translation& translation);

}  // namespace convc
