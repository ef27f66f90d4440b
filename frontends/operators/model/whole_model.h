// Lowers a model, or a part of it, to one graph of primitives.
#pragma once

#include "frontends/operators/translation.h"

namespace convc {

// Throws NodesRefused where nodes are at fault, and otherwise InputError.
ir::Graph lower_model(const SourceModel& model, const ImportOptions& options);
// The same, and follows ImportOptions::open_sizes.
ir::Graph lower_with_open_sizes(const SourceModel& model, const ImportOptions& options);

// Operators are lowered in F32. This applies --dtype, --keep-f32 and --precision, tells the graph
// what it may store in F16, and gives F16 outputs their type.
void choose_float_types(const SourceModel& model, const ModelPart& part,
                        const ImportOptions& options, Translation& translation);

}  // namespace convc
